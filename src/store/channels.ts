import type { Address } from "../protocol/index.ts";
import type { Queries, Tx } from "./db.ts";
import { newId } from "./ids.ts";

export interface Channel {
  id: string;
  formerId: string | null;
  admitted: number;
  botTurns: number;
  botTurnAt: number;
}

const COLUMNS = `id, former_id AS "formerId", admitted, bot_turns AS "botTurns",
  bot_turn_at AS "botTurnAt"`;

const BY = `SELECT ${COLUMNS} FROM channels WHERE platform = ? AND account = ? AND`;
const FIND = `${BY} platform_id = ? UNION ALL ${BY} former_id = ?`;

/** By its present id, or else by its last: stored work and the config may still name that. */
export function findChannel(db: Queries, { platform, account, channel }: Address) {
  return db.get<Channel>(FIND, platform, account, channel, platform, account, channel);
}

/** Finds the channel of an address or makes it. `identity` is who is speaking there. */
export async function openChannel(tx: Tx, address: Address, identity: string, name?: string) {
  const channel =
    (await findChannel(tx, address)) ??
    (await tx.get<Channel>(
      `INSERT INTO channels (id, platform, account, platform_id, name, dm_with)
       VALUES (?, ?, ?, ?, ?, ?)
       ON CONFLICT (platform, account, platform_id) DO UPDATE SET name = excluded.name
       RETURNING ${COLUMNS}`,
      newId("ch", tx.now),
      address.platform,
      address.account,
      address.channel,
      name,
      address.dm ? identity : null,
    ));
  if (!channel) throw new Error("The channel was not stored");
  return channel;
}

/** Gives a channel its new platform id, and with it everything that it has learned. */
export async function moveChannel(tx: Tx, from: Address, to: string): Promise<void> {
  const old = await openChannel(tx, from, "");
  const newcomer = await findChannel(tx, { ...from, channel: to });
  if (newcomer?.id === old.id) return;
  if (newcomer) await tx.run("UPDATE channels SET platform_id = id WHERE id = ?", newcomer.id);
  await tx.run(
    "UPDATE channels SET former_id = platform_id, platform_id = ? WHERE id = ?",
    to,
    old.id,
  );
}

export async function admitChannel(tx: Tx, id: string, admitted: boolean): Promise<boolean> {
  return (await tx.run("UPDATE channels SET admitted = ? WHERE id = ?", Number(admitted), id)) > 0;
}

export async function setBotTurns(tx: Tx, id: string, turns: number): Promise<void> {
  await tx.run(
    "UPDATE channels SET bot_turns = ?, bot_turn_at = ? WHERE id = ?",
    turns,
    tx.now,
    id,
  );
}

export async function notePresence(tx: Tx, channel: string, identity: string): Promise<void> {
  await tx.run(
    "INSERT INTO presence (channel, identity, since) VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
    channel,
    identity,
    tx.now,
  );
}

export async function isPresent(db: Queries, channel: string, identity: string) {
  const sql = "SELECT 1 FROM presence WHERE channel = ? AND identity = ?";
  return (await db.get(sql, channel, identity)) !== undefined;
}

export async function setChannelAgent(tx: Tx, channel: string, agent: string): Promise<void> {
  await tx.run("UPDATE channels SET agent = ? WHERE id = ?", agent, channel);
}

/** What the choice of an agent needs to know of a channel. */
export function channelChoice(db: Queries, channel: string) {
  return db.get<{ formerId: string | null; channelAgent: string | null }>(
    `SELECT former_id AS "formerId", agent AS "channelAgent" FROM channels WHERE id = ?`,
    channel,
  );
}
