import { createParser } from "eventsource-parser";
import type { Delta, Event } from "../protocol/index.ts";
import { pause, systemClock } from "../protocol/surroundings.ts";
import { ApiError, type RequestOptions } from "./client-transport.ts";

/** Three of the hub's heartbeats. */
const SILENCE_MS = 45_000;
const FIRST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 3000;

export interface EventOptions {
  /** The `seq` of the last event that was seen. By default the log is read from its start. */
  after?: number;
  /** Ends the reading, without an error. */
  signal?: AbortSignal;
  /** How long to try while the hub is away, before throwing. By default, a minute. */
  patienceMs?: number;
  /** Told each time that the stream opens or is lost. */
  onConnection?(connected: boolean): void;
}

/** Reads the stream that `open` gives, and opens it again after its last event when it is lost. */
export async function* followEvents(
  open: (options: RequestOptions) => Promise<Response>,
  { after = 0, signal, patienceMs = 60_000, onConnection }: EventOptions = {},
): AsyncGenerator<Event | Delta> {
  let lostAt = Date.now();
  while (!signal?.aborted) {
    const connection = new AbortController();
    const hangUp = () => connection.abort();
    signal?.addEventListener("abort", hangUp);
    let connected = false;
    try {
      const options = { lastEventId: after, signal: connection.signal };
      const { body, headers, status } = await open(options);
      if (!body || !headers.get("content-type")?.startsWith("text/event-stream")) {
        throw new ApiError(
          { code: "bad_answer", message: "The answer is no event stream." },
          status,
        );
      }
      connected = true;
      onConnection?.(true);
      for await (const event of read(body, hangUp)) {
        if (signal?.aborted) return;
        if ("seq" in event) after = event.seq;
        yield event;
      }
    } catch (error) {
      if (signal?.aborted) return;
      if (!connected && (isFinal(error) || Date.now() - lostAt >= patienceMs)) throw error;
    } finally {
      signal?.removeEventListener("abort", hangUp);
      hangUp();
    }
    if (signal?.aborted) return;
    if (connected) {
      lostAt = Date.now();
      onConnection?.(false);
    }
    await pause(
      systemClock,
      Math.min(FIRST_PAUSE_MS + Date.now() - lostAt, LONGEST_PAUSE_MS),
      signal,
    );
  }
}

function isFinal(error: unknown): boolean {
  return (
    error instanceof ApiError && error.status >= 400 && error.status < 500 && error.status !== 429
  );
}

async function* read(body: ReadableStream<Uint8Array>, hangUp: () => void) {
  const events: (Event | Delta)[] = [];
  const parser = createParser({ onEvent: ({ data }) => events.push(JSON.parse(data)) });
  const decoder = new TextDecoder();
  // Safari cannot iterate over a stream.
  const reader = body.getReader();
  for (;;) {
    const watchdog = setTimeout(hangUp, SILENCE_MS);
    const { done, value } = await reader.read().finally(() => clearTimeout(watchdog));
    if (done) return;
    parser.feed(decoder.decode(value, { stream: true }));
    yield* events.splice(0);
  }
}
