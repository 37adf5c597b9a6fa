import type { ServerResponse } from "node:http";
import type { Hub } from "../../hub/hub.ts";
import { HubError } from "../../protocol/index.ts";
import { identify } from "../auth.ts";

const HEARTBEAT_MS = 15_000;
/** A reader is dropped once it is this far behind. It resumes with `Last-Event-ID`. */
const SLOW_MS = 10_000;
const SLOW_BYTES = 4 * 1024 * 1024;

/** The open streams of server-sent events, whatever they carry. */
export interface Streams {
  /** Makes a stream of a response. Gives false if the client has left already. */
  begin(response: ServerResponse): boolean;
  /** Resolves when the reader has taken what was written, or has been dropped for not doing so. */
  drained(response: ServerResponse): Promise<void>;
  /** Ends the streams whose token or session is no longer good. */
  review(): Promise<void>;
  /** Has a task done at each heartbeat. */
  onHeartbeat(task: () => void): void;
  close(): void;
}

/** Gives false if the reader has yet to take it. */
export function write(response: ServerResponse, text: string): boolean {
  if (response.writableLength > SLOW_BYTES) response.destroy();
  return response.destroyed || response.writableEnded || response.write(text);
}

export function openStreams(hub: Hub): Streams {
  const { clock, config } = hub;
  const open = new Set<ServerResponse>();
  const tasks: (() => void)[] = [];

  function begin(response: ServerResponse) {
    const { eventReaders } = config.limits;
    if (open.size >= eventReaders) {
      throw new HubError("too_many_readers", `${eventReaders} event streams are open already.`);
    }
    if (response.destroyed) return false;
    open.add(response);
    response.on("close", () => open.delete(response));
    response.writeHead(200, {
      "content-type": "text/event-stream",
      "cache-control": "no-store",
      "x-accel-buffering": "no",
    });
    response.flushHeaders();
    return true;
  }

  function drained(response: ServerResponse) {
    return new Promise<void>((resolve) => {
      const cancel = clock.after(SLOW_MS, () => response.destroy());
      const done = () => {
        cancel();
        response.off("drain", done).off("close", done);
        resolve();
      };
      response.on("drain", done).on("close", done);
    });
  }

  async function review() {
    const headerOf = ({ req }: ServerResponse) => req.headers.authorization;
    for (const header of new Set([...open].map(headerOf))) {
      // An outage of the store says nothing about a token.
      if (await identify(hub, header).catch(() => true)) continue;
      for (const response of open) if (headerOf(response) === header) response.end();
    }
  }

  function heartbeat() {
    // A comment keeps proxies from closing a quiet stream.
    for (const response of open) write(response, ":\n\n");
    for (const task of tasks) task();
    void review();
    cancelHeartbeat = clock.after(HEARTBEAT_MS, heartbeat);
  }
  let cancelHeartbeat = clock.after(HEARTBEAT_MS, heartbeat);

  return {
    begin,
    drained,
    review,
    onHeartbeat: (task) => tasks.push(task),
    close() {
      cancelHeartbeat();
      for (const response of open) response.destroy();
    },
  };
}
