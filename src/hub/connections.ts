import type { RequestListener } from "node:http";
import { type Adapter, type Link, PlatformError, pause, reasonOf } from "../protocol/index.ts";
import { loadCursors } from "../store/cursors.ts";
import type { Hub } from "./hub.ts";
import { receive } from "./intake.ts";

const FIRST_BACKOFF_MS = 250;
const LONGEST_BACKOFF_MS = 120_000;
/** A connection that has lasted this long starts the backoff afresh. */
const STEADY_MS = 30_000;

/** Whether messages can arrive. `failed` needs a person, and `down` is being retried. */
export interface Health {
  platform: string;
  state: "connecting" | "up" | "down" | "failed";
  since: number;
  problem?: string;
}

export interface Connections {
  health(): Health[];
  /** Answers the platforms' webhooks. */
  webhooks: RequestListener;
  stop(): Promise<void>;
}

/** Keeps each adapter listening. One that fails leaves the others running. */
export function connect(hub: Hub): Connections {
  const { clock, log, db } = hub;
  const stopping = new AbortController();
  const health = new Map<string, Health>();
  const handlers = new Map<string, RequestListener>();
  const commands = [...hub.commands.values()].map(({ name, description }) => ({
    name,
    description,
  }));

  async function keepListening(adapter: Adapter) {
    const { platform } = adapter;
    const become = (state: Health["state"], problem?: string) =>
      health.set(platform, { platform, state, since: clock.now(), problem });
    const link: Link = {
      commands,
      receive: (account, items, cursors) => receive(hub, { platform, account, items, cursors }),
      cursors: (account) => loadCursors(db, platform, account),
      ready() {
        become("up");
        log.info({ platform }, "Receiving messages");
      },
      serve: (handler) => handlers.set(`/${platform}`, handler),
    };

    become("connecting");
    for (let backoff = FIRST_BACKOFF_MS; !stopping.signal.aborted; backoff *= 2) {
      const error = await adapter.listen(link, stopping.signal).then(
        () => new Error("The connection ended"),
        (cause: unknown) => cause,
      );
      handlers.delete(`/${platform}`);
      if (stopping.signal.aborted) return;
      const last = health.get(platform);
      if (last?.state === "up" && clock.now() - last.since > STEADY_MS) backoff = FIRST_BACKOFF_MS;
      const failure = error instanceof PlatformError ? error.failure : undefined;
      const problem = hub.redactor.redact(reasonOf(error));
      if (failure?.kind === "permanent") {
        become("failed", problem);
        return log.error({ platform }, `${problem} Then restart the hub.`);
      }
      become("down", problem);
      log.warn({ platform, problem }, "Not receiving messages; reconnecting");
      const jittered = Math.min(backoff, LONGEST_BACKOFF_MS) * (0.75 + Math.random() / 4);
      await pause(
        clock,
        Math.max(jittered, failure?.kind === "wait" ? failure.ms : 0),
        stopping.signal,
      );
    }
  }

  const listening = [...hub.adapters.values()].map(keepListening);
  return {
    health: () => [...health.values()],
    webhooks(request, response) {
      const [path = ""] = (request.url ?? "").split("?");
      const handler = request.method === "POST" ? handlers.get(path) : undefined;
      if (handler) return handler(request, response);
      // A platform sends again what was refused for now.
      const starting = request.method === "POST" && hub.adapters.has(path.slice(1));
      response.writeHead(starting ? 503 : 404).end();
    },
    async stop() {
      stopping.abort();
      await Promise.all(listening);
    },
  };
}
