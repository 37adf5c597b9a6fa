import { createDelivery } from "../hub/delivery/index.ts";
import type { Hub, Services } from "../hub/hub.ts";
import { createModel } from "../model/index.ts";
import { createObserver } from "../observe/observer.ts";
import type { Adapter, Surroundings } from "../protocol/index.ts";
import { moveChannel } from "../store/channels.ts";
import type { Tool } from "../tools/define.ts";
import { openToolbox } from "../tools/toolbox.ts";
import { featuresOf } from "./features.ts";

type Basics = Surroundings & Pick<Services, "config" | "db" | "redactor">;

/** Puts the parts together and starts none of them. */
export async function assemble(basics: Basics, list: Adapter[], extra: Tool[] = []): Promise<Hub> {
  const { config } = basics;
  const adapters = new Map(list.map((adapter) => [adapter.platform, adapter]));
  const delivery = createDelivery({
    ...basics,
    adapters,
    limits: config.limits,
    redact: basics.redactor.redact,
    onMoved: moveChannel,
    async onSettled(tx, letter, outcome) {
      for (const feature of features)
        if (feature.settled) await feature.settled(tx, letter, outcome);
    },
  });
  const observer = createObserver(basics.clock);
  const model = observer.model(createModel(config, basics));
  const services = { ...basics, adapters, delivery, observer, model };
  const features = featuresOf(services);
  const builtIn = features.flatMap((feature) => feature.tools ?? []);
  const commands = features.flatMap((feature) => feature.commands ?? []);
  return {
    ...services,
    features,
    toolbox: await openToolbox({ config, builtIn, extra, surroundings: basics }),
    builtIn: new Map(builtIn.map((tool) => [tool.name, tool])),
    commands: new Map(commands.map((command) => [command.name, command])),
  };
}
