import { type Address, identityOf } from "../protocol/index.ts";
import type { Queries, Tx } from "./db.ts";
import type { Letter } from "./outbox.ts";
import type { Request } from "./runs.ts";
import { among } from "./sql.ts";

/** Their results repeat what is stored: an exchange, a file, or the value that a fact had. */
const COPYING = ["recall", "read_more", "remember", "forget"]
  .map((tool) => `body LIKE '%"tool":"${tool}"%'`)
  .join(" OR ");
const COPIES = {
  /** A quote, or one of a thread's earlier posts. */
  posts: `body LIKE '%"quoted":{%' OR body LIKE '%"bot":true%'`,
  /** A result of those tools, or a model's reasoning. */
  memory: `(type = 'agent.tool.finished' AND (${COPYING})) OR body LIKE '%"vendor":{%'`,
};

/** The conversations from which messages of theirs may have been pruned, and when they first spoke. */
export function prunedAround(db: Queries, identities: string[]) {
  return db.all<{ id: string; channel: string; since: number }>(
    `SELECT c.id, c.channel, p.since FROM presence p JOIN conversations c ON c.channel = p.channel
     WHERE p.identity IN ${among(identities)} AND p.since < c.oldest_at`,
    ...identities,
  );
}

export async function conversationsIn(db: Queries, channel: string): Promise<string[]> {
  const sql = "SELECT id FROM conversations WHERE channel = ? ORDER BY id";
  return (await db.all<{ id: string }>(sql, channel)).map(({ id }) => id);
}

/** Notes that a post with these identities' words has reached a chat. Channels' ids are passed over. */
export async function noteShown(tx: Tx, sources: string[], address: Address): Promise<void> {
  for (const identity of sources.filter((source) => source.includes(":"))) {
    await tx.run(
      `INSERT INTO shown (identity, platform, account, platform_id, at) VALUES (?, ?, ?, ?, ?)
       ON CONFLICT DO NOTHING`,
      identity,
      address.platform,
      address.account,
      address.channel,
      tx.now,
    );
  }
}

/** The channels that such posts have reached, and since when. */
export function shownIn(db: Queries, identities: string[]) {
  return db.all<{ channel: string; at: number }>(
    `SELECT h.id AS channel, s.at FROM shown s JOIN channels h
       ON h.platform = s.platform AND h.account = s.account
         AND s.platform_id IN (h.platform_id, h.former_id)
     WHERE s.identity IN ${among(identities)}`,
    ...identities,
  );
}

/** The events since a time that may hold a copy of that kind, in their order. */
export async function copiesIn(
  db: Queries,
  conversation: string,
  kind: keyof typeof COPIES,
  since: number,
) {
  const sql = `SELECT seq FROM events WHERE conversation = ? AND at >= ? AND (${COPIES[kind]}) ORDER BY seq`;
  return (await db.all<{ seq: number }>(sql, conversation, since)).map(({ seq }) => seq);
}

/** Drops what a conversation's snapshots name: its past summaries, facts and recalled text. */
export async function dropSnapshotTexts(tx: Tx, conversation: string): Promise<void> {
  await tx.run("DELETE FROM blobs WHERE conversation = ? AND id LIKE 'text%'", conversation);
}

/** Drops what a model has made of everyone's words together, since a time. */
export async function dropDerived(tx: Tx, conversation: string, since: number): Promise<void> {
  await tx.run("UPDATE conversations SET summary = NULL WHERE id = ?", conversation);
  const sql = "DELETE FROM facts WHERE conversation = ? AND origin = 'summary' AND at >= ?";
  await tx.run(sql, conversation, since);
}

/** Drops the undelivered letters that answer or quote any of these identities or channels. */
export async function dropLetters(tx: Tx, sources: Set<string>): Promise<void> {
  const rows = await tx.all<{ id: string; letter: string; identity: string | null }>(
    `SELECT o.id, o.letter, r.identity FROM outbox o LEFT JOIN runs r ON r.id = o.run
     WHERE o.letter IS NOT NULL`,
  );
  for (const { id, letter, identity } of rows) {
    const { requester, quotes = [] }: Letter = JSON.parse(letter);
    const held = [identity, requester && identityOf(requester), ...quotes];
    if (held.some((it) => it && sources.has(it)))
      await tx.run("DELETE FROM outbox WHERE id = ?", id);
  }
}

export async function dropBlobsOf(tx: Tx, conversation: string): Promise<void> {
  await tx.run("DELETE FROM blobs WHERE conversation = ?", conversation);
}

/** Clears an identity from all but the log, outbox and approvals. Its role and its use of the budget stay. */
export async function eraseRecords(tx: Tx, identity: string): Promise<void> {
  for (const sql of [
    "DELETE FROM facts WHERE ? IN (scope, identity)",
    "DELETE FROM blobs WHERE identity = ?",
    "DELETE FROM forgotten WHERE scope = ?",
    "DELETE FROM shown WHERE identity = ?",
    "DELETE FROM presence WHERE identity = ?",
    "DELETE FROM codes WHERE holder = ?",
    "DELETE FROM pending WHERE ? IN (identity, detail)",
    "UPDATE audit SET why = '', detail = '{}' WHERE ? IN (actor, subject)",
    "UPDATE channels SET name = NULL WHERE dm_with = ?",
    "UPDATE identities SET name = id, person = id WHERE id = ?",
    `UPDATE inbox SET state = 'ignored', item = NULL, reason = 'Erased before it was read'
     WHERE state = 'waiting' AND identity = ?`,
  ]) {
    await tx.run(sql, identity);
  }
  const runs = await tx.all<{ id: string; request: string }>(
    "SELECT id, request FROM runs WHERE identity = ?",
    identity,
  );
  for (const run of runs) {
    const request: Request = JSON.parse(run.request);
    request.requester.name = "";
    await tx.run("UPDATE runs SET request = ? WHERE id = ?", JSON.stringify(request), run.id);
  }
}
