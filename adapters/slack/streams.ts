import type { AnyChunk } from "@slack/types";
import { LRUCache } from "lru-cache";
import {
  type Address,
  failedAs,
  PlatformError,
  type Post,
  reasonOf,
  refusedWith,
  type Task,
} from "../../src/protocol/index.ts";
import { given } from "./client.ts";
import { contentOf, metadataOf, shorten, speakerOf, UNAVAILABLE } from "./encode.ts";
import { openStream } from "./history.ts";
import type { Parts } from "./index.ts";
import { render } from "./render.ts";

/** What an open stream is known to show. */
interface Shown {
  text: string;
  tasks: Task[];
}

const CLOSED = ["message_not_in_streaming_state", "stopped_by_user"];
const STATUS = { running: "in_progress", done: "complete", failed: "error" } as const;

/**
 * Native streams, and the edits that finish them. An append has no offset, so it is made only on a
 * stream whose text is known for sure. Any other is stopped and then replaced whole.
 */
export function createStreams(parts: Parts) {
  const { client, clock } = parts;
  const { chat } = client.api;
  const streams = new LRUCache<string, Shown | "unknown">({ max: 1000 });
  const keyOf = (address: Address, ts: string) => `${address.channel}/${ts}`;
  let unavailableUntil = 0;

  async function start(post: Post, shown: Shown) {
    const { address, requester } = post;
    const chunks = chunksBetween({ text: "", tasks: [] }, shown);
    const recipient = { recipient_user_id: requester?.id, recipient_team_id: requester?.team };
    const { channel, thread: thread_ts } = address;
    if (!thread_ts) throw abandon("it needs a thread");
    const since = clock.now();
    try {
      const args = { channel, thread_ts, chunks, ...recipient, ...speakerOf(post) };
      const ts = given((await chat.startStream(args)).ts, "chat.startStream");
      streams.set(keyOf(address, ts), shown);
      return ts;
    } catch (error) {
      if (refusedWith(error, ...UNAVAILABLE)) unavailableUntil = clock.now() + 10 * 60_000;
      if (!failedAs(error, "uncertain")) throw error;
      // A start carries no metadata, so an open stream may be this one, or one that a crash left.
      const orphan = await openStream(parts, address, since).catch(() => undefined);
      if (!orphan || streams.has(keyOf(address, orphan))) throw abandon(reasonOf(error));
      streams.set(keyOf(address, orphan), "unknown");
      return orphan;
    }
  }

  async function stream(post: Post, id: string | undefined): Promise<string> {
    const { address, tasks = [] } = post;
    const text = render(post.body, { open: true });
    if (id === undefined) return start(post, { text: steady(text), tasks });
    const key = keyOf(address, id);
    const before = streams.get(key);
    if (typeof before !== "object") throw abandon("its text is not known");
    if (!text.startsWith(before.text)) throw abandon("the text has changed");
    const after = { text: before.text + steady(text).slice(before.text.length), tasks };
    const args = { channel: address.channel, ts: id, chunks: chunksBetween(before, after) };
    if (args.chunks.length === 0) return id;
    streams.set(key, "unknown");
    try {
      await chat.appendStream(args);
      streams.set(key, after);
      return id;
    } catch (error) {
      if (refusedWith(error, ...CLOSED)) streams.delete(key);
      if (failedAs(error, "uncertain")) throw abandon(reasonOf(error));
      if (failedAs(error, "wait") || failedAs(error, "temporary")) streams.set(key, before);
      throw error;
    }
  }

  /** Tells whether the stream was still open. */
  async function stop(ts: string, post: Post, chunks: AnyChunk[] = []) {
    const key = keyOf(post.address, ts);
    const before = streams.get(key);
    const args = { channel: post.address.channel, ts, metadata: metadataOf(post) };
    streams.delete(key);
    try {
      await chat.stopStream(chunks.length > 0 ? { ...args, chunks } : args);
      return true;
    } catch (error) {
      if (refusedWith(error, ...CLOSED)) return false;
      if (failedAs(error, "wait")) streams.set(key, before);
      throw error;
    }
  }

  async function edit(ts: string, post: Post): Promise<void> {
    const content = contentOf(post);
    const shown = streams.get(keyOf(post.address, ts));
    const text = "markdown_text" in content ? content.markdown_text : undefined;
    if (typeof shown === "object" && text?.startsWith(shown.text)) {
      const tasks = (post.tasks ?? shown.tasks).map(finished);
      if (await stop(ts, post, chunksBetween(shown, { text, tasks }))) return;
    } else if (shown) await stop(ts, post);

    const args = { channel: post.address.channel, ts, ...content, metadata: metadataOf(post) };
    await chat.update(args).catch(async (error) => {
      // After a restart, this is how we learn that the message is an open stream.
      if (!refusedWith(error, "streaming_state_conflict")) throw error;
      await stop(ts, post);
      await chat.update(args);
    });
  }

  return { stream, edit, available: () => clock.now() >= unavailableUntil };
}

function abandon(why: string) {
  return new PlatformError(`The Slack stream gives way to edits: ${why}`, { kind: "permanent" });
}

function finished(task: Task): Task {
  return task.status === "running" ? { ...task, status: "done" } : task;
}

function chunksBetween(before: Shown, after: Shown): AnyChunk[] {
  const isNew = (task: Task) =>
    !before.tasks.some(
      (old) => old.id === task.id && old.status === task.status && old.title === task.title,
    );
  const chunks = after.tasks.filter(isNew).map(
    ({ id, title, status }): AnyChunk => ({
      type: "task_update",
      id,
      title: shorten(title.replaceAll("<", "‹"), 256),
      status: STATUS[status],
    }),
  );
  const text = after.text.slice(before.text.length);
  return text ? [...chunks, { type: "markdown_text", text }] : chunks;
}

/**
 * The part of a growing text that later versions will still begin with. The marks that close
 * emphasis move on with each word, and a link is rewritten once it is complete.
 */
function steady(text: string): string {
  const line = text.slice(text.lastIndexOf("\n") + 1);
  const link = /(\[[^[\]]*(\](\(\S*)?)?|<[^\s<]*|(https?:|www\.)\S*)\\?$/.exec(line.slice(-500));
  let end = text.length - (link?.[0].length ?? 0);
  while (end > 0 && "*_~`\\! \n".includes(text.charAt(end - 1))) end--;
  return end > 0 ? text.slice(0, end) : text;
}
