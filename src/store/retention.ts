import type { Tx } from "./db.ts";
import { pruneHandoffs } from "./handoffs.ts";
import { pruneLetters } from "./outbox.ts";
import { dropPassages } from "./passages.ts";

const ROWS = 500;
const CONVERSATIONS = 20;

/** Drops a batch of finished arrivals, letters and handoffs. Gives whether there was any. */
export async function pruneSpent(tx: Tx, before: number): Promise<boolean> {
  const arrivals = await tx.run(
    `DELETE FROM inbox WHERE position IN (
       SELECT position FROM inbox WHERE state IN ('ignored', 'handled') AND at < ? LIMIT ${ROWS})`,
    before,
  );
  const letters = await pruneLetters(tx, before, ROWS);
  return arrivals + letters + (await pruneHandoffs(tx, before, ROWS)) > 0;
}

/**
 * Drops a batch of everything from before a time, and gives whether there was any. The keys that
 * tell a redelivered message from a new one are kept until `keysBefore`.
 */
export async function pruneOld(tx: Tx, before: number, keysBefore: number): Promise<boolean> {
  const first = (table: string) =>
    `position IN (SELECT position FROM ${table} ORDER BY position LIMIT ${ROWS})`;
  const some = (table: string, where: string) =>
    `DELETE FROM ${table} WHERE id IN (SELECT id FROM ${table} WHERE ${where} LIMIT ${ROWS})`;
  const stale = await tx.all<{ id: string }>(
    `SELECT id FROM conversations WHERE coalesce(oldest_at, created_at) < ? AND run IS NULL
     LIMIT ${CONVERSATIONS} FOR UPDATE SKIP LOCKED`,
    before,
  );
  for (const { id } of stale) await pruneConversation(tx, id, before);
  const counts = [
    stale.length,
    await tx.run(some("facts", "at < ?"), before),
    await tx.run(some("approvals", "state <> 'pending' AND created_at < ?"), before),
    await tx.run(`DELETE FROM audit WHERE ${first("audit")} AND at < ?`, before),
    await tx.run(
      `DELETE FROM inbox WHERE ${first("inbox")} AND state <> 'waiting' AND at < ?`,
      keysBefore,
    ),
    await pruneLetters(tx, before, ROWS),
    await pruneHandoffs(tx, before, ROWS),
  ];
  return counts.some((count) => count > 0);
}

async function pruneConversation(tx: Tx, id: string, before: number): Promise<void> {
  const head = await tx.all<{ seq: number; at: number }>(
    `SELECT seq, at FROM events WHERE conversation = ? ORDER BY seq LIMIT ${ROWS}`,
    id,
  );
  const kept = head.find(({ at }, index) => at >= before || index === ROWS - 1);
  const last = kept ? kept.seq - 1 : (head.at(-1)?.seq ?? 0);
  await tx.run(
    `DELETE FROM runs WHERE id IN (
       SELECT run FROM events WHERE conversation = ? AND seq <= ? AND type = 'agent.run.finished')`,
    id,
    last,
  );
  await tx.run("DELETE FROM events WHERE conversation = ? AND seq <= ?", id, last);
  await tx.run("DELETE FROM blobs WHERE conversation = ? AND at < ?", id, before);
  await dropPassages(tx, id, 0, last);
  // The summary goes with the last of the messages that it is about.
  await tx.run(
    `UPDATE conversations SET oldest_at = ?,
       summary = CASE WHEN window_from > ? THEN summary END WHERE id = ?`,
    kept?.at ?? tx.now,
    last + 1,
    id,
  );
}
