import { ChannelType, RESTJSONErrorCodes as Code } from "discord-api-types/v10";
import {
  type Cursors,
  failedAs,
  type Inbound,
  type Link,
  PlatformError,
  pause,
  reasonOf,
  refusedWith,
} from "../../src/protocol/index.ts";
import { decodeMessage, type Reader } from "./decode.ts";
import { readPage } from "./history.ts";
import type { Parts } from "./index.ts";
import { type Channel, compareIds, idAt, type Message } from "./payloads.ts";

/** The most recently used channels keep a cursor. */
const MAX_CHANNELS = 10_000;
/** Leaves half of Discord's 50 calls a second to replies. */
const STEP_MS = 40;
const RETRY_MS = 5000;

/** What may have been missed in one channel: everything after an id. */
interface Gap {
  after: string;
  dm: boolean;
  /** The first message heard live, from which on nothing is missing. */
  until?: string;
  filling?: Promise<void>;
}

/** A cursor: `seen` is the last message heard in a channel, and `gap` the last before a gap. */
export function markOf(channel: string, id: string, dm: boolean, kind = "seen"): Cursors {
  return { [`${kind}:${channel}`]: dm ? `${id} dm` : id };
}

function marksIn(cursors: Record<string, string>, kind: string): [string, Gap][] {
  return Object.entries(cursors)
    .filter(([key]) => key.startsWith(`${kind}:`))
    .map(([key, value]): [string, Gap] => {
      const [after = "", dm] = value.split(" ");
      return [key.slice(kind.length + 1), { after, dm: Boolean(dm) }];
    })
    .sort(([, a], [, b]) => compareIds(b.after, a.after));
}

/**
 * Fetches what was said between two sessions. Each gap is stored with the new session, apart from
 * the cursor that live traffic moves, and stays until it is filled, so a crash loses nothing.
 */
export function createBackfill(
  { client, clock, log }: Parts,
  link: Link,
  { reader, signal, fail }: { reader: Reader; signal: AbortSignal; fail(error: unknown): void },
) {
  const gaps = new Map<string, Gap>();
  /** When the last session last heard anything, and the channels that it had heard from. */
  let previous: { heard: string; channels: Set<string> } | undefined;
  let running = false;

  const store = (cursors: Cursors, items: Inbound[] = []) =>
    link.receive(reader.account, items, cursors);

  /** Later messages wait behind a page, so it gets only a few quick tries. */
  async function nextPage(channel: string, after: string, tries = 3): ReturnType<typeof readPage> {
    try {
      return await readPage(client, channel, { after });
    } catch (error) {
      const failure = error instanceof PlatformError ? error.failure : undefined;
      const ms = failure?.kind === "wait" ? failure.ms : 200;
      if (tries === 1 || failedAs(error, "permanent") || ms > RETRY_MS || signal.aborted)
        throw error;
      await pause(clock, ms, signal);
      return nextPage(channel, after, tries - 1);
    }
  }

  async function fetchAll(channel: string, gap: Gap) {
    while (gaps.has(channel) && !signal.aborted) {
      const { messages, full } = await nextPage(channel, gap.after);
      const missed = messages.filter(({ id }) => !gap.until || compareIds(id, gap.until) < 0);
      const items: Inbound[] = [];
      for (const message of missed) {
        items.push(...(await decodeMessage(message, gap.dm ? ChannelType.DM : undefined, reader)));
      }
      if (signal.aborted) return;
      const last = missed.at(-1)?.id ?? gap.after;
      const more = full && missed.length === messages.length && compareIds(last, gap.after) > 0;
      const cursors = {
        ...(more ? markOf(channel, last, gap.dm, "gap") : { [`gap:${channel}`]: null }),
        ...(!gap.until && markOf(channel, last, gap.dm)),
      };
      await store(cursors, items);
      gap.after = last;
      if (!more) gaps.delete(channel);
    }
  }

  /** Resolves once the gap is filled or Discord has failed, which leaves it for another try. */
  function fill(channel: string, gap: Gap): Promise<void> {
    gap.filling ??= fetchAll(channel, gap)
      .catch(async (error) => {
        if (!(error instanceof PlatformError)) throw error;
        log.warn({ channel, reason: reasonOf(error) }, "Discord did not give a channel's history");
        if (!failedAs(error, "permanent") || signal.aborted) return;
        const deleted = refusedWith(error, Code.UnknownChannel) && { [`seen:${channel}`]: null };
        await store({ [`gap:${channel}`]: null, ...deleted });
        gaps.delete(channel);
      })
      .finally(() => {
        gap.filling = undefined;
      });
    return gap.filling;
  }

  async function run() {
    running = true;
    for (let round = 0; gaps.size > 0 && !signal.aborted; round++) {
      if (round > 0) await pause(clock, RETRY_MS * Math.min(round, 60), signal);
      for (const [channel, gap] of gaps) {
        await fill(channel, gap);
        await pause(clock, STEP_MS, signal);
      }
    }
    running = false;
  }

  function start() {
    if (!running) run().catch(fail);
  }

  function open(channel: string, gap: Gap): Cursors {
    gaps.set(channel, gap);
    return markOf(channel, gap.after, gap.dm, "gap");
  }

  return {
    start,

    /** Takes up the unfilled gaps. A fresh session opens one in every channel, and gives those. */
    plan(stored: Record<string, string>, fresh: boolean): Cursors {
      for (const [channel, gap] of marksIn(stored, "gap")) gaps.set(channel, gap);
      if (!fresh) return {};
      const seen = marksIn(stored, "seen");
      const cursors: Cursors = { started: idAt(clock.now()) };
      for (const [rank, [channel, gap]] of seen.entries()) {
        if (rank >= MAX_CHANNELS) cursors[`seen:${channel}`] = null;
        else if (!gaps.has(channel)) Object.assign(cursors, open(channel, gap));
      }
      const heard = [stored.started ?? "", seen[0]?.[1].after ?? ""].sort(compareIds).at(-1);
      if (heard) previous = { heard, channels: new Set(seen.map(([channel]) => channel)) };
      return cursors;
    },

    /** A server names each channel's last message, which shows new threads and spares calls. */
    async survey(channels: Channel[]) {
      const cursors: Cursors = {};
      for (const { id, last_message_id: last } of channels) {
        if (!last || !previous) continue;
        const gap = gaps.get(id);
        if (gap && !gap.filling && compareIds(last, gap.after) <= 0) {
          gaps.delete(id);
          cursors[`gap:${id}`] = null;
        } else if (!gap && !previous.channels.has(id) && compareIds(last, previous.heard) > 0) {
          Object.assign(cursors, open(id, { after: previous.heard, dm: false }));
        }
        previous.channels.add(id);
      }
      if (Object.keys(cursors).length > 0) await store(cursors);
      start();
    },

    /** Fills the gap that lies before a live message, so that its channel stays in order. */
    async before({ id, channel_id: channel }: Message) {
      const gap = gaps.get(channel);
      if (!gap || gap.until) return;
      gap.until = id;
      await fill(channel, gap);
      // The message will come again, and must not be stored ahead of its gap meanwhile.
      signal.throwIfAborted();
    },
  };
}
