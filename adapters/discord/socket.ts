import {
  DefaultWebSocketManagerOptions,
  type SessionInfo,
  WebSocketShardEvents as Shard,
  WebSocketShard,
  type WebSocketShardDestroyOptions,
} from "@discordjs/ws";
import { type GatewayReadyDispatchData, GatewayIntentBits as Intent } from "discord-api-types/v10";
import type { Parts } from "./index.ts";

const OPENING_MS = 15_000;
/** Discord answers a heartbeat about every 41 seconds. */
const SILENCE_MS = 100_000;

const INTENTS =
  Intent.Guilds | Intent.GuildMessages | Intent.DirectMessages | Intent.MessageContent;

interface Dialling {
  url: string;
  /** The session to resume. Without one, the bot identifies afresh. */
  resume?: { id: string; sequence: number };
  /** Ends the connection. It must be this connection's own, since a listener stays on it. */
  signal: AbortSignal;
  onReady(ready: GatewayReadyDispatchData): void;
  onResumed(): void;
  onEvent(type: string, data: unknown, sequence: number): void;
}

interface Ending {
  reason: string;
  /** The close code, if the other side closed. */
  code?: number;
  /** Discord sent the routine request to reconnect. */
  asked?: boolean;
}

/** The SDK calls `destroy` whenever it means to reconnect. Here that only reports the end. */
class SingleUseShard extends WebSocketShard {
  onEnd?: (options: WebSocketShardDestroyOptions) => void;

  override async destroy(options: WebSocketShardDestroyOptions = {}) {
    this.onEnd?.(options);
  }

  /** Cuts the socket, since the SDK would wait for ever for a dead peer's close frame. */
  async cut() {
    const socket: { on(event: "error", ignore: () => void): void; terminate(): void } | null =
      Reflect.get(this, "connection");
    socket?.on("error", () => {});
    socket?.terminate();
    await super.destroy();
  }
}

/** Holds one gateway connection until it ends, and leaves its session open for resuming. */
export async function dial({ options, clock, network }: Parts, call: Dialling): Promise<Ending> {
  const tunnel = network.proxyFor(call.url)
    ? await (await import("./tunnel.ts")).openTunnel(call.url, network)
    : undefined;
  const url = tunnel?.url ?? call.url;
  let session: SessionInfo | null = call.resume
    ? { ...call.resume, sessionId: call.resume.id, resumeURL: url, shardId: 0, shardCount: 1 }
    : null;
  const session_start_limit = { total: 1, remaining: 1, reset_after: 0, max_concurrency: 1 };
  const shard = new SingleUseShard(
    {
      options: {
        ...DefaultWebSocketManagerOptions,
        token: options.botToken,
        intents: INTENTS,
        shardCount: 1,
        // The watchdog below stands for all three.
        handshakeTimeout: null,
        helloTimeout: null,
        readyTimeout: null,
        gatewayInformation: { url, shards: 1, session_start_limit },
      },
      retrieveSessionInfo: () => session,
      updateSessionInfo(_, next) {
        session = next;
      },
      async waitForIdentify() {},
    },
    0,
  );

  let cancel = () => {};
  const ending = await new Promise<Ending>((end) => {
    const stop = () => end({ reason: "stopped" });
    if (call.signal.aborted) return stop();
    call.signal.addEventListener("abort", stop);

    let due = clock.now() + OPENING_MS;
    const alive = () => {
      due = clock.now() + SILENCE_MS;
    };
    const watch = () => {
      if (clock.now() >= due) end({ reason: "it went silent" });
      else cancel = clock.after(due - clock.now(), watch);
    };
    watch();

    shard.onEnd = ({ reason = "it failed" }) => {
      end({ reason, asked: reason.startsWith("Told to reconnect") });
    };
    shard.on(Shard.Closed, ({ code }) => end({ reason: `it closed with ${code}`, code }));
    shard.on(Shard.Error, ({ error }) => end({ reason: error.message }));
    // Heartbeats are answered before a session is open too, so they count only after an event.
    shard.once(Shard.Dispatch, () => shard.on(Shard.HeartbeatComplete, alive));
    // The dispatch of READY can be overtaken by the events after it, but this one cannot.
    shard.on(Shard.Ready, ({ data }) => call.onReady(data));
    shard.on(Shard.Resumed, call.onResumed);
    shard.on(Shard.Dispatch, ({ data: { t, d, s } }) => {
      alive();
      if (t !== "READY" && t !== "RESUMED") call.onEvent(String(t), d, s);
    });
    shard.connect().catch(() => end({ reason: "it could not be opened" }));
  });

  cancel();
  await shard.cut();
  tunnel?.close();
  return ending;
}
