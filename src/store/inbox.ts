import type { Address, Attachment, Message, ToolCall } from "../protocol/index.ts";
import { lockName, type Queries, type Tx } from "./db.ts";
import type { Request } from "./runs.ts";

/** A message that asks for an answer. */
export interface Turn {
  kind: "turn";
  message: Message;
  request: Request;
  /** Still to be downloaded. */
  attachments?: Attachment[];
  /** The thread's earlier messages are still to be fetched. */
  hasEarlier?: boolean;
  /** An approved call, which the run makes before it asks the model. */
  call?: ToolCall;
}

/** What waits in the inbox. A note enters the log unanswered, and a reset is `/new`. */
export type Item = Turn | { kind: "note"; message: Message } | { kind: "reset" };

export interface Waiting<Kind extends Item = Item> {
  key: string;
  item: Kind;
  dueAt: number;
}

export interface Arrival {
  /** Identifies the message, so that a second delivery is not stored. */
  key: string;
  conversation?: string;
  identity?: string;
  quotes?: string;
}

type Fate =
  | { state: "waiting"; item: Item; dueAt?: number }
  | { state: "taken"; seq: number }
  | { state: "handled" }
  | { state: "ignored"; reason: string };

/** Names a platform's message, however often and in whatever form it is delivered. */
export function keyOf(place: Pick<Address, "platform" | "account" | "channel">, id: string) {
  return `${place.platform} ${place.account} ${place.channel} ${id}`;
}

/** Stores an arrival and what becomes of it. Gives false if its key was there already. */
export async function arrive(tx: Tx, arrival: Arrival, fate: Fate): Promise<boolean> {
  const waiting = fate.state === "waiting" ? fate : undefined;
  const stored = await tx.run(
    `INSERT INTO inbox (key, conversation, identity, quotes, state, reason, item, seq, at, due_at)
     VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING`,
    arrival.key,
    arrival.conversation,
    arrival.identity,
    arrival.quotes,
    fate.state,
    fate.state === "ignored" ? fate.reason : null,
    waiting && JSON.stringify(waiting.item),
    fate.state === "taken" ? fate.seq : null,
    tx.now,
    waiting?.dueAt ?? 0,
  );
  if (stored && waiting && arrival.conversation) {
    tx.notify({ type: "inbox", conversation: arrival.conversation });
  }
  return stored > 0;
}

/** Of two deliveries at once, the second waits here for the first. */
export async function hasArrived(tx: Tx, key: string): Promise<boolean> {
  await lockName(tx, key);
  return (await tx.get("SELECT 1 FROM inbox WHERE key = ?", key)) !== undefined;
}

export async function waitingIn(db: Queries, conversation: string): Promise<Waiting[]> {
  const rows = await db.all<{ key: string; item: string; dueAt: number }>(
    `SELECT key, item, due_at AS "dueAt" FROM inbox
     WHERE conversation = ? AND state = 'waiting' ORDER BY position`,
    conversation,
  );
  return rows.map((row) => ({ key: row.key, dueAt: row.dueAt, item: JSON.parse(row.item) }));
}

export async function countWaiting(db: Queries, conversation: string): Promise<number> {
  const sql = "SELECT count(*) AS count FROM inbox WHERE conversation = ? AND state = 'waiting'";
  return (await db.get<{ count: number }>(sql, conversation))?.count ?? 0;
}

/** In one statement, so that a message that a run is just taking shows in one or the other. */
export async function activityIn(db: Queries, conversation: string) {
  const row = await db.get<{ run: string | null; waiting: number }>(
    `SELECT run,
       (SELECT count(*) FROM inbox WHERE conversation = c.id AND state = 'waiting') AS waiting
     FROM conversations c WHERE id = ?`,
    conversation,
  );
  return row ?? { run: null, waiting: 0 };
}

/** Holds back what waits until then, so that the rest of an album can arrive. */
export async function postpone(tx: Tx, conversation: string, dueAt: number): Promise<void> {
  await tx.run(
    "UPDATE inbox SET due_at = ? WHERE conversation = ? AND state = 'waiting' AND due_at > 0",
    dueAt,
    conversation,
  );
}

export async function markTaken(tx: Tx, key: string, seq: number | undefined): Promise<void> {
  await tx.run("UPDATE inbox SET state = 'taken', item = NULL, seq = ? WHERE key = ?", seq, key);
}

export async function markIgnored(tx: Tx, key: string, reason: string): Promise<void> {
  const sql = "UPDATE inbox SET state = 'ignored', item = NULL, reason = ? WHERE key = ?";
  await tx.run(sql, reason, key);
}

export async function replaceItem(tx: Tx, key: string, item: Item): Promise<void> {
  const sql = "UPDATE inbox SET item = ? WHERE key = ? AND state = 'waiting'";
  await tx.run(sql, JSON.stringify(item), key);
}

/** Wherever the text of a message is: in its own place, and in those that quote it. */
export function copiesOf(db: Queries, key: string) {
  return db.all<{ key: string; conversation: string; item: string | null; seq: number | null }>(
    `SELECT key, conversation, item, seq FROM inbox
     WHERE (key = ? OR quotes = ?) AND state IN ('waiting', 'taken')`,
    key,
    key,
  );
}

export async function conversationsWaiting(db: Queries): Promise<string[]> {
  const sql = "SELECT DISTINCT conversation FROM inbox WHERE state = 'waiting'";
  return (await db.all<{ conversation: string }>(sql)).map((row) => row.conversation);
}
