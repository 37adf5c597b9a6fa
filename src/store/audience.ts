import type { Conversation } from "./conversations.ts";
import type { Queries } from "./db.ts";

/** As much of a conversation as decides who can read it. */
export type Place = Pick<Conversation, "channel" | "thread" | "privateThread" | "dmWith"> &
  Partial<Pick<Conversation, "homeThread">>;

/** Whose memory a place may use. Every query for facts or recall on an agent's behalf takes one. */
export interface Audience {
  /** The scope of what is said here. */
  own: string;
  /** The scopes whose facts may be forgotten from here. */
  keeps: string[];
  /** The scopes that may be read here. */
  sees: string[];
}

/** Who owns what is said in a place: an identity, a channel's id, or `channel/thread`. */
export function scopeOf({ channel, thread, homeThread, privateThread, dmWith }: Place): string {
  return dmWith ?? (privateThread ? `${channel}/${homeThread ?? thread}` : channel);
}

/**
 * The one rule of memory. A DM sees its person's DMs, and a channel sees itself. A private thread
 * sees itself and its channel, and is seen by nothing else.
 */
export async function audienceOf(db: Queries, place: Place): Promise<Audience> {
  const own = scopeOf(place);
  const keeps = place.dmWith ? await identitiesOf(db, own) : [own];
  const inThread = !place.dmWith && place.privateThread;
  return { own, keeps, sees: inThread ? [own, place.channel] : keeps };
}

/** An identity, and then those that are linked to it. */
export async function identitiesOf(db: Queries, identity: string): Promise<string[]> {
  const linked = await db.all<{ id: string }>(
    `SELECT linked.id FROM identities own JOIN identities linked ON linked.person = own.person
     WHERE own.id = ? AND linked.id <> own.id ORDER BY linked.id`,
    identity,
  );
  return [identity, ...linked.map(({ id }) => id)];
}

/** The channels that share memory with this one, itself included: for a DM, all of its person's. */
export async function channelsSharing(db: Queries, channel: string): Promise<string[]> {
  const others = await db.all<{ id: string }>(
    `SELECT other.id FROM channels h
       JOIN identities own ON own.id = h.dm_with
       JOIN identities linked ON linked.person = own.person
       JOIN channels other ON other.dm_with = linked.id
     WHERE h.id = ? AND other.id <> h.id`,
    channel,
  );
  return [channel, ...others.map(({ id }) => id)];
}
