import type { EventBody } from "../protocol/index.ts";
import type { Queries } from "./db.ts";

/** The few events that say how a log has changed: edits, resets, erasures, handoffs and moves. */
export async function landmarksOf(db: Queries, conversation: string) {
  const rows = await db.all<{ seq: number; run: string | null; body: string }>(
    `SELECT seq, run, body FROM events WHERE conversation = ? AND type IN
       ('agent.message.updated', 'agent.memory.updated', 'agent.handoff', 'agent.flow.moved')
     ORDER BY seq`,
    conversation,
  );
  return rows.map(({ seq, run, body }) => {
    const event: EventBody = JSON.parse(body);
    return { seq, run, ...event };
  });
}
