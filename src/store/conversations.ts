import type { Address } from "../protocol/index.ts";
import type { Queries, Tx } from "./db.ts";
import { newId } from "./ids.ts";
import { among } from "./sql.ts";

/** A conversation, with what it needs to know of its channel. */
export interface Conversation {
  id: string;
  channel: string;
  thread: string;
  /** For a job or an asked agent, whose `thread` no platform knows: the one that it works for. */
  homeThread: string | null;
  privateThread: number;
  firstAgent: string;
  agent: string | null;
  /** The agent that handed it to the active one. */
  handedBy: string | null;
  token: string | null;
  version: number;
  windowFrom: number;
  summary: string | null;
  flows: string | null;
  run: string | null;
  owner: string | null;
  platform: string;
  /** The bot's own id there. */
  account: string;
  platformId: string;
  formerId: string | null;
  dmWith: string | null;
  channelAgent: string | null;
}

const SELECT = `
  SELECT c.id, c.channel, c.thread, c.private_thread AS "privateThread",
    c.first_agent AS "firstAgent", c.agent, c.token, c.version, c.window_from AS "windowFrom",
    c.handed_by AS "handedBy", c.home_thread AS "homeThread",
    c.summary, c.flows, c.run, c.owner, h.platform, h.account, h.platform_id AS "platformId",
    h.former_id AS "formerId", h.dm_with AS "dmWith", h.agent AS "channelAgent"
  FROM conversations c JOIN channels h ON h.id = c.channel`;
const BY_ID = `${SELECT} WHERE c.id = ?`;
const LOCKED = `${BY_ID} FOR UPDATE OF c`;

export function getConversation(db: Queries, id: string) {
  return db.get<Conversation>(BY_ID, id);
}

/** Reads a conversation and keeps other transactions from changing it. */
export function lockConversation(tx: Tx, id: string) {
  return tx.get<Conversation>(LOCKED, id);
}

/** Keeps other transactions from changing a conversation, its queue or its log. */
export async function guardConversation(tx: Tx, id: string): Promise<void> {
  if (tx.dialect === "postgres")
    await tx.get("SELECT 1 FROM conversations WHERE id = ? FOR UPDATE", id);
}

/** The one place that says which conversation an address belongs to. */
export async function conversationAt(
  db: Queries,
  channel: string,
  { thread = "" }: Pick<Address, "thread">,
) {
  const sql = "SELECT id FROM conversations WHERE channel = ? AND thread = ?";
  return (await db.get<{ id: string }>(sql, channel, thread))?.id;
}

interface Opening {
  id?: string;
  channel: string;
  address: Address;
  /** Makes it a conversation beside the address's own, with the same audience. */
  thread?: string;
  firstAgent: string;
  /** Keeps `firstAgent` active whatever the channel's agent is. */
  pinned?: boolean;
  token?: string;
}

/** Makes the conversation of an address, unless it is there, and gives its id. */
export async function openConversation(tx: Tx, opening: Opening): Promise<string> {
  const { id = newId("conv", tx.now), channel, address, firstAgent } = opening;
  const home = address.thread ?? "";
  const { thread = home } = opening;
  const made = await tx.run(
    `INSERT INTO conversations (id, channel, thread, home_thread, private_thread, first_agent, agent,
       token, created_at, updated_at)
     VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING`,
    id,
    channel,
    thread,
    thread === home ? null : home,
    Number(address.privateThread === true),
    firstAgent,
    opening.pinned ? firstAgent : null,
    opening.token,
    tx.now,
    tx.now,
  );
  return made ? id : ((await conversationAt(tx, channel, { thread })) ?? id);
}

/** Later prompts start at `from`, with no summary and every flow back at its start. */
export async function startAfresh(tx: Tx, id: string, from: number): Promise<void> {
  await tx.run(
    "UPDATE conversations SET window_from = ?, summary = NULL, flows = NULL WHERE id = ?",
    from,
    id,
  );
}

export async function setFlows(tx: Tx, id: string, flows: string): Promise<void> {
  await tx.run("UPDATE conversations SET flows = ? WHERE id = ?", flows, id);
}

/** Makes an agent a conversation's own, or with `null` leaves that to its channel again. */
export async function setAgent(tx: Tx, id: string, agent: string | null, handedBy: string | null) {
  const sql = "UPDATE conversations SET agent = ?, handed_by = ? WHERE id = ?";
  await tx.run(sql, agent, handedBy, id);
}

/** Of the threads that begin with `prefix`, those with a run, a queue, an approval or a handoff. */
export function busyThreads(db: Queries, prefix: string) {
  return db.all<Pick<Conversation, "id" | "thread">>(
    `SELECT id, thread FROM conversations WHERE substr(thread, 1, ?) = ? AND id IN (
       SELECT id FROM conversations WHERE run IS NOT NULL
       UNION SELECT conversation FROM inbox WHERE state = 'waiting'
       UNION SELECT conversation FROM approvals WHERE state = 'pending'
       UNION SELECT conversation FROM handoffs WHERE state = 'open') ORDER BY id`,
    prefix.length,
    prefix,
  );
}

export async function dmsOf(db: Queries, identities: string[]): Promise<string[]> {
  const rows = await db.all<{ id: string }>(
    `SELECT id FROM conversations
     WHERE channel IN (SELECT id FROM channels WHERE dm_with IN ${among(identities)}) ORDER BY id`,
    ...identities,
  );
  return rows.map(({ id }) => id);
}
