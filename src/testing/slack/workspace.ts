import type { Button, GenericMessageEvent, MessageMetadata } from "@slack/types";
import type { UsersInfoResponse } from "@slack/web-api";
import type { Place, Seen } from "../emulator.ts";
import { createScreen } from "../screen.ts";
import { type Markup, pingsIn, read } from "./reading.ts";

export const TEAM = "T0PARTY";
export const BOT = { user: "U0PARTYBOT", bot_id: "B0PARTYBOT", app_id: "A0PARTYBOT" };

/** A message as events and history show it. */
export type Message = Pick<
  GenericMessageEvent,
  "type" | "ts" | "user" | "text" | "team" | "thread_ts" | "parent_user_id" | "bot_id" | "edited"
> & {
  subtype?: "file_share";
  metadata?: MessageMetadata;
  streaming_state?: "in_progress" | "completed";
  files?: { id: string; name: string; mimetype: string; size: number; url_private: string }[];
};

export interface Channel {
  id: string;
  name?: string;
  /** The person at the other end of a DM. */
  user?: string;
  /** Each thread's replies under its `ts`, and the main line under "". */
  lines: Map<string, Map<string, Message>>;
  messages: Map<string, Message>;
}

export interface Content {
  pieces: Markup[];
  buttons: Button[];
  /** The `text` beside blocks, which shows in notifications. */
  fallback?: string;
}

/** A message of the bot's. */
export interface BotPost {
  seen: Seen;
  message: Message;
  history: Content[];
  tasks: Map<string, { title: string; status: string }>;
  /** Why its stream is closed, in Slack's words. */
  closedBy?: string;
}

export interface StoredFile {
  name: string;
  mime: string;
  bytes?: Buffer;
  delayMs?: number;
}

export type Extras = Partial<Pick<Seen, "speaker" | "privateTo" | "files" | "streaming">>;
export type Workspace = ReturnType<typeof createWorkspace>;

/** What Slack remembers. Every change to a message is announced as an event. */
export function createWorkspace(announce: (channel: string, event: object) => void) {
  const users = new Map<string, NonNullable<UsersInfoResponse["user"]>>();
  const channels = new Map<string, Channel>();
  const files = new Map<string, StoredFile>();
  const posts = new Map<string, BotPost>();
  const screen = createScreen();
  let serial = 0;
  let micros = 0;

  const newId = (prefix: string) => prefix + String(++serial).padStart(9, "0");

  function newTs() {
    micros = Math.max(micros + 1, Date.now() * 1000);
    return String(micros).replace(/\d{6}$/, ".$&");
  }

  function open(id: string, traits: Pick<Channel, "name" | "user">): Channel {
    const channel = channels.get(id) ?? { id, ...traits, lines: new Map(), messages: new Map() };
    channels.set(id, channel);
    return channel;
  }

  function emit(channel: Channel, event: object) {
    const channel_type = channel.user ? "im" : "channel";
    announce(channel.id, { event_ts: newTs(), ...event, channel: channel.id, channel_type });
  }

  function add(channel: Channel, message: Message) {
    const thread = message.thread_ts ?? "";
    message.parent_user_id = channel.messages.get(thread)?.user;
    channel.messages.set(message.ts, message);
    channel.lines.set(thread, (channel.lines.get(thread) ?? new Map()).set(message.ts, message));
  }

  function change(channel: Channel, message: Message, changes: Partial<Message>) {
    const previous_message = { ...message };
    Object.assign(message, changes);
    const event = { type: "message", subtype: "message_changed", hidden: true, ts: newTs() };
    emit(channel, { ...event, message, previous_message });
  }

  function remove(channel: Channel, message: Message) {
    channel.messages.delete(message.ts);
    channel.lines.get(message.thread_ts ?? "")?.delete(message.ts);
    const seen = posts.get(message.ts)?.seen;
    if (seen) screen.hide(seen);
    posts.delete(message.ts);
    const event = { type: "message", subtype: "message_deleted", hidden: true, ts: newTs() };
    emit(channel, { ...event, deleted_ts: message.ts, previous_message: message });
  }

  function publish(channel: Channel, fields: Partial<Message>, content: Content, extras: Extras) {
    const text = sourceOf(content);
    const message: Message = { type: "message", ts: newTs(), team: TEAM, text, ...BOT, ...fields };
    const place = { channel: channel.id, ...(message.thread_ts && { thread: message.thread_ts }) };
    const history = [content];
    const seen = Object.assign(view(message.ts, place, history), extras);
    const post: BotPost = { seen, message, history, tasks: new Map() };
    posts.set(message.ts, post);
    if (!extras.privateTo) {
      add(channel, message);
      emit(channel, message);
    }
    screen.show(seen);
    return post;
  }

  function revise(channel: Channel, post: BotPost, content: Content, streaming: boolean) {
    post.history.push(content);
    post.seen.streaming = streaming;
    if (post.message.streaming_state && !streaming) post.message.streaming_state = "completed";
    change(channel, post.message, { text: sourceOf(content) });
    screen.show(post.seen);
  }

  return {
    users,
    channels,
    files,
    posts,
    screen,
    newId,
    newTs,
    open,
    dm: (user: string) => open(`D${user.slice(1)}`, { user }),
    add,
    change,
    remove,
    publish,
    revise,
  };
}

export function sourceOf(content: Content | undefined): string {
  return content?.pieces.map((piece) => piece.source).join("\n") ?? "";
}

/** Markup is read only when a test looks, which keeps it out of benchmarks. */
function view(id: string, place: Place, history: Content[]): Seen {
  const readings: string[] = [];
  const reading = (index: number) => {
    readings[index] ??= read(history[index]?.pieces ?? []);
    return readings[index];
  };
  return {
    id,
    place,
    streaming: false,
    files: [],
    get text() {
      return reading(history.length - 1);
    },
    get raw() {
      return sourceOf(history.at(-1));
    },
    get versions() {
      const texts = history.map((_, index) => reading(index));
      return texts.filter((text, index) => text !== texts[index - 1]);
    },
    get pinged() {
      const sources = history.map((content) => `${sourceOf(content)} ${content.fallback ?? ""}`);
      return [...new Set(sources.flatMap(pingsIn))];
    },
    get buttons() {
      return history.at(-1)?.buttons.map((button) => button.text.text) ?? [];
    },
  };
}
