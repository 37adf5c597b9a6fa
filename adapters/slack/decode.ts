import type { Address, Inbound, InboundMessage, Remark } from "../../src/protocol/index.ts";
import type { Directory, Profile, Self } from "./directory.ts";
import { mentionsIn, toMarkdown } from "./mrkdwn.ts";
import type { Message, MessageEvent, Payload } from "./payloads.ts";

/** The subtypes in which someone says something. The rest are joins, topic changes and the like. */
const SPEECH = [undefined, "file_share", "thread_broadcast", "me_message", "bot_message"];
/** Further mentions in one message keep their ids. */
const MAX_NAMES = 20;

/** Slack gives the ids of DMs, and of nothing else, a D. Only message events say more. */
export function addressOf(self: Self, channel: string, thread?: string, type?: string): Address {
  const dm = type ? type === "im" : channel.startsWith("D");
  return { platform: "slack", account: self.user, channel, ...(thread && { thread }), dm };
}

export function channelOf(payload: Payload): string {
  if (payload.type === "slash_command") return payload.channel_id;
  return payload.type === "block_actions" ? payload.channel.id : payload.channel;
}

export const isSpeech = (message: Message) => SPEECH.includes(message.subtype);

export function isOwn({ user, bot_id }: Pick<Message, "user" | "bot_id">, self: Self): boolean {
  return user === self.user || (bot_id !== undefined && bot_id === self.bot);
}

/** What a payload means to the hub, if anything. */
export async function decode(payload: Payload, directory: Directory): Promise<Inbound | undefined> {
  const self = await directory.self();
  const act = async (id: string, user: string, thread?: string) => ({
    id,
    address: addressOf(self, channelOf(payload), thread),
    ...(await directory.profile(user)),
  });
  switch (payload.type) {
    case "message":
    case "app_mention":
      return decodeEvent(payload, self, directory);
    case "agent_session_stopped": {
      const stop = await act(`stop:${payload.event_ts}`, payload.user, payload.thread_ts);
      return { type: "command", ...stop, name: "stop", args: "" };
    }
    case "slash_command": {
      const words = await markdownOf(payload.text, directory);
      const main = payload.command === "/partyline";
      const line = main ? words.trim() || "help" : `${payload.command} ${words}`;
      const [, name = "", args = ""] = /^\/?(\S*)(.*)$/s.exec(line) ?? [];
      const command = { name: name.toLowerCase(), args: args.trim(), handle: payload.response_url };
      return { type: "command", ...(await act(payload.trigger_id, payload.user_id)), ...command };
    }
    case "block_actions": {
      const { user, message, container, actions } = payload;
      const thread = container?.thread_ts ?? message?.thread_ts;
      const id = payload.trigger_id ?? `${user.id}:${actions[0].action_ts}`;
      // A post that has replies names itself as its thread, though it stands on the main line.
      const click = await act(id, user.id, thread === message?.ts ? undefined : thread);
      return { type: "click", ...click, value: actions[0].value, handle: payload.response_url };
    }
  }
}

async function decodeEvent(
  event: MessageEvent,
  self: Self,
  directory: Directory,
): Promise<Inbound | undefined> {
  const { message = event, previous_message: previous, channel, channel_type } = event;
  const address = addressOf(self, channel, message.thread_ts ?? previous?.thread_ts, channel_type);
  // A deleted message that has replies stays behind as a tombstone.
  const deleted = message.subtype === "tombstone" ? message.ts : event.deleted_ts;
  if (deleted) return { type: "delete", address, id: deleted };
  if (isOwn(message, self) || (previous && isOwn(previous, self))) return undefined;
  if (event.subtype === "message_changed") {
    // Link previews and reply counts also change a message, but not its text.
    if (previous ? previous.text === message.text : !message.edited) return undefined;
    const text = await markdownOf(withoutAddress(message.text, self), directory);
    return { type: "edit", address, id: message.ts, text };
  }
  if (!isSpeech(event)) return undefined;

  const inThread = event.thread_ts !== undefined && event.thread_ts !== event.ts;
  const [profile, text, channelName] = await Promise.all([
    profileOf(event, directory),
    markdownOf(withoutAddress(wordsOf(event), self), directory),
    address.dm ? undefined : directory.channelName(channel),
  ]);
  if (!profile) return { type: "skipped", id: event.ts, reason: "A Slack message has no author" };
  const attachments = event.files.map((file) => ({
    ref: file.url_private ?? file.id,
    name: file.name,
    mime: file.mimetype,
    size: file.size,
  }));
  const quoted = await forwardedIn(event, directory);
  return {
    type: "message",
    id: event.ts,
    address: address.dm || inThread ? address : { ...address, thread: event.ts },
    ...profile,
    text,
    to: address.dm ? "bot" : addressee(event, self, inThread),
    ...(channelName && { channelName }),
    ...(attachments.length > 0 && { attachments }),
    ...(quoted && { quoted }),
    ...(inThread && { hasEarlier: true }),
  };
}

function addressee(event: MessageEvent, self: Self, inThread: boolean): InboundMessage["to"] {
  const named = mentionsIn(event.text);
  if (event.type === "app_mention" || named.includes(self.user)) return "bot";
  if (named.length > 0 || event.text.includes("<!subteam^")) return "other";
  if (!inThread) return "nobody";
  return event.parent_user_id === self.user ? "bot" : "thread";
}

/** A message from a thread's history. */
export async function remarkOf(message: Message, directory: Directory): Promise<Remark[]> {
  const profile = await profileOf(message, directory);
  const text = await markdownOf(wordsOf(message), directory);
  return profile && text ? [{ id: message.ts, author: profile.author, text }] : [];
}

async function profileOf(message: Message, directory: Directory): Promise<Profile | undefined> {
  const { user, bot_id, username } = message;
  if (user && !bot_id) return directory.profile(user);
  if (user) return { author: { ...(await directory.profile(user)).author, bot: true } };
  if (!bot_id) return undefined;
  return { author: { platform: "slack", id: bot_id, name: username ?? bot_id, bot: true } };
}

function wordsOf({ text, attachments, bot_id }: Message) {
  if (text || !bot_id) return text;
  return attachments.map((attachment) => attachment.text ?? attachment.fallback).join("\n");
}

async function forwardedIn(message: Message, directory: Directory): Promise<Remark | undefined> {
  const share = message.attachments.find((attachment) => attachment.is_share);
  if (!share?.text) return undefined;
  const { ts = "", author_id: id = "", author_name: name = id } = share;
  const text = await markdownOf(share.text, directory);
  return { id: ts, author: { platform: "slack", id, name }, text };
}

function withoutAddress(text: string, self: Self) {
  const [opening = "", id] = /^\s*<@(\w+)(?:\|[^<>]*)?>[,:]?\s*/.exec(text) ?? [];
  return id === self.user ? text.slice(opening.length) : text;
}

async function markdownOf(mrkdwn: string, directory: Directory) {
  const ids = [...new Set(mentionsIn(mrkdwn))].slice(0, MAX_NAMES);
  const profiles = await Promise.all(ids.map(directory.profile));
  return toMarkdown(mrkdwn, new Map(profiles.map(({ author }) => [author.id, author.name])));
}
