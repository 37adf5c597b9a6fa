import type { Audience } from "./audience.ts";
import type { Queries, Tx } from "./db.ts";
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
  /** Whose run wrote it, and where. */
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
  const sql = `DELETE FROM facts WHERE scope IN ${among(keeps)} AND key = ? RETURNING ${COLUMNS}`;
  return tx.all<Fact>(sql, ...keeps, key);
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

/** For admins alone. */
export function dropFactById(tx: Tx, id: number) {
  return tx.get<Fact>(`DELETE FROM facts WHERE id = ? RETURNING ${COLUMNS}`, id);
}
