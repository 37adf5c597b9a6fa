import type { Queries } from "./db.ts";

/** The runs that a node holds and has been asked to stop. */
export async function stoppedRuns(db: Queries, node: string): Promise<string[]> {
  const rows = await db.all<{ id: string }>(
    `SELECT r.id FROM conversations c JOIN runs r ON r.id = c.run
     WHERE c.run IS NOT NULL AND c.owner = ? AND r.stopped = 1`,
    node,
  );
  return rows.map((row) => row.id);
}
