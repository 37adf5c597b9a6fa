import type { CallbackQuery, Chat, Message, MessageEntity, Update, User } from "grammy/types";
import type { Address, Author, Inbound, InboundMessage } from "../../src/protocol/index.ts";
import { attachmentsOf, describe, nameOf, toMarkdown } from "./content.ts";

/** Telegram remembers the last list that it was given, so this one goes with every request. */
export const ALLOWED_UPDATES = [
  "message",
  "edited_message",
  "callback_query",
  "stopped_message_generation",
] as const;

/** Kinds that were queued before that list took effect. */
const IRRELEVANT_UPDATE = /channel_post|business|chat_|poll|reaction|inline|_query$|paid_media/;
/** The fields that mark a service message: joins, pins, topics, calls, gifts and so on. */
const SERVICE_FIELD =
  /^(new|left|delete)_chat_|^pinned|forum_topic|^video_chat|^chat_|^gift|^giveaway|^boost|_(created|changed|allowed|triggered)$/;
const COMMAND = /^\/(\w+)(?:@(\w+))?(?=\s|$)/;

/** The bot, as decoding needs to know it. `username` is in lower case. */
export interface Bot {
  id: number;
  username: string;
  commands: ReadonlySet<string>;
}

/** Gives nothing for an update of no interest. It never throws, as that would block the queue. */
export function decode(update: Update, bot: Bot): Inbound | undefined {
  // An update's own id names the acts that have none. It is the same on every delivery.
  const id = `update:${update?.update_id}`;
  try {
    const { message, edited_message, callback_query, stopped_message_generation: stop } = update;
    if (message) return decodeMessage(message, bot, id);
    if (edited_message) return decodeEdit(edited_message, bot);
    if (callback_query) return decodeClick(callback_query, bot, id);
    if (stop) {
      const address = addressOf(stop.chat, stop.message_thread_id, bot);
      const author = personOf({ ...stop.chat, is_bot: false });
      return { type: "command", id, address, author, name: "stop", args: "" };
    }
    const kind = Object.keys(update).find((key) => key !== "update_id") ?? "empty";
    if (IRRELEVANT_UPDATE.test(kind)) return undefined;
    return { type: "skipped", id, reason: `unknown Telegram update: ${kind.slice(0, 64)}` };
  } catch {
    return { type: "skipped", id, reason: "malformed Telegram update" };
  }
}

function decodeMessage(message: Message, bot: Bot, updateId: string): Inbound | undefined {
  const address = addressOf(message.chat, topicOf(message), bot);
  // An upgrade is announced in both chats, and either notice may come first.
  const { migrate_from_chat_id: from, migrate_to_chat_id: to } = message;
  if (to) return { type: "moved", address, channel: idOf(to) };
  if (from) {
    const { channel } = address;
    return { type: "moved", address: { ...address, channel: idOf(from) }, channel };
  }
  if (message.from?.id === bot.id) return undefined;

  const ephemeral = message.ephemeral_message_id;
  const id = ephemeral ? updateId : idOf(message.message_id);
  const author = authorOf(message);
  const standing = message.sender_chat ? ("anonymous" as const) : undefined;
  const channelName = message.chat.title?.toString();
  const act = { id, address, author, standing, channelName };

  const command = commandOf(message);
  if (command && bot.commands.has(command.name) && (command.bot ?? bot.username) === bot.username) {
    const handle = ephemeral ? `command:${ephemeral}` : undefined;
    return { type: "command", ...act, name: command.name, args: command.args, handle };
  }
  if (ephemeral) {
    const reason = "only the bot could see this message, so the group's conversation must not";
    return { type: "skipped", id, reason };
  }

  const text = textOf(message, bot);
  const attachments = attachmentsOf(message);
  if (text === undefined && !attachments) {
    if (Object.keys(message).some((field) => SERVICE_FIELD.test(field))) return undefined;
    return { type: "skipped", id: updateId, reason: "unknown kind of Telegram message" };
  }
  return {
    type: "message",
    ...act,
    text: text ?? "",
    to: address.dm ? "bot" : addresseeOf(message, bot),
    attachments,
    quoted: quotedBy(message, bot),
    forwardedFrom: originOf(message),
    album: message.media_group_id?.toString(),
  };
}

function decodeEdit(message: Message, bot: Bot): Inbound | undefined {
  // A live location is edited each time that it moves.
  const written = message.text ?? message.caption;
  if (written === undefined || !message.edit_date || message.from?.id === bot.id) return undefined;
  const address = addressOf(message.chat, topicOf(message), bot);
  return { type: "edit", address, id: idOf(message.message_id), text: textOf(message, bot) ?? "" };
}

function decodeClick(query: CallbackQuery, bot: Bot, id: string): Inbound {
  const { message, data } = query;
  if (!message || typeof data !== "string") {
    return { type: "skipped", id, reason: "a Telegram button that is not one of ours" };
  }
  const handle = `click:${query.id}`;
  const address = addressOf(message.chat, topicOf(message), bot);
  return { type: "click", id: handle, address, author: personOf(query.from), value: data, handle };
}

function commandOf({ text, entities, forward_origin }: Message) {
  if (!text?.startsWith("/") || forward_origin) return undefined;
  const first = entities?.[0];
  if (first?.offset === 0 && (first.type === "code" || first.type === "pre")) return undefined;
  const [whole, name, bot] = COMMAND.exec(text) ?? [];
  if (!whole || !name) return undefined;
  const args = text.slice(whole.length).trim();
  return { name: name.toLowerCase(), bot: bot?.toLowerCase(), args };
}

function addresseeOf(message: Message, bot: Bot): InboundMessage["to"] {
  // Whoever a forwarded message names, the person who forwarded it did not.
  if (message.forward_origin) return "nobody";
  const commanded = commandOf(message)?.bot;
  if (commanded) return commanded === bot.username ? "bot" : "other";
  const mentions = mentionsIn(message);
  const replied = repliedTo(message);
  if (replied?.from?.id === bot.id) return "bot";
  if (mentions.some((mention) => namesBot(message, mention, bot))) return "bot";
  return replied || mentions.length > 0 ? "other" : "nobody";
}

function mentionsIn({ entities, caption_entities }: Message) {
  const all = entities ?? caption_entities ?? [];
  return all.filter(({ type }) => type === "mention" || type === "text_mention");
}

function namesBot({ text, caption }: Message, mention: MessageEntity, bot: Bot) {
  if (mention.type === "text_mention") return mention.user.id === bot.id;
  const name = (text ?? caption)?.slice(mention.offset + 1, mention.offset + mention.length);
  return name?.toLowerCase() === bot.username;
}

function textOf(message: Message, bot: Bot): string | undefined {
  const written = message.text ?? message.caption;
  const description = describe(message);
  if (written === undefined) return description;
  const [first] = mentionsIn(message);
  const skip = first?.offset === 0 && namesBot(message, first, bot) ? first.length : 0;
  const markdown = toMarkdown(written, message.entities ?? message.caption_entities, skip);
  const text = skip ? markdown.replace(/^[,:]?\s*/, "") : markdown;
  return description ? `${description}\n${text}` : text;
}

/** In a topic, a message that replies to nothing replies to the notice that opened the topic. */
function repliedTo(message: Message) {
  const replied = message.reply_to_message;
  if (!replied || replied.forum_topic_created) return undefined;
  return replied.message_id === topicOf(message) ? undefined : replied;
}

function quotedBy(message: Message, bot: Bot): InboundMessage["quoted"] {
  const replied = repliedTo(message);
  if (!replied) return undefined;
  const { quote } = message;
  const file = attachmentsOf(replied)?.[0];
  const words = quote ? toMarkdown(quote.text, quote.entities) : textOf(replied, bot);
  const text = [file && `[File: ${file.name}]`, words].filter(Boolean).join("\n");
  return { id: idOf(replied.message_id), author: originOf(replied) ?? authorOf(replied), text };
}

/** Plain reply chains have a thread id too, and posting to one of those fails. */
function topicOf(message: Pick<Message, "is_topic_message" | "message_thread_id">) {
  return message.is_topic_message ? message.message_thread_id : undefined;
}

function addressOf(chat: Chat, topic: number | undefined, bot: Bot): Address {
  const account = String(bot.id);
  const dm = chat.type === "private";
  const address: Address = { platform: "telegram", account, channel: idOf(chat.id), dm };
  if (topic) address.thread = idOf(topic);
  return address;
}

/** For an anonymous admin or a channel, `from` is a stand-in that all of them share. */
function authorOf({ from, sender_chat: chat }: Message): Author {
  if (chat) return { platform: "telegram", id: idOf(chat.id), name: nameOf(chat) };
  if (!from) throw new TypeError("A message has no sender");
  return personOf(from);
}

/** Who wrote a forwarded message, unless they hide their account. */
function originOf({ forward_origin: origin }: Message): Author | undefined {
  return origin?.type === "user" ? personOf(origin.sender_user) : undefined;
}

function personOf(user: User): Author {
  const author: Author = { platform: "telegram", id: idOf(user.id), name: nameOf(user) };
  if (user.is_bot) author.bot = true;
  return author;
}

function idOf(id: number): string {
  if (!Number.isSafeInteger(id)) throw new TypeError("An id is not a whole number");
  return String(id);
}
