import type { Readable } from "node:stream";
import { MessageType, Routes } from "discord-api-types/v10";
import {
  type Address,
  type Attachment,
  PlatformError,
  type Remark,
} from "../../src/protocol/index.ts";
import { type Client, translate } from "./client.ts";
import { isSpoken, remarkOf } from "./decode.ts";
import { roomOf } from "./directory.ts";
import type { Parts } from "./parts.ts";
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
  page: { before: string; limit: number },
): Promise<Remark[]> {
  if (page.limit < 1) return [];
  const { messages } = await readPage(client, roomOf(address), { before: page.before }, page.limit);
  return messages.flatMap((message) => {
    // The message that a thread grew from stands in the parent, and a note in the thread quotes it.
    const starts = message.type === MessageType.ThreadStarterMessage;
    const words = starts ? message.referenced_message : isSpoken(message) && message;
    return words ? [remarkOf(words, { account: address.account, directory })] : [];
  });
}

/** The links are signed, so the token is never sent. One that has expired is fetched anew. */
export async function download(
  { client, network }: Parts,
  { ref }: Attachment,
  signal: AbortSignal,
): Promise<Readable> {
  const [channel = "", message = "", id, url] = ref.split(" ");
  async function open(link: string | undefined) {
    if (!link) return undefined;
    const response = await network.fetch(link, { signal }).catch((error) => {
      throw translate(error, "temporary");
    });
    if (response.ok) return response.stream;
    response.stream.destroy();
    if (response.status < 500) return undefined;
    throw new PlatformError("Discord's file server failed.", { kind: "temporary" });
  }
  async function renewed() {
    const answer = await client.get(Routes.channelMessage(channel, message));
    return messageSchema.safeParse(answer).data?.attachments.find((file) => file.id === id)?.url;
  }
  const stream = (await open(url)) ?? (await open(await renewed()));
  if (stream) return stream;
  throw new PlatformError("Discord no longer has that file. Send it again.", { kind: "permanent" });
}
