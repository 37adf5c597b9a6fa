import type { Agent } from "node:http";
import type { Readable } from "node:stream";

/** The time and timers. Tests pass one that they can move. */
export interface Clock {
  now(): number;
  /** Calls `task` once after `ms`, unless the returned function is called first. */
  after(ms: number, task: () => void): () => void;
}

/** Node fires a longer timer at once. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: Date.now,
  after(ms, task) {
    const timer = setTimeout(task, Math.min(ms, LONGEST_TIMER_MS));
    return () => clearTimeout(timer);
  },
};

/** Resolves after `ms`, or as soon as the signal aborts. */
export function pause(clock: Clock, ms: number, signal?: AbortSignal): Promise<void> {
  if (signal?.aborted) return Promise.resolve();
  return new Promise((resolve) => {
    const done = () => {
      cancel();
      signal?.removeEventListener("abort", done);
      resolve();
    };
    const cancel = clock.after(ms, done);
    signal?.addEventListener("abort", done);
  });
}

/** Waits for `work`, but no longer than `ms`. The work goes on. */
export async function waitAtMost(clock: Clock, ms: number, work: Promise<unknown>): Promise<void> {
  const done = new AbortController();
  await Promise.race([work, pause(clock, ms, done.signal)]).finally(() => done.abort());
}

export interface Deadline {
  clock: Clock;
  ms: number;
  /** Thrown when the time is up. */
  late: Error;
  signal?: AbortSignal;
}

/** Gives up at the deadline or on the signal, even if `work` ignores the signal that it gets. */
export async function within<T>(
  { clock, ms, late, signal }: Deadline,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  signal?.throwIfAborted();
  const controller = new AbortController();
  const stopped = new Promise<never>((_, reject) => {
    controller.signal.addEventListener("abort", () => reject(controller.signal.reason));
  });
  const stop = () => controller.abort(signal?.reason);
  signal?.addEventListener("abort", stop);
  const cancel = clock.after(ms, () => controller.abort(late));
  try {
    return await Promise.race([stopped, work(controller.signal)]);
  } finally {
    cancel();
    signal?.removeEventListener("abort", stop);
  }
}

type LogLine = (fields: Record<string, unknown>, message: string) => void;

/** Secrets are removed from every line. Message text belongs in none. */
export type Logger = Record<"debug" | "info" | "warn" | "error", LogLine>;

/** A `Response` whose body can also be read as a Node stream, which is far cheaper. */
export interface NetworkResponse extends Response {
  readonly stream: Readable;
}

/** The one way out: kept-alive connections, and the proxy where one applies. */
export interface Network {
  /** Like `fetch`, but it follows no redirect, so credentials stay with the host that was named. */
  fetch(url: string | URL | Request, init?: RequestInit): Promise<NetworkResponse>;
  /** For libraries that open sockets of their own. */
  agentFor(url: string): Agent;
  proxyFor(url: string): string | undefined;
}

/** What the start-up code hands to an adapter or a client. */
export interface Surroundings {
  network: Network;
  clock: Clock;
  log: Logger;
}

/**
 * A response with its text already read, for an SDK that leaves the bodies of some failures unread.
 * Each of those would hold its connection.
 */
export async function buffered(response: Response) {
  const { ok, status, statusText, url, headers } = response;
  const text = await response.text();
  return {
    ok,
    status,
    statusText,
    url,
    headers,
    body: null,
    bodyUsed: true,
    text: async () => text,
    json: async (): Promise<unknown> => JSON.parse(text || "{}"),
    arrayBuffer: async () => new Uint8Array(Buffer.from(text)).buffer,
  };
}
