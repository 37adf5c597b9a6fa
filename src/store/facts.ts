import { hash } from "node:crypto";
import type { Audience } from "./audience.ts";
import type { Param, Queries, Tx } from "./db.ts";
import { among, containing } from "./sql.ts";

/** Something that is kept about a person or a channel. */
export interface Fact {
  id: number;
  /** Whose it is: an identity, a channel's id, or `channel/thread` for a private thread. */
  scope: string;
  key: string;
  value: string;
  version: number;
  /** `told`: noted on request. `tool`: noted after reading a tool's result. `summary`: extracted. */
  origin: "told" | "tool" | "summary";
  /** Whose run noted it or who stated it (`hub` if that is unknown), and where. */
  identity: string;
  conversation: string;
  at: number;
}

export type NewFact = Omit<Fact, "id" | "scope" | "version" | "at">;

const COLUMNS = "id, scope, key, value, version, origin, identity, conversation, at";

/** All that an audience may see, the latest first. */
export function factsFor(db: Queries, { sees }: Audience): Promise<Fact[]> {
  const sql = `SELECT ${COLUMNS} FROM facts WHERE scope IN ${among(sees)} ORDER BY at DESC, id DESC`;
  return db.all<Fact>(sql, ...sees);
}

/** Writes a fact of the audience's own, unless it is no longer what `read` says: absent, or that. */
export function writeFact(tx: Tx, { own }: Audience, fact: NewFact, read: Fact | undefined) {
  const values = [fact.value, fact.origin, fact.identity, fact.conversation, tx.now];
  if (read) {
    return tx.get<Fact>(
      `UPDATE facts SET value = ?, origin = ?, identity = ?, conversation = ?, at = ?,
         version = version + 1
       WHERE scope = ? AND id = ? AND version = ? RETURNING ${COLUMNS}`,
      ...values,
      own,
      read.id,
      read.version,
    );
  }
  return tx.get<Fact>(
    `INSERT INTO facts (value, origin, identity, conversation, at, scope, key)
     VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING RETURNING ${COLUMNS}`,
    ...values,
    own,
    fact.key,
  );
}

export function dropFacts(tx: Tx, { keeps }: Audience, key: string): Promise<Fact[]> {
  return drop(tx, `scope IN ${among(keeps)} AND key = ?`, ...keeps, key);
}

/** For admins alone. */
export async function dropFactById(tx: Tx, id: number): Promise<Fact | undefined> {
  return (await drop(tx, "id = ?", id))[0];
}

async function drop(tx: Tx, where: string, ...params: Param[]): Promise<Fact[]> {
  const facts = await tx.all<Fact>(
    `DELETE FROM facts WHERE ${where} RETURNING ${COLUMNS}`,
    ...params,
  );
  for (const { scope, key } of facts) {
    const sql = "INSERT INTO forgotten (scope, key_hash) VALUES (?, ?) ON CONFLICT DO NOTHING";
    await tx.run(sql, scope, hash("sha256", key));
  }
  return facts;
}

/** A fact that was dropped must not come back out of the messages that it came from. */
export async function wasForgotten(db: Queries, { sees }: Audience, key: string): Promise<boolean> {
  const sql = `SELECT 1 FROM forgotten WHERE scope IN ${among(sees)} AND key_hash = ?`;
  return (await db.get(sql, ...sees, hash("sha256", key))) !== undefined;
}

/** Makes room for another. Unlike a dropped fact, it may be extracted again. */
export async function evictFact(tx: Tx, { id }: Fact): Promise<void> {
  await tx.run("DELETE FROM facts WHERE id = ?", id);
}

export interface FactQuery {
  scope?: string;
  /** As its owner or its source. */
  identity?: string;
  channel?: string;
  /** Part of the key or the value. */
  q?: string;
  before?: number;
  limit: number;
}

/** Anyone's facts, the newest first. It is for admins alone. */
export function listFacts(db: Queries, query: FactQuery): Promise<Fact[]> {
  const { scope = "", identity = "", channel = "", q = "" } = query;
  return db.all<Fact>(
    `SELECT ${COLUMNS} FROM facts
     WHERE id < ? AND ? IN ('', scope) AND ? IN ('', scope, identity)
       AND ? IN ('', (SELECT channel FROM conversations c WHERE c.id = facts.conversation))
       AND lower(key || ' ' || value) LIKE lower(?) ESCAPE '!'
     ORDER BY id DESC LIMIT ?`,
    query.before ?? Number.MAX_SAFE_INTEGER,
    scope,
    identity,
    channel,
    containing(q),
    query.limit,
  );
}
