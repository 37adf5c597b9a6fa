import {
  ChannelType,
  GatewayDispatchEvents,
  InteractionType,
  MessageType,
} from "discord-api-types/v10";
import {
  type Author,
  failedAs,
  type Inbound,
  type InboundMessage,
  type Remark,
} from "../../src/protocol/index.ts";
import { addressOf, type Directory } from "./directory.ts";
import { handleOf } from "./interactions.ts";
import {
  type Channel,
  deletionSchema,
  interactionSchema,
  type Message,
  messageSchema,
  type Role,
  type User,
  type Words,
} from "./payloads.ts";

/** Who is reading, and what it takes to turn ids into names. */
export interface Reader {
  account: string;
  directory: Directory;
}

/** A gateway event. Its `id` is for the record of one that is skipped. */
export interface Event {
  id: string;
  type: string;
  data: unknown;
}

const KNOWN = new Set<string>(Object.values(GatewayDispatchEvents));

/** Code, which stays as it is, or one of Discord's `<…>` tags. */
const MARKUP = /(`{1,3})[\s\S]*?\1|<(@[!&]?|#|a?:\w+:|\/[-\w ]+:|t:)(\d+)(?::[a-zA-Z])?>/g;

/** Every event but a readable new message. Rejects only when a look-up must be tried again. */
export async function decodeEvent(event: Event, reader: Reader): Promise<Inbound[]> {
  const { account, directory } = reader;
  switch (event.type) {
    case "MESSAGE_CREATE":
      return [unreadable(event)];
    case "INTERACTION_CREATE":
      return [decodeInteraction(event, reader)];
    case "MESSAGE_UPDATE": {
      const message = messageSchema.safeParse(event.data).data;
      // A link preview is an update too, but has no time of editing.
      if (!message?.edited_timestamp) return [];
      const [said] = await decodeMessage(message, typeOf(message), reader);
      return said ? [{ type: "edit", address: said.address, id: said.id, text: said.text }] : [];
    }
    case "MESSAGE_DELETE":
    case "MESSAGE_DELETE_BULK": {
      const gone = deletionSchema.safeParse(event.data).data;
      if (!gone) return [unreadable(event)];
      const type = gone.guild_id ? undefined : ChannelType.DM;
      const address = addressOf(account, await directory.channelOf(gone.channel_id, type));
      return (gone.id ? [gone.id] : gone.ids).map((id) => ({ type: "delete", address, id }));
    }
    default:
      if (KNOWN.has(event.type)) return [];
      return [{ type: "skipped", id: event.id, reason: `Unknown Discord event ${event.type}` }];
  }
}

function unreadable({ id, type }: Event): Inbound {
  return { type: "skipped", id, reason: `Unreadable Discord event ${type}` };
}

/** The type of a channel, as far as a message from the gateway tells it. */
export function typeOf(message: Pick<Message, "guild_id" | "channel_type" | "position">): number {
  if (message.channel_type !== undefined) return message.channel_type;
  if (!message.guild_id) return ChannelType.DM;
  return message.position === undefined ? ChannelType.GuildText : ChannelType.PrivateThread;
}

/** Whether someone wrote it, unlike Discord's notes on pins, joins and the like. */
export function isSpoken({ type }: Message): boolean {
  return type === MessageType.Default || type === MessageType.Reply;
}

/** Gives nothing for the bot's own messages and for Discord's notes. */
export async function decodeMessage(
  message: Message,
  channelType: number | undefined,
  reader: Reader,
): Promise<InboundMessage[]> {
  const { account, directory } = reader;
  if (message.author.id === account || !isSpoken(message)) return [];
  const channel = await directory.channelOf(message.channel_id, channelType);
  const address = addressOf(account, channel);
  const roles = await rolesIn(message, channel, directory);
  const ownRole = roles.find((role) => role.tags?.bot_id === account)?.id;
  const own = (id: string) => id === account || id === ownRole;

  const quoted = message.referenced_message;
  const named = [...message.mentions, ...(quoted ? [quoted.author] : [])]
    .map((user) => user.id)
    .concat(message.mention_roles)
    .filter((id) => id !== message.author.id);
  let to: InboundMessage["to"] = address.thread ? "thread" : "nobody";
  if (named.length > 0) to = "other";
  if (address.dm || named.some(own)) to = "bot";

  const content = message.content.replace(/^\s*<@[!&]?(\d+)>[\s,:]*/, (lead, id) =>
    own(id) ? "" : lead,
  );
  const files = [message, ...message.message_snapshots.map((forward) => forward.message)].flatMap(
    (holder) => holder.attachments,
  );
  const said: InboundMessage = {
    type: "message",
    ...remarkOf({ ...message, content }, reader, roles),
    address,
    to,
    channelName: nameOf(channel, directory),
  };
  // Whoever holds a webhook's URL can post under any name.
  if (message.webhook_id) said.standing = "anonymous";
  if (quoted) said.quoted = remarkOf(quoted, reader, roles);
  // A forum post's first message has the id of its thread.
  if (address.thread && address.thread !== message.id) said.hasEarlier = true;
  if (files.length > 0) {
    said.attachments = files.map(({ id, url, filename, content_type, size }) => ({
      ref: [message.channel_id, message.id, id, url].join(" "),
      name: filename,
      mime: content_type?.split(";")[0],
      size,
    }));
  }
  return [said];
}

/** One of the roles may be the bot's, so a look-up that may work later is thrown. */
async function rolesIn(message: Message, channel: Channel, directory: Directory) {
  if (message.mention_roles.length === 0) return [];
  return directory.roles(message.guild_id ?? channel.guild_id).catch((error) => {
    if (failedAs(error, "permanent")) return [];
    throw error;
  });
}

/** It needs no look-up, so that it can be acknowledged in time. */
export function decodeInteraction(event: Event, { account, directory }: Reader): Inbound {
  const interaction = interactionSchema.safeParse(event.data).data;
  const user = interaction?.member?.user ?? interaction?.user;
  if (!interaction || !user) return unreadable(event);
  const { id, type, data, channel_id } = interaction;
  const channel = directory.known(channel_id) ??
    interaction.channel ?? { id: channel_id, type: typeOf(interaction) };
  const act = {
    id,
    address: addressOf(account, channel),
    author: authorOf(user),
    channelName: nameOf(channel, directory),
  };
  if (type === InteractionType.MessageComponent && data.custom_id) {
    return { type: "click", ...act, value: data.custom_id, handle: handleOf("click", interaction) };
  }
  if (type !== InteractionType.ApplicationCommand || !data.name) return unreadable(event);
  const args = data.options.flatMap(({ value }) => (typeof value === "string" ? [value] : []));
  const handle = handleOf("command", interaction);
  return { type: "command", ...act, name: data.name, args: args.join(" "), handle };
}

function nameOf(channel: Channel, directory: Directory) {
  const { channel: holder } = addressOf("", channel);
  return (holder === channel.id ? channel : directory.known(holder))?.name ?? undefined;
}

function authorOf({ id, global_name, username, bot }: User): Author {
  return { platform: "discord", id, name: global_name ?? username, ...(bot && { bot }) };
}

/** A message's words as plain Markdown, with names for Discord's tags. */
export function remarkOf(message: Words, { directory }: Reader, roles: Role[] = []): Remark {
  function named(whole: string, ticks?: string, tag = "", id = "") {
    if (ticks) return whole;
    if (tag === "#") return `#${directory.known(id)?.name ?? id}`;
    if (tag === "@&") return `@${roles.find((role) => role.id === id)?.name ?? id}`;
    if (tag === "t:") return new Date(Number(id) * 1000).toJSON() ?? whole;
    if (tag.startsWith("/")) return tag.slice(0, -1);
    if (!tag.startsWith("@")) return tag.replace(/^a/, "");
    const user = message.mentions.find((user) => user.id === id);
    return `@${user ? authorOf(user).name : id}`;
  }
  const parts = [
    message.content,
    ...message.message_snapshots.map((forward) => forward.message.content.replace(/^/gm, "> ")),
    ...message.sticker_items.map(({ name }) => `[sticker: ${name}]`),
  ];
  const text = parts.filter(Boolean).join("\n\n").replace(MARKUP, named);
  return { id: message.id, author: authorOf(message.author), text };
}
