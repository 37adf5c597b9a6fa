import type { Event } from "../protocol/index.ts";
import type { Tx } from "./db.ts";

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

/** Notes that a fork, by its own user, may hold words from this channel. */
export async function noteFork(tx: Tx, identity: string | null, channel: string): Promise<void> {
  await tx.run("INSERT INTO forks (channel, identity) VALUES (?, ?)", channel, identity);
}

/** Gives the own users of the forks of these channels, once. */
export async function takeForks(tx: Tx, channels: Iterable<string>): Promise<string[]> {
  const identities = new Set<string>();
  for (const channel of channels) {
    const sql = "DELETE FROM forks WHERE channel = ? RETURNING identity";
    for (const row of await tx.all<{ identity: string }>(sql, channel))
      identities.add(row.identity);
  }
  return [...identities];
}
