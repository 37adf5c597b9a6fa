import http from "node:http";
import https from "node:https";
import type { Duplex } from "node:stream";
import { SocketModeClient } from "@slack/socket-mode";
import { type Network, PlatformError, reasonOf } from "../../src/protocol/index.ts";
import { silent, translate } from "./client.ts";
import type { Reception } from "./connect.ts";
import type { Parts } from "./index.ts";

const OPENING_MS = 20_000;
const REFRESH = /"reason":\s*"(warning|refresh_requested)"/;

/**
 * Bolt's Socket Mode client, without the `App` above it, which acknowledges before anything is
 * stored. With reconnecting off it would hang up when Slack asks for a fresh socket, so that
 * request becomes an event.
 */
class Socket extends SocketModeClient {
  protected override async onWebSocketMessage(
    data: string | ArrayBuffer,
    isBinary: boolean,
    socket?: SocketModeClient["websocket"],
  ) {
    if (typeof data === "string" && REFRESH.test(data) && !data.includes('"envelope_id"')) {
      if (socket === this.websocket) this.emit("refresh");
      return;
    }
    // A frame such as `null` makes the SDK throw, and holds nothing to store or acknowledge.
    await super.onWebSocketMessage(data, isBinary, socket).catch(() => {});
  }
}

/** Holds one connection until the signal aborts or the connection dies. */
export async function receiveOverSocket(
  { client: { settings }, network, clock, log }: Parts,
  appToken: string,
  { link, signal, store }: Reception,
): Promise<void> {
  const closing = new AbortController();
  const client = new Socket({
    appToken,
    logger: silent,
    autoReconnectEnabled: false,
    dispatcher: dispatcherOn(network, closing.signal),
    clientOptions: {
      ...settings,
      fetch: (url, init) => settings.fetch(url, { ...init, signal: closing.signal }),
    },
  });
  let end: (failure?: PlatformError) => void = () => {};
  const ended = new Promise<PlatformError | undefined>((resolve) => {
    end = resolve;
  });
  const lose = (what: string) =>
    end(new PlatformError(`The connection to Slack ${what}.`, { kind: "temporary" }));
  let cancelDeadline: (() => void) | undefined;

  /** On a refresh, the old socket serves until Slack closes it, so there is no gap. */
  function open() {
    if (cancelDeadline) return;
    cancelDeadline = clock.after(OPENING_MS, () => lose("did not open in time"));
    client.start().then(
      () => {
        cancelDeadline?.();
        cancelDeadline = undefined;
        link.ready();
      },
      (error) => error && end(translate("apps.connections.open", error)),
    );
  }

  client.on("slack_event", ({ body, ack }) => {
    store(body)
      .then(() => ack())
      .catch((error) =>
        log.warn({ reason: reasonOf(error) }, "A Slack event was not acknowledged"),
      );
  });
  client.on("refresh", open);
  // The SDK pings, and hangs up on a socket that stays silent for five seconds.
  client.on("disconnected", () => lose("closed or fell silent"));
  signal.addEventListener("abort", () => end());
  open();

  const failure = await ended;
  cancelDeadline?.();
  const disconnected = client.disconnect();
  if (!failure) await disconnected;
  closing.abort();
  if (failure) throw failure;
}

interface Handshake {
  origin: string;
  path: string;
  headers: Record<string, string>;
}

interface HandshakeHandler {
  onUpgrade(status: number | undefined, headers: Buffer[], socket: Duplex): void;
  onError(error: Error): void;
}

/**
 * Makes the SDK's WebSocket handshake with our agents, so that the proxy applies. It also lets us
 * destroy a socket whose peer ignores the close frame, which undici's own proxy support does not.
 */
function dispatcherOn(network: Network, signal: AbortSignal) {
  return {
    dispatch({ origin, path, headers }: Handshake, handler: HandshakeHandler) {
      const request = (origin.startsWith("https:") ? https : http).request(origin + path, {
        agent: network.agentFor(origin),
        headers: { ...headers, connection: "upgrade", upgrade: "websocket" },
        signal,
      });
      request.on("upgrade", ({ statusCode, rawHeaders }, socket, head) => {
        const destroy = () => socket.destroy();
        signal.addEventListener("abort", destroy);
        socket.on("close", () => signal.removeEventListener("abort", destroy));
        socket.on("error", destroy).setTimeout(0).unshift(head);
        const fields = rawHeaders.map((field) => Buffer.from(field, "latin1"));
        handler.onUpgrade(statusCode, fields, socket);
      });
      request.on("response", ({ statusCode }) => {
        handler.onError(new Error(`HTTP ${statusCode}`));
        request.destroy();
      });
      request.on("error", (error) => handler.onError(error));
      request.end();
      return true;
    },
  };
}
