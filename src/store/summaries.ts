import type { Conversation } from "./conversations.ts";
import type { Tx } from "./db.ts";
import { HANDED_OVER } from "./sql.ts";

/**
 * Moves the window on, unless the summary is of a log that has changed since `read`: by `/new`,
 * an erasure, an edit, a deletion or another summary. The conversation must be locked.
 */
export async function saveSummary(tx: Tx, read: Conversation, summary: string, from: number) {
  const changed = await tx.run(
    `UPDATE conversations SET summary = ?, window_from = ?
     WHERE id = ? AND window_from = ? AND NOT EXISTS (
       SELECT 1 FROM events WHERE conversation = ? AND seq > ? AND (type = 'agent.message.updated'
         OR (type = 'agent.memory.updated' AND body LIKE '%"change":"erased"%')))`,
    summary,
    from,
    read.id,
    read.windowFrom,
    read.id,
    read.version,
  );
  return changed > 0;
}

/** Whether a run between these events worked for someone who is in another channel. */
export async function servedOutsider(tx: Tx, conversation: string, from: number, before: number) {
  const row = await tx.get(
    `SELECT 1 FROM events e CROSS JOIN runs r
     WHERE e.conversation = ? AND e.seq >= ? AND e.seq < ? AND r.id = e.run
       AND r.${HANDED_OVER} LIMIT 1`,
    conversation,
    from,
    before,
  );
  return row !== undefined;
}

/** Whether a summary has been written since an event, and so may tell of it. */
export async function summarisedSince(tx: Tx, conversation: string, seq: number) {
  const sql = "SELECT 1 FROM events WHERE conversation = ? AND seq > ? AND body = ? LIMIT 1";
  const body = JSON.stringify({ type: "agent.memory.updated", change: "summarised" });
  return (await tx.get(sql, conversation, seq, body)) !== undefined;
}
