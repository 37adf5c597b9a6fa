import type { RequestListener } from "node:http";
import { type Adapter, type Link, PlatformError, pause, reasonOf } from "../protocol/index.ts";
import { loadCursors } from "../store/cursors.ts";
import type { Cluster } from "../store/db.ts";
import type { Hub } from "./hub.ts";
import { receiverFor } from "./receiver.ts";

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
  /** It is up because another node holds the connection. This one is ready to take over. */
  standby?: true;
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

  function report(platform: string, now: Omit<Health, "platform" | "since">) {
    health.set(platform, { platform, since: clock.now(), ...now });
  }

  /** Gives a signal that aborts once the condition holds, or at shutdown. */
  function once(condition: () => boolean): AbortSignal {
    const met = new AbortController();
    const check = () => {
      if (!stopping.signal.aborted && !condition()) return;
      stopListening();
      stopping.signal.removeEventListener("abort", check);
      met.abort();
    };
    const stopListening = db.listen(({ type }) => type === "nodes" && check());
    stopping.signal.addEventListener("abort", check);
    check();
    return met.signal;
  }

  /** Listens whenever this node has the platform's duty. After a failure for good, others may try. */
  async function takeTurns(adapter: Adapter, cluster: Cluster) {
    const { platform } = adapter;
    const duty = `connection ${platform}`;
    report(platform, { state: "connecting" });
    await cluster.want(duty, true);
    while (!stopping.signal.aborted && health.get(platform)?.state !== "failed") {
      const holder = cluster.duties().get(duty);
      const change = once(() => cluster.duties().get(duty) !== holder);
      if (holder === db.node) {
        await keepListening(adapter, change);
        continue;
      }
      if (holder) report(platform, { state: "up", standby: true });
      else report(platform, { state: "down", problem: "This node is waiting for the store." });
      if (!change.aborted) await new Promise((done) => change.addEventListener("abort", done));
    }
    await cluster.want(duty, false);
  }

  async function keepListening(adapter: Adapter, signal: AbortSignal) {
    const { platform } = adapter;
    const become = (state: Health["state"], problem?: string) =>
      report(platform, { state, problem });
    const link: Link = {
      commands,
      receive: receiverFor(hub, adapter),
      cursors: (account) => loadCursors(db, platform, account),
      ready() {
        become("up");
        log.info({ platform }, "Receiving messages");
      },
      serve: (handler) => handlers.set(`/${platform}`, handler),
    };

    become("connecting");
    for (let backoff = FIRST_BACKOFF_MS; !signal.aborted; backoff *= 2) {
      const error = await adapter.listen(link, signal).then(
        () => new Error("The connection ended"),
        (cause: unknown) => cause,
      );
      handlers.delete(`/${platform}`);
      if (signal.aborted) return;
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
      await pause(clock, Math.max(jittered, failure?.kind === "wait" ? failure.ms : 0), signal);
    }
  }

  const listening = [...hub.adapters.values()].map((adapter) =>
    db.cluster && adapter.capabilities.receiving === "connection"
      ? takeTurns(adapter, db.cluster)
      : keepListening(adapter, stopping.signal),
  );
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
      // So that a load balancer turns away while the runs drain.
      for (const platform of health.keys()) {
        report(platform, { state: "down", problem: "The hub is shutting down." });
      }
      await Promise.all(listening);
    },
  };
}
