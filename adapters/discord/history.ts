import { MessageType, Routes } from "discord-api-types/v10";
import type { Address, Remark } from "../../src/protocol/index.ts";
import type { Client } from "./client.ts";
import { isSpoken, remarkOf } from "./decode.ts";
import { roomOf } from "./directory.ts";
import type { Parts } from "./index.ts";
import { compareIds, messageSchema } from "./payloads.ts";

const PAGE = 100;

/** One page of a channel, oldest first, and whether Discord filled it. */
export async function readPage(
  client: Client,
  channel: string,
  edge: { after: string } | { before: string },
  limit = PAGE,
) {
  const query = new URLSearchParams({ ...edge, limit: String(Math.min(limit, PAGE)) });
  const answer = await client.get(Routes.channelMessages(channel), { query });
  const page: unknown[] = Array.isArray(answer) ? answer : [];
  const messages = page.flatMap((item) => messageSchema.safeParse(item).data ?? []);
  return { messages: messages.sort((a, b) => compareIds(a.id, b.id)), full: page.length >= PAGE };
}

export async function earlier(
  { client, directory }: Parts,
  address: Address,
  before: string,
  limit: number,
): Promise<Remark[]> {
  if (limit < 1) return [];
  const { messages } = await readPage(client, roomOf(address), { before }, limit);
  return messages.flatMap((message) => {
    // The message that a thread grew from stands in the parent, and a note in the thread quotes it.
    const starts = message.type === MessageType.ThreadStarterMessage;
    const words = starts ? message.referenced_message : isSpoken(message) && message;
    return words ? [remarkOf(words, { account: address.account, directory })] : [];
  });
}
