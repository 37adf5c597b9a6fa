import type { Queries } from "./db.ts";

/** The run whose answer a platform's message is, or is a part of. */
export async function runThatPosted(db: Queries, conversation: string, message: string) {
  const row = await db.get<{ run: string }>(
    `SELECT run FROM outbox
     WHERE conversation = ? AND id = run AND state = 'delivered' AND progress LIKE ?
     ORDER BY position DESC LIMIT 1`,
    conversation,
    `%"id":${JSON.stringify(message)}%`,
  );
  return row?.run;
}
