import type { Readable } from "node:stream";
import { Routes } from "discord-api-types/v10";
import { type Attachment, PlatformError, unanswered } from "../../src/protocol/index.ts";
import type { Parts } from "./index.ts";
import { messageSchema } from "./payloads.ts";

/** A file's bytes. Its link is signed, so no token is sent, and is renewed if it has expired. */
export async function download(
  { client, network }: Parts,
  { ref }: Attachment,
  signal: AbortSignal,
): Promise<Readable> {
  const [channel = "", message = "", id, url] = ref.split(" ");
  async function open(link: string | undefined) {
    if (!link) return undefined;
    const response = await network.fetch(link, { signal }).catch((error) => {
      throw unanswered("The download from Discord", error, "temporary");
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
