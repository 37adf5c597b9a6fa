import { createHash } from "node:crypto";
import type { InlineKeyboardMarkup, MessageEntity } from "grammy/types";
import { InputFile, type RawApi } from "grammy/web";
import { LRUCache } from "lru-cache";
import { plainText } from "../../src/markdown/index.ts";
import {
  type Adapter,
  clip,
  failedAs,
  PlatformError,
  type Post,
  type Receipt,
  reasonOf,
} from "../../src/protocol/index.ts";
import type { Parts } from "./index.ts";
import { MENTION_ROOM, render } from "./render.ts";

const MAX_MENTIONS = 30;
const ALERT_LENGTH = 200;
const PHOTO_BYTES = 10_000_000;
// For a preview Telegram fetches the link, which would let a model's link carry data out unclicked.
const link_preview_options = { is_disabled: true };

type Sending = Required<Pick<Adapter, "send" | "edit" | "remove" | "stream" | "typing">>;
type Extras = Pick<
  Parameters<RawApi["sendMessage"]>[0],
  "ephemeral_message_parameters" | "reply_parameters" | "message_thread_id"
>;

/** The sending half of the adapter. */
export function createSender({ client: { api } }: Parts): Sending {
  // By `Post.key`, so that another try at a post does not open another topic.
  const topics = new LRUCache<string, number>({ max: 1000 });

  async function send(post: Post): Promise<Receipt> {
    const { privateTo, opensThread, address } = post;
    const [act, actId = ""] = privateTo?.handle?.split(":") ?? [];
    if (privateTo && act === "click") return answerClick(post, privateTo.user, actId);
    // A negative id is an anonymous admin's or a channel's, and names nobody to whisper to.
    if (privateTo && !address.dm && Number(privateTo.user) > 0) {
      const to = { receiver_user_id: Number(privateTo.user) };
      const reply = act === "command" ? { ephemeral_message_id: Number(actId) } : undefined;
      // Any bot may answer an ephemeral command for 15 seconds, and an admin bot anyone at any time.
      for (const reply_parameters of reply ? [reply, undefined] : [undefined]) {
        const extras = { ephemeral_message_parameters: to, reply_parameters };
        const receipt = await deliver(post, extras).catch(unlessUnavailable);
        if (receipt) return receipt;
      }
    }
    const topic = opensThread && !address.thread && (await openTopic(post, opensThread));
    if (!topic) return deliver(post, { reply_parameters: replyOf(post) });
    return { ...(await deliver(post, { message_thread_id: topic })), thread: String(topic) };
  }

  async function deliver(post: Post, extras: Extras): Promise<Receipt> {
    const common = { ...placeOf(post), reply_markup: keyboardOf(post), ...extras };
    const { message_id, ephemeral_message_id } = await (post.file
      ? upload(post.file, common)
      : api.sendMessage({ ...common, ...(await contentOf(api, post)), link_preview_options }));
    if (!ephemeral_message_id) return { id: String(message_id) };
    return { id: `ephemeral:${post.privateTo?.user}:${ephemeral_message_id}` };
  }

  async function upload(file: NonNullable<Post["file"]>, common: Extras & { chat_id: number }) {
    // grammy writes the name into a header unquoted.
    const input = () => new InputFile(file.bytes, file.name.replace(/[\r\n";\\]/g, "_"));
    const isPhoto = /^image\/(jpeg|png)$/.test(file.mime) && file.bytes.length <= PHOTO_BYTES;
    // A picture of extreme size or shape is refused as a photo, and can still go as a file.
    const sent =
      isPhoto && (await api.sendPhoto({ ...common, photo: input() }).catch(unlessUnavailable));
    return sent || api.sendDocument({ ...common, document: input() });
  }

  /** The answer is a pop-up. If it is too long or too late for one, it is a private message. */
  async function answerClick(post: Post, user: string, callback_query_id: string) {
    const words = plainText(post.body).trim();
    const text = words && words.length <= ALERT_LENGTH ? words : undefined;
    const answered = await api
      .answerCallbackQuery({ callback_query_id, text, show_alert: text !== undefined })
      .catch(unlessUnavailable);
    if (!words || (answered && text)) return { id: `click:${callback_query_id}` };
    if (post.address.dm) return deliver(post, {});
    const to = { receiver_user_id: Number(user), ...(answered && { callback_query_id }) };
    return deliver(post, { ephemeral_message_parameters: to });
  }

  async function openTopic({ key, address }: Post, title: string) {
    if (topics.has(key)) return topics.get(key);
    const request = { chat_id: Number(address.channel), name: clip(title, 128) };
    const topic = await api.createForumTopic(request).catch((error) => {
      if (failedAs(error, "wait")) throw error;
    });
    if (topic) topics.set(key, topic.message_thread_id);
    return topic?.message_thread_id;
  }

  async function edit(id: string, post: Post) {
    const target = targetOf(post.address.channel, id);
    const change = {
      ...(await contentOf(api, post)),
      reply_markup: keyboardOf(post),
      link_preview_options,
    };
    try {
      if (target.message_id !== undefined) await api.editMessageText({ ...target, ...change });
      else await api.editEphemeralMessageText({ ...target, ...change });
    } catch (error) {
      if (!reasonOf(error).includes("message is not modified")) throw error;
    }
  }

  return {
    send,
    edit,
    async remove(address, id) {
      const target = targetOf(address.channel, id);
      if (target.message_id !== undefined) await api.deleteMessage(target);
      else await api.deleteEphemeralMessage(target);
    },
    async stream(post) {
      const draft_id = createHash("sha256").update(post.key).digest().readUInt32BE() >>> 1 || 1;
      const draft = { ...placeOf(post), ...render(post.body), draft_id, can_stop: true };
      await api.sendMessageDraft(draft);
      return undefined;
    },
    async typing(address, on) {
      // The sign cannot be cleared. It ends with the next message.
      if (on) await api.sendChatAction({ ...placeOf({ address }), action: "typing" });
    },
  };
}

/** Swallows a refusal of this way of sending, so that the next way can be tried. */
function unlessUnavailable(error: unknown): undefined {
  const failure = error instanceof PlatformError ? error.failure : undefined;
  if (failure?.kind !== "permanent" || failure.because === "format") throw error;
}

function placeOf({ address: { channel, thread } }: Pick<Post, "address">) {
  return { chat_id: Number(channel), message_thread_id: thread ? Number(thread) : undefined };
}

/** The message that a `Receipt.id` names. */
function targetOf(channel: string, id: string) {
  const chat_id = Number(channel);
  const [kind, user, number] = id.split(":");
  if (kind !== "ephemeral") return { chat_id, message_id: Number(id) };
  return { chat_id, receiver_user_id: Number(user), ephemeral_message_id: Number(number) };
}

/** Clicks and ephemeral commands have ids that are no message's, and cannot be replied to. */
function replyOf({ replyTo }: Post) {
  const message_id = Number(replyTo);
  return message_id ? { message_id, allow_sending_without_reply: true } : undefined;
}

function keyboardOf({ buttons }: Post): InlineKeyboardMarkup | undefined {
  if (!buttons?.length) return undefined;
  const keys = buttons.map(({ label, value, style }) => ({
    text: label,
    callback_data: value,
    style,
  }));
  return { inline_keyboard: keys.length <= 3 ? [keys] : keys.map((key) => [key]) };
}

/** The rendered body, under a line that links to each person who is to be notified. */
async function contentOf(api: RawApi, post: Post) {
  const content = render(post.body);
  const people = post.mentions?.filter((id) => Number(id) > 0).slice(0, MAX_MENTIONS);
  if (!people?.length) return content;
  const names = await Promise.all(people.map((id) => nameIn(api, post, id)));
  const share = Math.floor(MENTION_ROOM / people.length) - 1;
  const entities: MessageEntity[] = [];
  let line = "";
  for (const [index, id] of people.entries()) {
    const name = clip(names[index] ?? `user ${id}`, share);
    const url = `tg://user?id=${id}`;
    entities.push({ type: "text_link", offset: line.length, length: name.length, url });
    line += `${name} `;
  }
  for (const entity of content.entities) {
    entities.push({ ...entity, offset: entity.offset + line.length });
  }
  return { text: `${line.slice(0, -1)}\n${content.text}`, entities };
}

/** The link notifies whatever it is labelled, so a failed look-up costs only the name. */
async function nameIn(api: RawApi, { address, requester }: Post, id: string) {
  if (id === requester?.id) return requester.name;
  const request = { chat_id: Number(address.channel), user_id: Number(id) };
  const member = await api.getChatMember(request).catch(() => undefined);
  return member?.user?.first_name;
}
