import type { BotCommand, Chat, Message, Update, User } from "grammy/types";
import type { Place, Seen } from "../emulator.ts";
import { createScreen } from "../screen.ts";

export const BOT = {
  id: 7_000_000_001,
  is_bot: true,
  first_name: "Partyline",
  username: "partyline_bot",
} as const;

export type ChatMessage = Message & Update.NonChannel;

/** A private chat or a group. Message ids count up within each. */
export interface Room {
  chat: ChatMessage["chat"];
  messages: Map<number, ChatMessage>;
  lastId: number;
  /** The id of the supergroup that it became. */
  movedTo?: number;
}

export type World = ReturnType<typeof createWorld>;

/** What exists on the emulated Telegram, shared by the Bot API and the people who use it. */
export function createWorld() {
  const rooms = new Map<string, Room>();
  let serial = 0;

  return {
    rooms,
    users: new Map<string, User>(),
    idsByUsername: new Map<string, string>(),
    files: new Map<string, { bytes: Buffer; delayMs?: number }>(),
    /** The bot's messages, by `channel/id`. An ephemeral one's id starts with `e`. */
    posts: new Map<string, { seen: Seen; message: ChatMessage }>(),
    /** The data of every button that was ever shown, by `channel/id/label`. */
    buttons: new Map<string, string>(),
    drafts: new Map<string, { id: number; texts: string[] }>(),
    /** Button presses and ephemeral commands, which the bot may answer in private for a while. */
    acts: new Map<string, { user: string; place: Place; at: number; answered?: true }>(),
    menus: new Map<string, readonly BotCommand[]>(),
    /** With privacy on, the bot is also no admin of any group. */
    settings: { privacy: false },
    screen: createScreen(),
    /** A number that was not given before. */
    fresh: () => ++serial,

    open(chat: Exclude<Chat, Chat.ChannelChat>): Room {
      const room = rooms.get(String(chat.id)) ?? { chat, messages: new Map(), lastId: 0 };
      rooms.set(String(chat.id), room);
      return room;
    },
  };
}

export function placeOf(chat: number | string, topic?: number): Place {
  return topic ? { channel: String(chat), thread: String(topic) } : { channel: String(chat) };
}

/** Adds a message to a room, or with `ephemeral_message_id`, makes one that the room never holds. */
export function write(
  room: Room,
  from: User,
  content: Partial<Message>,
  { topic, replyTo }: { topic?: number; replyTo?: number } = {},
): ChatMessage {
  const message_id = content.ephemeral_message_id ? 0 : ++room.lastId;
  const date = Math.floor(Date.now() / 1000);
  const message: ChatMessage = { message_id, from, date, ...content, chat: room.chat };
  // In a topic, a message that replies to nothing replies to the notice that opened the topic.
  const replied = room.messages.get(replyTo ?? topic ?? 0);
  if (replied) message.reply_to_message = { ...replied, reply_to_message: undefined };
  if (topic) Object.assign(message, { message_thread_id: topic, is_topic_message: true });
  else if (replied && room.chat.type === "supergroup") {
    message.message_thread_id = replied.message_thread_id ?? replied.message_id;
  }
  if (message_id) room.messages.set(message_id, message);
  return message;
}

/** A topic has the id of the notice that opens it. */
export function openTopic(room: Room, from: User, name: string) {
  const forum_topic_created = { name, icon_color: 0x6fb9f0 };
  return write(room, from, { forum_topic_created }, { topic: room.lastId + 1 });
}
