import type { Address, Post, Receipt, Remark } from "../../src/protocol/index.ts";
import { isOwn, isSpeech, remarkOf } from "./decode.ts";
import { receiptFor } from "./encode.ts";
import type { Parts } from "./index.ts";
import { messageSchema } from "./payloads.ts";

const MAX_PAGES = 10;
/** How far Slack's clock may lag behind ours. */
const SKEW_MS = 60_000;

/** Reads back what was said in a thread, or on a channel's main line. */
async function read(
  { client: { api } }: Parts,
  { channel, thread }: Address,
  range: { oldest?: string; latest?: string },
) {
  const messages = [];
  let cursor: string | undefined;
  for (let pages = 0; pages < MAX_PAGES; pages++) {
    const args = { channel, ...range, cursor, limit: 200, include_all_metadata: true };
    const page = thread
      ? await api.conversations.replies({ ...args, ts: thread })
      : await api.conversations.history(args);
    // Every page of a thread opens with its root.
    messages.push(...(page.messages ?? []).filter(({ ts }) => pages === 0 || ts !== thread));
    cursor = page.response_metadata?.next_cursor;
    if (!cursor) break;
  }
  return messages;
}

async function ownSince(parts: Parts, address: Address, since: number) {
  const self = await parts.directory.self();
  const messages = await read(parts, address, { oldest: ((since - SKEW_MS) / 1000).toFixed(6) });
  return messages.filter((message) => isOwn(message, self));
}

/** A post is known by its metadata, and a file by its name and size. */
export async function find(parts: Parts, post: Post, since: number): Promise<Receipt | undefined> {
  const { address, file } = post;
  if (post.privateTo && !address.dm) return undefined;
  for (const { ts, metadata, files = [] } of await ownSince(parts, address, since)) {
    const payload = metadata?.event_payload;
    if (ts && payload && "key" in payload && payload.key === post.key) return receiptFor(ts, post);
    // An upload carries no metadata, so an earlier copy of the file must not pass for it.
    const same = file && files.find((f) => f.name === file.name && f.size === file.bytes.length);
    if (same?.id && Number(ts) * 1000 >= since) return { id: same.id };
  }
  return undefined;
}

export async function earlier(
  parts: Parts,
  address: Address,
  before: string,
  limit: number,
): Promise<Remark[]> {
  if (!address.thread || limit < 1) return [];
  const messages = (await read(parts, address, { latest: before }))
    .flatMap((message) => messageSchema.safeParse(message).data ?? [])
    .filter((message) => message.ts < before && isSpeech(message));
  const remarks = messages.slice(-limit).map((message) => remarkOf(message, parts.directory));
  return (await Promise.all(remarks)).flat();
}

/** The id of an open stream of ours. One from before `since` counts only as our latest post. */
export async function openStream(parts: Parts, address: Address, since: number) {
  const own = await ownSince(parts, address, since);
  return own.findLast(
    (message) =>
      "streaming_state" in message &&
      message.streaming_state === "in_progress" &&
      (message === own.at(-1) || Number(message.ts) * 1000 >= since),
  )?.ts;
}
