import { among } from "./audience.ts";
import type { Db, Queries, Tx } from "./db.ts";
import { containing } from "./facts.ts";
import type { Request } from "./runs.ts";

const LIKE = "LIKE ? ESCAPE '!'";
/** Their results repeat what is stored: an exchange, a file, or the value that a fact had. */
const COPYING = ["recall", "read_more", "remember", "forget"]
  .map((tool) => `body LIKE '%"tool":"${tool}"%'`)
  .join(" OR ");

/** Where a person's words can be. */
export interface Footprint {
  identities: string[];
  runs: Set<string>;
  /** The approvals that they decided and the handoffs that they ended, for anyone. */
  decisions: Set<string>;
  /** Their DMs, and the conversations in which they spoke, asked, decided or were quoted. */
  conversations: Set<string>;
}

const platformOf = (identity: string) => identity.slice(0, identity.indexOf(":"));
const idOf = (identity: string) => identity.slice(identity.indexOf(":") + 1);

/** Matches JSON that may name an identity as an author. */
const naming = (identity: string) => containing(`"id":${JSON.stringify(idOf(identity))}`);

/** Reads the whole log, since only the log knows whom a message quotes. */
export async function footprintOf(db: Queries, identities: string[]): Promise<Footprint> {
  const runs = await db.all<{ id: string; conversation: string }>(
    `SELECT id, conversation FROM runs WHERE identity IN ${among(identities)}`,
    ...identities,
  );
  const conversations = new Set(runs.map((run) => run.conversation));
  for (const id of await dmsOf(db, identities)) conversations.add(id);
  for (const identity of identities) {
    const named = await db.all<{ conversation: string }>(
      `SELECT DISTINCT conversation || '' AS conversation FROM events WHERE body ${LIKE} AND body ${LIKE}`,
      naming(identity),
      containing(`"platform":${JSON.stringify(platformOf(identity))}`),
    );
    for (const { conversation } of named) conversations.add(conversation);
  }
  const decided = await db.all<{ conversation: string; detail: string }>(
    `SELECT conversation, detail FROM audit WHERE action IN ('approval.decided', 'handoff')
       AND conversation IS NOT NULL AND actor IN ${among(identities)}`,
    ...identities,
  );
  const decisions = new Set<string>();
  for (const { conversation, detail } of decided) {
    const { approval, handoff }: { approval?: string; handoff?: string } = JSON.parse(detail);
    const id = approval ?? handoff;
    if (!id) continue;
    decisions.add(id);
    conversations.add(conversation);
  }
  return { identities, runs: new Set(runs.map((run) => run.id)), decisions, conversations };
}

export async function dmsOf(db: Queries, identities: string[]): Promise<string[]> {
  const rows = await db.all<{ id: string }>(
    `SELECT id FROM conversations
     WHERE channel IN (SELECT id FROM channels WHERE dm_with IN ${among(identities)}) ORDER BY id`,
    ...identities,
  );
  return rows.map(({ id }) => id);
}

export async function conversationsIn(db: Queries, channel: string): Promise<string[]> {
  const sql = "SELECT id FROM conversations WHERE channel = ? ORDER BY id";
  return (await db.all<{ id: string }>(sql, channel)).map(({ id }) => id);
}

/** The tool results in which a conversation may hold copies of anyone's words. */
export async function copiesIn(db: Queries, conversation: string): Promise<number[]> {
  const sql = `SELECT seq FROM events
    WHERE conversation = ? AND type = 'agent.tool.finished' AND (${COPYING})`;
  return (await db.all<{ seq: number }>(sql, conversation)).map(({ seq }) => seq);
}

/** Drops what a conversation's snapshots name: its past summaries, facts and recalled text. */
export async function dropSnapshotTexts(tx: Tx, conversation: string): Promise<void> {
  await tx.run("DELETE FROM blobs WHERE conversation = ? AND id LIKE 'text%'", conversation);
}

/** Drops what a model made of everyone's words together, and the person's undelivered letters. */
export async function dropDerived(tx: Tx, conversation: string, identities: string[]) {
  await tx.run("UPDATE conversations SET summary = NULL WHERE id = ?", conversation);
  await tx.run("DELETE FROM facts WHERE conversation = ? AND origin = 'summary'", conversation);
  for (const identity of identities) {
    // Other people's replies are still owed. An approval card names its requester in its text.
    await tx.run(
      `DELETE FROM outbox WHERE conversation = ? AND letter IS NOT NULL
         AND (letter ${LIKE} OR (SELECT identity FROM runs WHERE id = outbox.run) = ?)`,
      conversation,
      containing(`(${identity})`),
      identity,
    );
  }
}

export async function dropBlobsOf(tx: Tx, conversation: string): Promise<void> {
  await tx.run("DELETE FROM blobs WHERE conversation = ?", conversation);
}

/** Clears an identity from every table but the log. Its role and its use of the budget stay. */
export async function eraseRecords(tx: Tx, identity: string): Promise<void> {
  for (const sql of [
    "DELETE FROM facts WHERE ? IN (scope, identity)",
    "DELETE FROM blobs WHERE identity = ?",
    "DELETE FROM approvals WHERE identity = ?",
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
  await tx.run(
    `DELETE FROM outbox WHERE platform = ? AND letter ${LIKE}`,
    platformOf(identity),
    containing(
      `"requester":{"platform":"${platformOf(identity)}","id":${JSON.stringify(idOf(identity))}`,
    ),
  );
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

/** Notes that deleted text may linger in the database's files, until `scrub` has run. */
export async function requestScrub(tx: Tx): Promise<void> {
  if (tx.dialect !== "sqlite") return;
  await tx.run("INSERT INTO scrubs (at) VALUES (?)", tx.now);
  tx.notify({ type: "due" });
}

export async function needsScrub(db: Db): Promise<boolean> {
  return db.dialect === "sqlite" && (await db.get("SELECT 1 FROM scrubs")) !== undefined;
}

/**
 * Rewrites the SQLite file and empties its write-ahead log, if an erasure has asked for that.
 * `secure_delete` is not enough: moving rows between pages leaves copies in their unused space.
 * Gives false if a reader, such as a backup, held the log, so that it is still to be done.
 */
export async function scrub(db: Db): Promise<boolean> {
  if (db.dialect !== "sqlite") return true;
  const asked = await db.get<{ id: number | null }>("SELECT max(id) AS id FROM scrubs");
  if (!asked?.id) return true;
  // The copy that VACUUM works on may be larger than memory.
  await db.run("PRAGMA temp_store = FILE");
  await db.run("VACUUM").finally(() => db.run("PRAGMA temp_store = MEMORY"));
  // Waiting for a reader would hold the whole hub up.
  const patience = await db.get<{ timeout: number }>("PRAGMA busy_timeout");
  await db.get("PRAGMA busy_timeout = 0");
  const checkpoint = await db
    .get<{ busy: number }>("PRAGMA wal_checkpoint(TRUNCATE)")
    .finally(() => db.get(`PRAGMA busy_timeout = ${patience?.timeout}`));
  if (checkpoint?.busy) return false;
  await db.transact((tx) => tx.run("DELETE FROM scrubs WHERE id <= ?", asked.id));
  return true;
}

/** The rows that are kept of an identity outside the log, for an export. */
export async function recordsOf(db: Queries, identities: string[]) {
  const theirs = (sql: string) => db.all<object>(`${sql} IN ${among(identities)}`, ...identities);
  const facts = `SELECT scope, key, value, origin, conversation, at FROM facts WHERE identity`;
  return {
    identities: await theirs("SELECT id, name, role FROM identities WHERE id"),
    facts: await theirs(facts),
    usage: await theirs("SELECT * FROM usage WHERE identity"),
    approvals: await theirs("SELECT * FROM approvals WHERE identity"),
    audit: [
      ...(await theirs("SELECT * FROM audit WHERE subject")),
      ...(await theirs("SELECT * FROM audit WHERE actor <> subject AND actor")),
    ],
  };
}

/** The files and long tool results that came from these identities. */
export function filesOf(db: Queries, identities: string[]) {
  return db.all<{ id: string; conversation: string; at: number }>(
    `SELECT id, conversation, at FROM blobs
     WHERE identity IN ${among(identities)} AND id NOT LIKE 'text%'`,
    ...identities,
  );
}
