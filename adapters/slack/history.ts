import type { Address, Post, Receipt, Remark } from "../../src/protocol/index.ts";
import type { Client } from "./client.ts";
import { isOwn, isSpeech, remarkOf } from "./decode.ts";
import type { Directory } from "./directory.ts";
import { messageSchema } from "./payloads.ts";

export type History = ReturnType<typeof createHistory>;

const MAX_PAGES = 10;
/** How far Slack's clock may lag behind ours. */
const SKEW = 60_000;

/** Reads back what was said in a thread, or on a channel's main line. */
export function createHistory({ call }: Client, directory: Directory) {
  async function read({ channel, thread }: Address, range: { oldest?: string; latest?: string }) {
    const messages = [];
    let cursor: string | undefined;
    for (let pages = 0; pages < MAX_PAGES; pages++) {
      const args = { channel, ...range, cursor, limit: 200, include_all_metadata: true };
      const page = thread
        ? await call("conversations.replies", (web) =>
            web.conversations.replies({ ...args, ts: thread }),
          )
        : await call("conversations.history", (web) => web.conversations.history(args));
      // Every page of a thread opens with its root.
      messages.push(...(page.messages ?? []).filter(({ ts }) => pages === 0 || ts !== thread));
      cursor = page.response_metadata?.next_cursor;
      if (!cursor) break;
    }
    return messages;
  }

  async function ownSince(address: Address, since: number) {
    const self = await directory.self();
    const messages = await read(address, { oldest: ((since - SKEW) / 1000).toFixed(6) });
    return messages.filter((message) => isOwn(message, self));
  }

  async function find(post: Post, since: number): Promise<Receipt | undefined> {
    const { address, file } = post;
    if (post.privateTo && !address.dm) return undefined;
    for (const { ts, metadata, files = [] } of await ownSince(address, since)) {
      const payload = metadata?.event_payload;
      if (ts && payload && "key" in payload && payload.key === post.key) {
        return post.opensThread ? { id: ts, thread: address.thread ?? ts } : { id: ts };
      }
      // An upload carries no metadata, so an earlier copy of the file must not pass for it.
      const same = file && files.find((f) => f.name === file.name && f.size === file.bytes.length);
      if (same?.id && Number(ts) * 1000 >= since) return { id: same.id };
    }
    return undefined;
  }

  async function earlier(address: Address, before: string, limit: number): Promise<Remark[]> {
    if (!address.thread || limit < 1) return [];
    const messages = (await read(address, { latest: before }))
      .flatMap((message) => messageSchema.safeParse(message).data ?? [])
      .filter((message) => message.ts < before && isSpeech(message));
    const remarks = messages.slice(-limit).map((message) => remarkOf(message, directory));
    return (await Promise.all(remarks)).flat();
  }

  async function openStreams(address: Address, since: number): Promise<string[]> {
    return (await ownSince(address, since)).flatMap((message) =>
      "streaming_state" in message && message.streaming_state === "in_progress"
        ? (message.ts ?? [])
        : [],
    );
  }

  return { find, earlier, openStreams };
}
