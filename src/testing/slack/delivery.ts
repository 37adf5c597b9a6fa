import { createHmac, randomUUID } from "node:crypto";
import { Agent, request, type Server } from "node:http";
import { type WebSocket, WebSocketServer } from "ws";
import { TOKENS } from "./routes.ts";

type Kind = "events_api" | "slash_commands" | "interactive";

interface Parcel {
  id: string;
  kind: Kind;
  channel: string;
  /** JSON, fixed when the event happened. */
  payload: string;
  tries: number;
  /** When it counts as unacknowledged. */
  due: number;
}

const ACK_DEADLINE = 3000;

/**
 * Carries events to the bot over Socket Mode or a webhook. Slack retries an event three times over
 * five minutes. Here the retries come seconds apart, and at once on a new socket, until the ack.
 * Commands and clicks get one try, as on Slack, though they wait for a bot to be there.
 */
export function startDelivery(server: Server, webhookUrl: string | undefined) {
  const pending = new Map<string, Parcel>();
  const sockets = new WebSocketServer({ server, path: "/link" });
  const live: WebSocket[] = [];
  const agent = new Agent({ keepAlive: true, timeout: 4000 });
  const queues = new Map<string, Promise<void>>();

  function send(parcel: Parcel) {
    if (parcel.tries > 0 && parcel.kind !== "events_api") pending.delete(parcel.id);
    else if (webhookUrl) enqueue(parcel, webhookUrl);
    else if (live.length > 0) {
      const head = `"envelope_id":"${parcel.id}","type":"${parcel.kind}"`;
      live.at(-1)?.send(`{${head},"retry_attempt":${parcel.tries++},"payload":${parcel.payload}}`);
      parcel.due = Date.now() + ACK_DEADLINE;
    }
  }

  /** One request at a time per channel, since people do not type faster than requests travel. */
  function enqueue(parcel: Parcel, url: string) {
    parcel.due = Number.POSITIVE_INFINITY;
    const turn = Promise.resolve(queues.get(parcel.channel)).then(async () => {
      if (pending.has(parcel.id) && (await post(parcel, url))) pending.delete(parcel.id);
      parcel.due = Date.now() + 250;
      if (queues.get(parcel.channel) === turn) queues.delete(parcel.channel);
    });
    queues.set(parcel.channel, turn);
  }

  function post(parcel: Parcel, url: string) {
    const { kind, payload } = parcel;
    const json = kind === "events_api";
    const body = json
      ? payload
      : String(new URLSearchParams(kind === "interactive" ? { payload } : JSON.parse(payload)));
    const headers = {
      "content-type": json ? "application/json" : "application/x-www-form-urlencoded",
      ...signatureOf(body),
      ...(parcel.tries > 0 && { "x-slack-retry-num": parcel.tries }),
    };
    return new Promise<boolean>((resolve) => {
      const call = request(`${url}/slack`, { method: "POST", headers, agent });
      call.setTimeout(ACK_DEADLINE, () => call.destroy());
      call.on("finish", () => parcel.tries++);
      call.on("response", (response) => resolve(response.resume().statusCode === 200));
      call.on("error", () => resolve(false));
      call.end(body);
    });
  }

  function retire(socket: WebSocket) {
    if (live.includes(socket)) live.splice(live.indexOf(socket), 1);
  }

  sockets.on("connection", (socket, { socket: tcp }) => {
    live.push(socket);
    socket.on("message", (data) => pending.delete(JSON.parse(String(data)).envelope_id));
    socket.on("error", () => socket.terminate());
    socket.on("close", () => retire(socket));
    socket.on("stall", () => {
      // Bytes are thrown away unread, so pings and close frames go unanswered but a hang-up shows.
      tcp.removeAllListeners("data").resume();
      retire(socket);
    });
    socket.send(JSON.stringify({ type: "hello", num_connections: live.length }));
    for (const parcel of pending.values()) send(parcel);
  });

  const sweeper = setInterval(() => {
    const now = Date.now();
    for (const parcel of pending.values()) if (parcel.due <= now) send(parcel);
  }, 250).unref();

  function disconnect() {
    for (const socket of sockets.clients) socket.terminate();
    live.length = 0;
  }

  return {
    deliver(kind: Kind, channel: string, body: object, tries = 0) {
      const payload = JSON.stringify(body);
      const parcel = { id: randomUUID(), kind, channel, payload, tries, due: 0 };
      pending.set(parcel.id, parcel);
      send(parcel);
    },
    connections: () => sockets.clients.size,
    unacknowledged: () => pending.size,
    disconnect,
    stall() {
      for (const socket of sockets.clients) socket.emit("stall");
    },
    refresh() {
      for (const socket of live) {
        socket.send(JSON.stringify({ type: "disconnect", reason: "refresh_requested" }));
        // The old socket serves until its replacement is there.
        sockets.once("connection", () => socket.close());
      }
    },
    close() {
      clearInterval(sweeper);
      pending.clear();
      disconnect();
      sockets.close();
      agent.destroy();
    },
  };
}

/** The headers with which Slack signs a webhook request. */
export function signatureOf(body: string, at = Date.now()): Record<string, string> {
  const seconds = String(Math.floor(at / 1000));
  const hash = createHmac("sha256", TOKENS.signing).update(`v0:${seconds}:${body}`).digest("hex");
  return { "x-slack-request-timestamp": seconds, "x-slack-signature": `v0=${hash}` };
}
