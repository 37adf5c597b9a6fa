import { once } from "node:events";
import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

/** What goes wrong with a call. */
export type Fault =
  | { how: "rate-limit"; seconds: number }
  /** A 500, before or after the call takes effect. */
  | { how: "error" | "error-after" }
  /** The connection is cut, before or after the call takes effect. */
  | { how: "drop" | "drop-after" }
  /** No answer comes, before or after the call takes effect. */
  | { how: "hang" | "hang-after" }
  /** The platform's own words for markup that it cannot read, or for a chat closed to the bot. */
  | { how: "bad-format" | "forbidden" };

export interface WireCall {
  /** The platform's own name for it, such as `chat.postMessage`. */
  method: string;
  /** `send` makes a message, `edit` changes one, and `stream` is a native stream or draft. */
  kind: "send" | "edit" | "stream" | "typing" | "other";
  channel?: string;
  at: number;
  /** The HTTP status, once it is answered. */
  status?: number;
}

export interface Answer {
  status: number;
  /** Bytes go as they are, and anything else as JSON. */
  body?: unknown;
  headers?: Record<string, string>;
}

/** A request that the emulator has recognised. */
export interface Handling extends Omit<WireCall, "at" | "status"> {
  /** Makes the call take effect. */
  perform(): Answer | Promise<Answer>;
  /** The platform's answer for a fault that it has words for. */
  refuse(fault: Fault): Answer;
}

export interface Wire {
  readonly url: string;
  readonly server: Server;
  readonly calls: WireCall[];
  /** Makes the next calls of a kind or method fail: one, unless `times` says otherwise. */
  fail(target: string, fault: Fault, only?: { times?: number; channel?: string }): void;
  /** Forgets the faults that are still to come. */
  heal(): void;
  close(): Promise<void>;
}

type Recognise = (request: IncomingMessage, body: Buffer) => Handling | Promise<Handling>;

/** The loopback HTTP server under every emulator. It records calls and injects faults. */
export async function startWire(recognise: Recognise): Promise<Wire> {
  const calls: WireCall[] = [];
  let faults: { target: string; fault: Fault; times: number; channel?: string }[] = [];

  function nextFault({ kind, method, channel }: WireCall) {
    const planned = faults.find(
      (plan) =>
        plan.times > 0 &&
        (plan.target === kind || plan.target === method) &&
        (plan.channel === undefined || plan.channel === channel),
    );
    if (planned) planned.times--;
    return planned?.fault;
  }

  async function handle(request: IncomingMessage, response: ServerResponse) {
    const { perform, refuse, ...named } = await recognise(request, await buffer(request));
    const call: WireCall = { ...named, at: Date.now() };
    calls.push(call);
    const fault = nextFault(call);
    if (fault?.how.endsWith("-after")) await perform();
    if (fault?.how.startsWith("hang")) return;
    if (fault?.how.startsWith("drop")) return void response.destroy();
    const answer = fault ? refuse(fault) : await perform();
    call.status = answer.status;
    response.writeHead(answer.status, { "content-type": "application/json", ...answer.headers });
    response.end(Buffer.isBuffer(answer.body) ? answer.body : JSON.stringify(answer.body));
  }

  const server = createServer((request, response) => {
    handle(request, response).catch((error) => response.writeHead(500).end(String(error)));
  });

  return {
    ...(await listenOnLoopback(server)),
    server,
    calls,
    fail: (target, fault, only) => faults.push({ target, fault, times: 1, ...only }),
    heal() {
      faults = [];
    },
  };
}

/** The answer to a download, as slow as the test has asked for. */
export async function serveFile(
  { bytes, delayMs }: { bytes?: Buffer; delayMs?: number },
  mime: string,
): Promise<Answer> {
  if (delayMs) await sleep(delayMs, undefined, { ref: false });
  return { status: 200, body: bytes, headers: { "content-type": mime } };
}

/** Starts a server on a free loopback port. */
export async function listenOnLoopback(server: Server) {
  await once(server.listen({ port: 0, host: "127.0.0.1", backlog: 8192 }), "listening");
  const address = server.address();
  return {
    url: `http://127.0.0.1:${typeof address === "object" && address?.port}`,
    async close() {
      server.close();
      server.closeAllConnections();
    },
  };
}

/**
 * Sliding rate limits. The returned function counts a call against each limit and gives 0, or
 * counts nothing and gives the milliseconds until there is room.
 */
export function rateLimiter() {
  const windows = new Map<string, number[]>();
  return (...limits: { scope: string; calls: number; ms: number }[]): number => {
    const now = Date.now();
    let wait = 0;
    for (const { scope, calls, ms } of limits) {
      const recent = (windows.get(scope) ?? []).filter((at) => at > now - ms);
      windows.set(scope, recent);
      if (recent.length >= calls) wait = Math.max(wait, (recent[0] ?? now) + ms - now);
    }
    if (wait === 0) for (const { scope } of limits) windows.get(scope)?.push(now);
    return wait;
  };
}
