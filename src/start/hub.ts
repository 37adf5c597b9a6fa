import { createApi } from "../api/app.ts";
import { signInLink } from "../api/routes/sessions.ts";
import { checkConfig } from "../config/check.ts";
import type { ConfigInput } from "../config/schema.ts";
import { redactor, secretsOf } from "../config/secrets.ts";
import { connect, type Health } from "../hub/connections.ts";
import { startDispatch } from "../hub/dispatch.ts";
import type { Hub } from "../hub/hub.ts";
import { adminCode } from "../hub/pairing.ts";
import { startTimers } from "../hub/timers.ts";
import { openNetwork } from "../net/network.ts";
import {
  type Adapter,
  type Clock,
  type Logger,
  type Surroundings,
  systemClock,
} from "../protocol/index.ts";
import type { Tool } from "../tools/define.ts";
import { configuredAdapters } from "./adapters.ts";
import { assemble } from "./assemble.ts";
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
  const secrets = redactor(secretsOf(config));
  const log = await openLog(config.logLevel, secrets.redact);
  const { atStop, stop } = shutdown(log);
  try {
    const network = await openNetwork();
    atStop(network.close);
    const surroundings = { network, clock: options.clock ?? systemClock, log };
    const db = await openStore(config, surroundings);
    atStop(db.close);
    const adapters = [
      ...(await configuredAdapters(config, surroundings)),
      ...(options.adapters ?? []).map((create) => create(surroundings)),
    ];
    const basics = { ...surroundings, config, db, redactor: secrets };
    const hub = await assemble(basics, adapters, options.tools);
    atStop(hub.toolbox.close);
    return { ...(await run(hub, atStop)), token: config.token, log, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

/** Sets a hub to work. What starts first stops last, so a run that ends late is still delivered. */
async function run(hub: Hub, atStop: AtStop) {
  const { config } = hub;
  const adapters = [...hub.adapters.values()];

  // The ports come first: a hub that cannot have them must not have begun any work.
  const apiPort = await listen(config.host, config.port, "PARTYLINE");
  atStop(apiPort.close);
  const webhookPort = adapters.some(({ capabilities }) => capabilities.receiving === "webhook")
    ? await listen(config.webhookHost, config.webhookPort, "PARTYLINE_WEBHOOK")
    : undefined;
  if (webhookPort) atStop(webhookPort.close);

  const code = adapters.length > 0 ? await adminCode(hub) : undefined;
  await hub.delivery.start();
  atStop(hub.delivery.stop);
  const dispatch = startDispatch(hub);
  atStop(dispatch.stop);
  atStop(startTimers(hub).stop);
  const connections = connect(hub);
  atStop(connections.stop);

  const api = createApi(hub, { health: connections.health, load: dispatch.load });
  apiPort.serve(api.handler, api.close);
  webhookPort?.serve(connections.webhooks);
  return {
    url: apiPort.url,
    webhookUrl: webhookPort?.url,
    adminCode: code,
    signInLink: async () => apiPort.url + (await signInLink(hub)).path,
    health: connections.health,
  };
}

type AtStop = (step: () => unknown) => void;

/** Closes what was opened, the last first, and only once. */
function shutdown(log: Logger): { atStop: AtStop; stop(): Promise<void> } {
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
  return { atStop: (step) => steps.push(step), stop: () => (stopping ??= closeAll()) };
}
