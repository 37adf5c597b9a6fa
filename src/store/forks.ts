import type { Event } from "../protocol/index.ts";
import type { Queries, Tx } from "./db.ts";

/** Starts the name of a fork's own user. No name that the API accepts holds a tilde. */
export const FORK_USER = "fork~";

interface Seed {
  events: Event[];
  windowFrom: number;
  summary: string | undefined;
  flows: string | undefined;
}

/** Gives a new conversation a past. The events keep their times and their runs. */
export async function seedConversation(tx: Tx, id: string, seed: Seed): Promise<void> {
  for (const { seq, at, run, ...body } of seed.events) {
    await tx.run(
      "INSERT INTO events (conversation, seq, at, run, type, body) VALUES (?, ?, ?, ?, ?, ?)",
      id,
      seq,
      at,
      run,
      body.type,
      JSON.stringify(body),
    );
  }
  await tx.run(
    "UPDATE conversations SET version = ?, window_from = ?, summary = ?, flows = ? WHERE id = ?",
    seed.events.length,
    seed.windowFrom,
    seed.summary,
    seed.flows,
    id,
  );
  tx.notify({ type: "events", conversation: id });
}

export async function copyBlob(tx: Tx, id: string, to: { id: string; conversation: string }) {
  await tx.run(
    `INSERT INTO blobs (id, conversation, identity, bytes, at)
     SELECT ?, ?, identity, bytes, at FROM blobs WHERE id = ?`,
    to.id,
    to.conversation,
    id,
  );
}

export async function presentIn(db: Queries, channel: string): Promise<string[]> {
  const sql = "SELECT identity FROM presence WHERE channel = ?";
  return (await db.all<{ identity: string }>(sql, channel)).map((row) => row.identity);
}

/** The own users of the forks that may hold these identities' words. Erasure takes them along. */
export async function forkSpeakers(db: Queries, identities: string[]): Promise<string[]> {
  const speakers = new Set<string>();
  for (const identity of identities) {
    const rows = await db.all<{ speaker: string }>(
      `SELECT h.dm_with AS speaker FROM presence p JOIN channels h ON h.id = p.channel
       WHERE p.identity = ? AND h.platform = 'api' AND h.platform_id LIKE ?`,
      identity,
      `%/${FORK_USER}%`,
    );
    for (const { speaker } of rows) speakers.add(speaker);
  }
  return [...speakers];
}
