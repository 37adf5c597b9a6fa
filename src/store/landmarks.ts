import type { EventBody } from "../protocol/index.ts";
import type { Queries } from "./db.ts";

/** The few events that say how a log has changed: edits, resets, erasures and a flow's moves. */
export async function landmarksOf(db: Queries, conversation: string) {
  const rows = await db.all<{ seq: number; body: string }>(
    `SELECT seq, body FROM events WHERE conversation = ?
       AND type IN ('agent.message.updated', 'agent.memory.updated', 'agent.flow.moved')
     ORDER BY seq`,
    conversation,
  );
  return rows.map(({ seq, body }) => {
    const event: EventBody = JSON.parse(body);
    return { seq, ...event };
  });
}
