import {
  type APIAttachment,
  type APIMessage,
  type APIUser,
  ChannelType,
  MessageType,
} from "discord-api-types/v10";
import type { Place } from "../emulator.ts";

const EPOCH = 1_420_070_400_000;
const NO_FLAGS: { flags: number } = { flags: 0 };

/** A channel, thread or DM. */
export interface Room {
  id: string;
  type: ChannelType;
  name?: string;
  parent?: string;
  recipient?: APIUser;
  /** Every id that it has held, oldest first. */
  history: string[];
}

/** A command or click, from the moment that it is raised. */
export interface Interaction {
  id: string;
  user: string;
  room: Room;
  at: number;
  acknowledged: boolean;
  /** Set while "thinking…" shows, to the flags that the first answer will have. */
  thinking?: { flags: number };
  original?: string;
}

export type World = ReturnType<typeof createWorld>;

/** One server, its people and everything that they have said. */
export function createWorld(dispatch: (type: string, data: unknown) => void) {
  let last = 0n;
  function snowflake() {
    const now = BigInt(Date.now() - EPOCH) << 22n;
    last = now > last ? now : last + 1n;
    return String(last);
  }

  const users = new Map<string, APIUser>();
  function addUser(name: string, bot?: boolean) {
    const user = {
      id: snowflake(),
      username: name,
      global_name: null,
      discriminator: "0",
      avatar: null,
      ...NO_FLAGS,
      public_flags: NO_FLAGS.flags,
      primary_guild: null,
      ...(bot && { bot }),
    };
    users.set(user.id, user);
    return user;
  }

  const bot: APIUser = addUser("Partyline", true);
  const guild = snowflake();
  const botRole = { id: snowflake(), name: "Partyline", managed: true, tags: { bot_id: bot.id } };
  const roles = [{ id: guild, name: "@everyone", managed: false }, botRole];
  const rooms = new Map<string, Room>();
  const dms = new Map<string, Room>();
  const messages = new Map<string, APIMessage>();

  function addRoom(traits: Omit<Room, "id" | "history">, id = snowflake()) {
    const room: Room = { ...traits, id, history: [] };
    rooms.set(id, room);
    if (!room.recipient) dispatch(room.parent ? "THREAD_CREATE" : "CHANNEL_CREATE", describe(room));
    return room;
  }

  function dmWith(recipient: APIUser) {
    const room = dms.get(recipient.id) ?? addRoom({ type: ChannelType.DM, recipient });
    dms.set(recipient.id, room);
    return room;
  }

  /** The `guild_id` of events in this room, which a DM's lack. */
  const within = (room: Room) => (room.recipient ? {} : { guild_id: guild });

  function describe(room: Room) {
    const { id, type, name, parent, recipient, history } = room;
    const common = { id, type, flags: 0, last_message_id: history.at(-1) ?? null };
    if (recipient) return { ...common, recipients: [recipient] };
    if (!parent) return { ...common, guild_id: guild, name, position: 0, parent_id: null };
    return {
      ...common,
      guild_id: guild,
      name,
      parent_id: parent,
      owner_id: bot.id,
      member_count: 1,
      message_count: history.length,
      total_message_sent: history.length,
      thread_metadata: {
        archived: false,
        archive_timestamp: new Date().toISOString(),
        auto_archive_duration: 1440,
        locked: false,
      },
    };
  }

  function compose(room: Room, author: APIUser, content: string, replyTo?: string): APIMessage {
    const quoted = replyTo === undefined ? undefined : messages.get(replyTo);
    return {
      id: snowflake(),
      channel_id: room.id,
      type: replyTo ? MessageType.Reply : MessageType.Default,
      author,
      content,
      timestamp: new Date().toISOString(),
      edited_timestamp: null,
      tts: false,
      pinned: false,
      ...NO_FLAGS,
      mention_everyone: false,
      ...mentionsIn(content),
      attachments: [],
      embeds: [],
      components: [],
      ...(room.parent && { position: room.history.length }),
      ...(replyTo && {
        message_reference: { channel_id: room.id, message_id: replyTo },
        referenced_message: quoted ? { ...quoted, referenced_message: undefined } : null,
      }),
    };
  }

  function mentionsIn(content: string) {
    const ids = (pattern: RegExp) => [...content.matchAll(pattern)].map((match) => match[1] ?? "");
    return {
      mentions: ids(/<@!?(\d+)>/g).flatMap((id) => users.get(id) ?? []),
      mention_roles: ids(/<@&(\d+)>/g),
    };
  }

  function announce(type: string, room: Room, message: APIMessage, nonce?: string | number) {
    dispatch(type, { ...message, ...within(room), channel_type: room.type, nonce });
  }

  function publish(room: Room, message: APIMessage, nonce?: string | number) {
    messages.set(message.id, message);
    room.history.push(message.id);
    announce("MESSAGE_CREATE", room, message, nonce);
  }

  function revise(room: Room, message: APIMessage, content: string) {
    const edited_timestamp = new Date().toISOString();
    Object.assign(message, { content, edited_timestamp }, mentionsIn(content));
    if (messages.has(message.id)) announce("MESSAGE_UPDATE", room, message);
  }

  function retract(room: Room, id: string) {
    if (!messages.delete(id)) return;
    dispatch("MESSAGE_DELETE", { id, channel_id: room.id, ...within(room) });
  }

  const files = new Map<string, { bytes: Buffer; mime: string; delayMs?: number }>();
  function attach(host: string, file: { name: string; mime: string; bytes: Buffer }) {
    const id = snowflake();
    files.set(id, file);
    const url = `${host}/attachments/${id}/${encodeURIComponent(file.name)}`;
    const { name: filename, mime: content_type, bytes } = file;
    const attachment = { id, filename, content_type, size: bytes.length, url, proxy_url: url };
    return attachment satisfies APIAttachment;
  }

  const commands: { name: string; options?: { name: string }[] }[] = [];
  return {
    token: `${Buffer.from(bot.id).toString("base64url")}.emulated.discord-bot-token`,
    /** By token. */
    interactions: new Map<string, Interaction>(),
    bot,
    botRole,
    guild,
    roles,
    users,
    rooms,
    messages,
    files,
    commands,
    snowflake,
    addUser,
    addRoom,
    dmWith,
    within,
    describe,
    compose,
    announce,
    publish,
    revise,
    retract,
    attach,
  };
}

export function placeOf({ id, parent }: Room): Place {
  return parent ? { channel: parent, thread: id } : { channel: id };
}
