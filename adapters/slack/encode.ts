import type { KnownBlock } from "@slack/types";
import { plainText } from "../../src/markdown/index.ts";
import {
  type Address,
  type Button,
  clip,
  failedAs,
  type Post,
  type Receipt,
  refusedWith,
} from "../../src/protocol/index.ts";
import { given } from "./client.ts";
import type { Parts } from "./index.ts";
import { escapeMrkdwn } from "./mrkdwn.ts";
import { render } from "./render.ts";

const UPLOAD_MS = 300_000;

/** The codes with which Slack says that this app does not have a feature. */
export const UNAVAILABLE = ["feature_disabled", "unknown_method", "missing_scope"];
const OUTSIDE = ["channel_not_found", "not_in_channel", "user_not_in_channel"];

/** The sending half of the adapter, except for streams and edits. */
export function createSender({ client, directory }: Parts) {
  const { api } = client;
  let isAgent = true;

  async function send(post: Post): Promise<Receipt> {
    const { address, privateTo, file } = post;
    if (privateTo && !file && post.body.length === 0) return { id: post.key };
    if (privateTo) return sendPrivately(post, privateTo.user, privateTo.handle);
    if (file) return upload(address, file);
    const { ts } = await api.chat.postMessage({
      channel: address.channel,
      thread_ts: address.thread,
      ...contentOf(post),
      ...speakerOf(post),
      metadata: metadataOf(post),
      unfurl_links: false,
      unfurl_media: false,
    });
    return receiptFor(given(ts, "chat.postMessage"), post);
  }

  /** Tries each way that only this user can see, from the nearest to the surest. */
  async function sendPrivately(post: Post, user: string, handle?: string): Promise<Receipt> {
    if (handle && (await respond(post, handle))) return { id: post.key };
    const { channel, thread: thread_ts, dm } = post.address;
    const open = { ...post, privateTo: undefined };
    try {
      if (dm) return await send(open);
      if (!post.file) {
        const args = { channel, thread_ts, user, ...contentOf(post), ...speakerOf(post) };
        return { id: (await api.chat.postEphemeral(args)).message_ts ?? post.key };
      }
    } catch (error) {
      if (!refusedWith(error, ...OUTSIDE)) throw error;
    }
    const address = { ...post.address, channel: await directory.openDm(user), thread: undefined };
    return send({ ...open, address });
  }

  /** Answers a command or click at its response URL, and tells whether that worked. */
  async function respond(post: Post, url: string) {
    if (post.file || !client.owns(url)) return false;
    const headers = { "content-type": "application/json" };
    const body = JSON.stringify({
      ...blocksOf(post),
      thread_ts: post.address.thread,
      response_type: "ephemeral",
      replace_original: false,
    });
    try {
      await client.post("response_url", url, { headers, body });
      return true;
    } catch (error) {
      if (failedAs(error, "wait")) throw error;
      // A response URL also refuses with a 500, and a private answer is better twice than never.
      return false;
    }
  }

  /** Nothing shows before the last of the three steps, so only that one can be uncertain. */
  async function upload(address: Address, { name, mime, bytes }: NonNullable<Post["file"]>) {
    const slot = await api.files.getUploadURLExternal({ filename: name, length: bytes.length });
    const id = given(slot.file_id, "files.getUploadURLExternal");
    const url = given(slot.upload_url, "files.getUploadURLExternal");
    await client.post("upload", url, { body: bytes, headers: { "content-type": mime } }, UPLOAD_MS);
    const { channel: channel_id, thread: thread_ts } = address;
    await api.files.completeUploadExternal({
      files: [{ id, title: name }],
      ...(thread_ts ? { channel_id, thread_ts } : { channel_id }),
    });
    return { id };
  }

  async function remove({ channel }: Address, ts: string) {
    await api.chat.delete({ channel, ts }).catch((error) => {
      if (!refusedWith(error, "message_not_found")) throw error;
    });
  }

  /** Slack's sign of work is a thread's status, so a DM's main line has none. */
  async function typing({ channel: channel_id, thread: thread_ts }: Address, on: boolean) {
    if (!thread_ts) return;
    const thread = { channel_id, thread_ts };
    if (isAgent) {
      try {
        await api.agents.sessions.setStatus({ ...thread, status: on ? "processing" : "active" });
        return;
      } catch (error) {
        if (!failedAs(error, "permanent")) throw error;
        if (refusedWith(error, ...UNAVAILABLE)) isAgent = false;
      }
    }
    await api.assistant.threads.setStatus({ ...thread, status: on ? "is thinking…" : "" });
  }

  return { send, remove, typing };
}

/** Any post can be the root of a thread, so opening one takes no call. */
export function receiptFor(id: string, { address, opensThread }: Post): Receipt {
  return opensThread ? { id, thread: address.thread ?? id } : { id };
}

/** A post's content. Blocks are needed only for buttons and mentions. */
export function contentOf(post: Post) {
  const plain = !post.buttons?.length && !post.mentions?.length;
  return plain ? { markdown_text: render(post.body) } : blocksOf(post);
}

/** `text` is what a notification shows. Escaping can make it five times as long, up to 4,000. */
function blocksOf({ body, buttons = [], mentions = [] }: Post) {
  const pings = mentions.map((id) => (id.startsWith("S") ? `<!subteam^${id}>` : `<@${id}>`));
  const blocks: KnownBlock[] = [];
  if (pings.length > 0) {
    blocks.push({ type: "section", text: { type: "mrkdwn", text: pings.join(" ") } });
  }
  if (body.length > 0) blocks.push({ type: "markdown", text: render(body) });
  if (buttons.length > 0) blocks.push({ type: "actions", elements: buttons.map(buttonOf) });
  return { blocks, text: [...pings, escapeMrkdwn(shorten(plainText(body), 600))].join(" ") };
}

function buttonOf({ label, value, style }: Button, index: number) {
  const text = { type: "plain_text", text: shorten(label, 75) } as const;
  return { type: "button", action_id: `button_${index}`, text, value, style } as const;
}

export function speakerOf({ speaker }: Post) {
  const { name: username, icon } = speaker ?? {};
  return icon?.startsWith(":") ? { username, icon_emoji: icon } : { username, icon_url: icon };
}

/** Lets `find` know the post again. Slack drops an `event_type` that holds a period. */
export function metadataOf({ key }: Post) {
  return { event_type: "partyline_post", event_payload: { key } };
}

export function shorten(text: string, limit: number): string {
  return text.length <= limit ? text : `${clip(text, limit - 1)}…`;
}
