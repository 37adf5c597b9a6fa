import { createApi } from "../api/app.ts";
import { signInPath } from "../api/console.ts";
import { checkConfig } from "../config/check.ts";
import type { Config, ConfigInput } from "../config/schema.ts";
import { redactor, secretsOf } from "../config/secrets.ts";
import { connect, type Health } from "../hub/connections.ts";
import { createDelivery } from "../hub/delivery/index.ts";
import { startDispatch } from "../hub/dispatch.ts";
import type { Hub, Services } from "../hub/hub.ts";
import { adminCode } from "../hub/pairing.ts";
import { startTimers } from "../hub/timers.ts";
import { createModel } from "../model/index.ts";
import { openNetwork } from "../net/network.ts";
import { createObserver } from "../observe/observer.ts";
import {
  type Adapter,
  type Clock,
  type Logger,
  type Surroundings,
  systemClock,
} from "../protocol/index.ts";
import { moveChannel } from "../store/channels.ts";
import type { Db } from "../store/db.ts";
import type { Tool } from "../tools/define.ts";
import { openToolbox } from "../tools/toolbox.ts";
import { configuredAdapters } from "./adapters.ts";
import { featuresOf } from "./features.ts";
import { listen } from "./listen.ts";
import { openLog } from "./log.ts";
import { openStore } from "./store.ts";
import { knownToken, makeToken } from "./token.ts";

export interface HubOptions {
  /** What `partyline.yaml` and the environment would say. `loadConfig` reads those. */
  config?: ConfigInput;
  /** Tools that agents can list, beside those of `toolModules`. */
  tools?: Tool[];
  /** Adapters for further platforms. */
  adapters?: ((surroundings: Surroundings) => Adapter)[];
  clock?: Clock;
}

export interface RunningHub {
  /** The API's base URL. */
  url: string;
  /** An admin's token for it. */
  token: string;
  /** The webhook listener's base URL, if a platform needs one. */
  webhookUrl?: string;
  /** Whoever sends this to the bot becomes admin. Absent once there is one. */
  adminCode?: string;
  /** Makes a link that signs in to the console once. */
  signInLink(): Promise<string>;
  health(): Health[];
  /** The hub's own log, which takes secrets out. */
  log: Logger;
  /** Stops receiving, lets work in flight finish for a few seconds, and keeps the rest stored. */
  stop(): Promise<void>;
}

/**
 * Starts a hub: the store, the agents, the API and every configured platform.
 *
 * ```ts
 * const hub = await createHub({ config: await loadConfig({ env: process.env, cwd: "." }) });
 * ```
 */
export async function createHub(options: HubOptions = {}): Promise<RunningHub> {
  const checked = checkConfig(options.config ?? {});
  const config = { ...checked, token: knownToken(checked) ?? makeToken(checked) };
  const clock = options.clock ?? systemClock;
  const secrets = redactor(secretsOf(config));
  const log = await openLog(config.logLevel, secrets.redact);
  const { keep, stop } = closer(log);
  try {
    const network = await openNetwork();
    keep(network.close);
    const surroundings = { network, clock, log };
    const db = await openStore(config, surroundings);
    keep(db.close);
    const adapters = [
      ...(await configuredAdapters(config, surroundings)),
      ...(options.adapters ?? []).map((create) => create(surroundings)),
    ];
    const hub = await assemble(
      { ...surroundings, config, db, redactor: secrets },
      adapters,
      options.tools,
    );
    keep(hub.toolbox.close);

    // The port comes first: a hub that cannot have it must not have begun any work.
    const api = createApi(hub, {
      health: () => connections?.health() ?? [],
      load: () => dispatch?.load(),
    });
    let connections: ReturnType<typeof connect> | undefined;
    let dispatch: ReturnType<typeof startDispatch> | undefined;
    const server = await listen(api.handler, { ...config, variable: "PARTYLINE_PORT" });
    keep(() => Promise.all([api.close(), server.close()]));
    const webhooks = adapters.some(({ capabilities }) => capabilities.receiving === "webhook")
      ? await listen(
          (request, response) =>
            connections ? connections.webhooks(request, response) : response.writeHead(503).end(),
          {
            host: config.webhookHost,
            port: config.webhookPort,
            variable: "PARTYLINE_WEBHOOK_PORT",
          },
        )
      : undefined;
    if (webhooks) keep(webhooks.close);

    const code = adapters.length > 0 ? await adminCode(hub) : undefined;
    await hub.delivery.start();
    keep(hub.delivery.stop);
    dispatch = startDispatch(hub);
    keep(dispatch.stop);
    keep(startTimers(hub).stop);
    connections = connect(hub);
    keep(connections.stop);
    const { health } = connections;
    return {
      url: server.url,
      token: config.token,
      webhookUrl: webhooks?.url,
      adminCode: code,
      signInLink: async () => server.url + (await signInPath(hub)),
      health,
      log,
      stop,
    };
  } catch (error) {
    await stop();
    throw error;
  }
}

type Basics = Surroundings & { config: Config; db: Db; redactor: Services["redactor"] };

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

/** Closes what was opened, the last first, and only once. */
function closer(log: Logger) {
  const steps: (() => unknown)[] = [];
  let stopping: Promise<void> | undefined;
  async function closeAll() {
    for (const step of steps.toReversed()) {
      try {
        await step();
      } catch (error) {
        log.warn({ error }, "Something did not close cleanly");
      }
    }
  }
  return { keep: (step: () => unknown) => steps.push(step), stop: () => (stopping ??= closeAll()) };
}
