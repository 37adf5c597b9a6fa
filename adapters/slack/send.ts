import { PlatformError, type Post, type Receipt } from "../../src/protocol/index.ts";
import { type Client, failedAs, refused } from "./client.ts";
import { blocksOf, contentOf, metadataOf, speakerOf } from "./encode.ts";

export async function send(client: Client, post: Post): Promise<Receipt> {
  const { address, privateTo, file } = post;
  if (privateTo && !file && post.body.length === 0) return { id: post.key };
  if (privateTo) return whisper(client, post, privateTo);
  if (file) return upload(client, post, file);
  const { ts } = await client.call("chat.postMessage", (web) =>
    web.chat.postMessage({
      channel: address.channel,
      thread_ts: address.thread,
      ...contentOf(post),
      ...speakerOf(post),
      metadata: metadataOf(post),
      unfurl_links: false,
      unfurl_media: false,
    }),
  );
  const id = given(ts, "chat.postMessage");
  return post.opensThread ? { id, thread: address.thread ?? id } : { id };
}

/** Tries each way that only this user can see, from the nearest to the surest. */
async function whisper(
  client: Client,
  post: Post,
  { user, handle }: { user: string; handle?: string },
) {
  const { channel, thread: thread_ts, dm } = post.address;
  if (handle && client.owns(handle) && !post.file) {
    const answer = {
      ...blocksOf(post),
      thread_ts,
      response_type: "ephemeral",
      replace_original: false,
    };
    const init = { method: "POST", headers: JSON_BODY, body: JSON.stringify(answer) };
    try {
      const response = await client.request("response_url", handle, init);
      response.stream.resume();
      if (response.ok) return { id: post.key };
    } catch (error) {
      // A response URL also refuses with a 500, and a private answer is better twice than never.
      if (failedAs(error, "wait")) throw error;
    }
  }
  const open = { ...post, privateTo: undefined };
  try {
    if (dm) return await send(client, open);
    if (!post.file) {
      const args = { channel, thread_ts, user, ...contentOf(post), ...speakerOf(post) };
      const sent = await client.call("chat.postEphemeral", (web) => web.chat.postEphemeral(args));
      return { id: sent.message_ts ?? post.key };
    }
  } catch (error) {
    if (!refused(error, "channel_not_found", "not_in_channel", "user_not_in_channel")) throw error;
  }
  const address = { ...post.address, channel: await openDm(client, user), thread: undefined };
  return send(client, { ...open, address });
}

const JSON_BODY = { "content-type": "application/json" };

export async function openDm({ call }: Client, users: string): Promise<string> {
  const { channel } = await call("conversations.open", (web) => web.conversations.open({ users }));
  return given(channel?.id, "conversations.open");
}

/** Nothing shows before the last of the three steps, so only that one can be uncertain. */
async function upload(client: Client, { address }: Post, file: NonNullable<Post["file"]>) {
  const method = "files.getUploadURLExternal";
  const slot = await client.call(method, (web) =>
    web.files.getUploadURLExternal({ filename: file.name, length: file.bytes.length }),
  );
  const id = given(slot.file_id, method);
  const init = { method: "POST", body: file.bytes, headers: { "content-type": file.mime } };
  const stored = await client.request("the upload", given(slot.upload_url, method), init, 300_000);
  stored.stream.resume();
  const { channel: channel_id, thread: thread_ts } = address;
  await client.call("files.completeUploadExternal", (web) =>
    web.files.completeUploadExternal({
      files: [{ id, title: file.name }],
      ...(thread_ts ? { channel_id, thread_ts } : { channel_id }),
    }),
  );
  return { id };
}

export function given(field: string | undefined, method: string): string {
  if (field) return field;
  const message = `Slack's answer to ${method} was incomplete. Check SLACK_API_URL.`;
  throw new PlatformError(message, { kind: "permanent" });
}
