import type { ServerResponse } from "node:http";
import type { Hub } from "../hub/hub.ts";
import { type Event, HubError } from "../protocol/index.ts";
import { eventsAfter } from "../store/events.ts";
import { identifier } from "./auth.ts";

const PAGE = 200;
const HEARTBEAT_MS = 15_000;
/** A reader is dropped once it is this far behind. It resumes with `Last-Event-ID`. */
const SLOW_MS = 10_000;
const SLOW_BYTES = 4 * 1024 * 1024;
/** Changes are gathered for this long, and at most so many conversations are named at once. */
const GATHER_MS = 250;
const MOST_CHANGES = 200;

/** Server-sent event streams of conversations' logs. */
export interface Feeds {
  /** Streams the events that follow `after`, then new ones and deltas as they come. */
  open(response: ServerResponse, of: { conversation: string; after: number; token: string }): void;
  /** Streams which conversations change. Nothing is kept, so after a break, list them again. */
  watch(response: ServerResponse, token: string): void;
  /** Ends the streams of a token that was revoked. */
  drop(token: string): void;
  /** Ends the streams whose token or session is no longer good. */
  review(): Promise<void>;
  count(): number;
  close(): void;
}

interface Stream {
  response: ServerResponse;
  token: string;
}

interface Reader extends Stream {
  cursor: number;
  /** The number of the last assistant's message that it was sent. */
  answered: number;
  /** It has reached the end of the log once, so deltas make sense to it. */
  live: boolean;
  reading: boolean;
  stale: boolean;
}

interface Feed {
  readers: Set<Reader>;
  /** Readers that keep up all want the same page, so it is read and written out once. */
  page?: {
    after: number;
    read: Promise<{ text: string; last: number; full: boolean; answered?: number }>;
  };
}

/** An event as clients see it: without a provider's reasoning. */
export function showEvent(event: Event): Event {
  if (event.type !== "agent.message.created" || !event.step?.vendor) return event;
  return { ...event, step: { ...event.step, vendor: undefined } };
}

export function openFeeds(hub: Hub): Feeds {
  const { db, clock, config } = hub;
  const identify = identifier(hub);
  const feeds = new Map<string, Feed>();
  const streams = new Set<Stream>();
  const watchers = new Set<Stream>();
  const changed = new Set<string>();
  let cancelGathering: (() => void) | undefined;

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
      answered: events.findLast(
        (it) => it.type === "agent.message.created" && it.message.role === "assistant",
      )?.seq,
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
        const { text, last, full, answered } = await feed.page.read;
        reader.answered = answered ?? reader.answered;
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

  function write({ response }: Stream, text: string): boolean {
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

  function noteChange(conversation: string) {
    if (changed.size <= MOST_CHANGES) changed.add(conversation);
    cancelGathering ??= clock.after(GATHER_MS, () => {
      const conversations = [...changed].slice(0, MOST_CHANGES);
      const data = JSON.stringify({ conversations, more: changed.size > MOST_CHANGES });
      changed.clear();
      cancelGathering = undefined;
      for (const watcher of watchers) write(watcher, `event: changed\ndata: ${data}\n\n`);
    });
  }

  const stopListening = db.listen((notice) => {
    if (notice.type === "nodes") for (const [id, feed] of feeds) refresh(id, feed);
    if (notice.type !== "events" && notice.type !== "delta") return;
    if (notice.type === "events" && watchers.size > 0) noteChange(notice.conversation);
    const feed = feeds.get(notice.conversation);
    if (!feed) return;
    if (notice.type === "events") return refresh(notice.conversation, feed);
    const frame = `event: ${notice.delta.type}\ndata: ${JSON.stringify(notice.delta)}\n\n`;
    for (const reader of feed.readers) {
      // From another node, a delta can come later than the whole message did.
      if (reader.live && notice.after >= reader.answered) write(reader, frame);
    }
  });

  async function review() {
    const headerOf = ({ response }: Stream) => response.req.headers.authorization;
    for (const header of new Set([...streams].map(headerOf))) {
      // An outage of the store says nothing about a token.
      if (await identify(header).catch(() => true)) continue;
      for (const stream of streams) if (headerOf(stream) === header) stream.response.end();
    }
  }

  /** Gives false if the client has left already. */
  function begin(stream: Stream): boolean {
    const { response } = stream;
    const { eventReaders } = config.limits;
    if (streams.size >= eventReaders) {
      throw new HubError("too_many_readers", `${eventReaders} event streams are open already.`);
    }
    if (response.destroyed) return false;
    streams.add(stream);
    response.on("close", () => streams.delete(stream));
    response.writeHead(200, {
      "content-type": "text/event-stream",
      "cache-control": "no-store",
      "x-accel-buffering": "no",
    });
    response.flushHeaders();
    return true;
  }

  // Besides keeping proxies from closing a quiet stream, this makes up for any missed notice.
  function heartbeat() {
    for (const stream of streams) write(stream, ":\n\n");
    for (const [conversation, feed] of feeds) refresh(conversation, feed);
    void review();
    cancelHeartbeat = clock.after(HEARTBEAT_MS, heartbeat);
  }
  let cancelHeartbeat = clock.after(HEARTBEAT_MS, heartbeat);

  return {
    open(response, { conversation, after, token }) {
      const reader = {
        response,
        token,
        cursor: after,
        answered: 0,
        live: false,
        reading: false,
        stale: false,
      };
      if (!begin(reader)) return;
      const feed = feeds.get(conversation) ?? { readers: new Set() };
      feeds.set(conversation, feed);
      feed.readers.add(reader);
      response.on("close", () => {
        feed.readers.delete(reader);
        if (feed.readers.size === 0) feeds.delete(conversation);
      });
      feed.page = undefined;
      void catchUp(conversation, feed, reader);
    },
    watch(response, token) {
      const watcher = { response, token };
      if (!begin(watcher)) return;
      watchers.add(watcher);
      response.on("close", () => watchers.delete(watcher));
    },
    drop(token) {
      for (const stream of streams) if (stream.token === token) stream.response.end();
    },
    review,
    count: () => streams.size,
    close() {
      stopListening();
      cancelHeartbeat();
      cancelGathering?.();
      for (const { response } of streams) response.destroy();
    },
  };
}
