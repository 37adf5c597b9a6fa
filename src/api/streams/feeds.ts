import type { ServerResponse } from "node:http";
import type { Hub } from "../../hub/hub.ts";
import { withoutReasoning } from "../../protocol/index.ts";
import type { Queries } from "../../store/db.ts";
import { eventsAfter } from "../../store/events.ts";
import { type Streams, write } from "./streams.ts";

const PAGE = 200;

/** Conversations' logs as server-sent events. */
export interface Feeds {
  /** Streams the events that follow `after`, then new ones and deltas as they come. */
  open(response: ServerResponse, of: { conversation: string; after: number }): void;
  close(): void;
}

interface Reader {
  response: ServerResponse;
  /** The number of the last event that it was sent. */
  cursor: number;
  /** The number of the last assistant's message that it was sent. */
  answered: number;
  /** It has reached the end of the log once, so deltas make sense to it. */
  live?: boolean;
  reading?: boolean;
  /** The log may have grown since it was last read. */
  stale?: boolean;
}

interface Feed {
  conversation: string;
  readers: Set<Reader>;
  /** Readers that keep up all want the same page, so it is read and written out once. */
  page?: { after: number; read: ReturnType<typeof readPage> };
}

async function readPage(db: Queries, conversation: string, after: number) {
  const events = await eventsAfter(db, conversation, after, PAGE);
  const frames = events.map(
    (event) =>
      `id: ${event.seq}\nevent: ${event.type}\ndata: ${JSON.stringify(withoutReasoning(event))}\n\n`,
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

export function openFeeds({ db }: Hub, streams: Streams): Feeds {
  const feeds = new Map<string, Feed>();

  async function catchUp(feed: Feed, reader: Reader) {
    reader.stale = true;
    if (reader.reading) return;
    reader.reading = true;
    try {
      while (reader.stale && !reader.response.destroyed) {
        reader.stale = false;
        const after = reader.cursor;
        if (feed.page?.after !== after)
          feed.page = { after, read: readPage(db, feed.conversation, after) };
        const { text, last, full, answered } = await feed.page.read;
        reader.answered = answered ?? reader.answered;
        reader.cursor = last;
        if (full) reader.stale = true;
        else reader.live = true;
        if (text && !write(reader.response, text)) await streams.drained(reader.response);
      }
    } catch {
      // The store is away. The client comes back with its `Last-Event-ID`.
      feed.page = undefined;
      reader.response.destroy();
    }
    reader.reading = false;
  }

  function refresh(feed: Feed) {
    feed.page = undefined;
    for (const reader of feed.readers) void catchUp(feed, reader);
  }

  // Notices between nodes can be lost.
  streams.onHeartbeat(() => feeds.forEach(refresh));

  const stopListening = db.listen((notice) => {
    if (notice.type === "nodes") feeds.forEach(refresh);
    if (notice.type !== "events" && notice.type !== "delta") return;
    const feed = feeds.get(notice.conversation);
    if (!feed) return;
    if (notice.type === "events") return refresh(feed);
    const frame = `event: ${notice.delta.type}\ndata: ${JSON.stringify(notice.delta)}\n\n`;
    for (const { response, live, answered } of feed.readers) {
      // From another node, a delta can come later than the whole message did.
      if (live && notice.after >= answered) write(response, frame);
    }
  });

  return {
    open(response, { conversation, after }) {
      if (!streams.begin(response)) return;
      const reader = { response, cursor: after, answered: 0 };
      const feed = feeds.get(conversation) ?? { conversation, readers: new Set() };
      feeds.set(conversation, feed);
      feed.readers.add(reader);
      response.on("close", () => {
        feed.readers.delete(reader);
        if (feed.readers.size === 0) feeds.delete(conversation);
      });
      feed.page = undefined;
      void catchUp(feed, reader);
    },
    close: stopListening,
  };
}
