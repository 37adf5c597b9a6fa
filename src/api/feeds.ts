import type { ServerResponse } from "node:http";
import { ADMIN_TOKEN } from "../hub/access.ts";
import type { Hub } from "../hub/hub.ts";
import { type Event, HubError } from "../protocol/index.ts";
import { eventsAfter } from "../store/events.ts";
import { getToken } from "../store/tokens.ts";

const PAGE = 200;
const HEARTBEAT_MS = 15_000;
/** A reader is dropped once it is this far behind. It resumes with `Last-Event-ID`. */
const SLOW_MS = 10_000;
const SLOW_BYTES = 4 * 1024 * 1024;

/** Server-sent event streams of conversations' logs. */
export interface Feeds {
  /** Streams the events that follow `after`, then new ones and deltas as they come. */
  open(response: ServerResponse, of: { conversation: string; after: number; token: string }): void;
  /** Ends the streams of a token that was revoked. */
  drop(token: string): void;
  count(): number;
  close(): void;
}

interface Reader {
  response: ServerResponse;
  token: string;
  cursor: number;
  /** It has reached the end of the log once, so deltas make sense to it. */
  live: boolean;
  reading: boolean;
  stale: boolean;
}

interface Feed {
  readers: Set<Reader>;
  /** Readers that keep up all want the same page, so it is read and written out once. */
  page?: { after: number; read: Promise<{ text: string; last: number; full: boolean }> };
}

/** An event as clients see it: without a provider's reasoning. */
export function showEvent(event: Event): Event {
  if (event.type !== "agent.message.created" || !event.step?.vendor) return event;
  return { ...event, step: { ...event.step, vendor: undefined } };
}

export function openFeeds({ db, clock, config }: Hub): Feeds {
  const feeds = new Map<string, Feed>();
  const readers = new Set<Reader>();

  async function readPage(conversation: string, after: number) {
    const events = await eventsAfter(db, conversation, after, PAGE);
    const frames = events.map(
      (event) =>
        `id: ${event.seq}\nevent: ${event.type}\ndata: ${JSON.stringify(showEvent(event))}\n\n`,
    );
    return {
      text: frames.join(""),
      last: events.at(-1)?.seq ?? after,
      full: events.length === PAGE,
    };
  }

  async function catchUp(conversation: string, feed: Feed, reader: Reader) {
    reader.stale = true;
    if (reader.reading) return;
    reader.reading = true;
    try {
      while (reader.stale && !reader.response.destroyed) {
        reader.stale = false;
        const after = reader.cursor;
        if (feed.page?.after !== after) feed.page = { after, read: readPage(conversation, after) };
        const { text, last, full } = await feed.page.read;
        reader.cursor = last;
        if (full) reader.stale = true;
        else reader.live = true;
        if (text && !write(reader, text)) await drained(reader.response);
      }
    } catch {
      feed.page = undefined;
      reader.response.destroy();
    }
    reader.reading = false;
  }

  function write({ response }: Reader, text: string): boolean {
    if (response.writableLength > SLOW_BYTES) response.destroy();
    return response.destroyed || response.writableEnded || response.write(text);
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

  function refresh(conversation: string, feed: Feed) {
    feed.page = undefined;
    for (const reader of feed.readers) void catchUp(conversation, feed, reader);
  }

  const stopListening = db.listen((notice) => {
    if (notice.type !== "events" && notice.type !== "delta") return;
    const feed = feeds.get(notice.conversation);
    if (!feed) return;
    if (notice.type === "events") return refresh(notice.conversation, feed);
    const frame = `event: ${notice.delta.type}\ndata: ${JSON.stringify(notice.delta)}\n\n`;
    for (const reader of feed.readers) if (reader.live) write(reader, frame);
  });

  function drop(token: string) {
    for (const reader of readers) if (reader.token === token) reader.response.end();
  }

  // Besides keeping proxies from closing a quiet stream, this makes up for any missed notice.
  function heartbeat() {
    for (const reader of readers) write(reader, ":\n\n");
    for (const [conversation, feed] of feeds) refresh(conversation, feed);
    for (const token of new Set([...readers].map((reader) => reader.token))) {
      if (token !== ADMIN_TOKEN)
        getToken(db, token).then(
          (found) => found || drop(token),
          () => {},
        );
    }
    cancelHeartbeat = clock.after(HEARTBEAT_MS, heartbeat);
  }
  let cancelHeartbeat = clock.after(HEARTBEAT_MS, heartbeat);

  return {
    open(response, { conversation, after, token }) {
      const { eventReaders } = config.limits;
      if (readers.size >= eventReaders) {
        throw new HubError("too_many_readers", `${eventReaders} event streams are open already.`);
      }
      if (response.destroyed) return;
      const reader = { response, token, cursor: after, live: false, reading: false, stale: false };
      const feed = feeds.get(conversation) ?? { readers: new Set() };
      feeds.set(conversation, feed);
      feed.readers.add(reader);
      readers.add(reader);
      response.on("close", () => {
        readers.delete(reader);
        feed.readers.delete(reader);
        if (feed.readers.size === 0) feeds.delete(conversation);
      });
      response.writeHead(200, {
        "content-type": "text/event-stream",
        "cache-control": "no-store",
        "x-accel-buffering": "no",
      });
      response.flushHeaders();
      feed.page = undefined;
      void catchUp(conversation, feed, reader);
    },
    drop,
    count: () => readers.size,
    close() {
      stopListening();
      cancelHeartbeat();
      for (const { response } of readers) response.destroy();
    },
  };
}
