import type { Audience } from "./audience.ts";
import type { Queries, Tx } from "./db.ts";
import { among } from "./sql.ts";
import type { Payer } from "./usage.ts";

/** A passage that has no vector yet. */
export interface Unembedded extends Payer {
  id: number;
  text: string;
}

export function unembedded(db: Queries, now: number, limit: number) {
  return db.all<Unembedded>(
    `SELECT p.id, p.text, p.identity, c.channel,
       CASE p.agent WHEN '' THEN c.first_agent ELSE p.agent END AS agent
     FROM passages p CROSS JOIN conversations c
     WHERE c.id = p.conversation AND p.embed_at <= ? ORDER BY p.embed_at LIMIT ?`,
    now,
    limit,
  );
}

/** Keeps every node off a passage until then. Gives false if another was first. */
export async function postponeEmbedding(tx: Tx, id: number, until: number): Promise<boolean> {
  const sql = "UPDATE passages SET embed_at = ? WHERE id = ? AND embed_at <= ?";
  return (await tx.run(sql, until, id, tx.now)) > 0;
}

/** Puts off a passage that the model would not take. */
export async function shelve(tx: Tx, id: number, until: number): Promise<void> {
  await tx.run("UPDATE passages SET embed_at = ? WHERE id = ? AND embed_at IS NOT NULL", until, id);
}

/** Keeps a vector at one byte a dimension, unless its passage has gone meanwhile. */
export async function putVector(tx: Tx, id: number, model: string, vector: Float32Array) {
  const row = await tx.get<{ scope: string }>(
    "UPDATE passages SET embed_at = NULL WHERE id = ? RETURNING scope",
    id,
  );
  if (!row) return;
  const peak = vector.reduce((most, value) => Math.max(most, Math.abs(value)), 0) || 1;
  const bytes = new Int8Array(vector.map((value) => Math.round((value * 127) / peak)));
  await tx.run(
    `INSERT INTO vectors (passage, scope, model, norm, bytes) VALUES (?, ?, ?, ?, ?)
     ON CONFLICT DO NOTHING`,
    id,
    row.scope,
    model,
    Math.hypot(...bytes) || 1,
    Buffer.from(bytes.buffer),
  );
}

/** Vectors of two models cannot be compared, so a new model starts again. */
export async function adoptModel(tx: Tx, model: string): Promise<void> {
  const sample = await tx.get<{ model: string }>("SELECT model FROM vectors LIMIT 1");
  if (!sample || sample.model === model) return;
  await tx.run("DELETE FROM vectors");
  await tx.run("UPDATE passages SET embed_at = 0");
}

export async function hasMoreVectors(db: Queries, { sees }: Audience, than: number) {
  const sql = `SELECT 1 FROM vectors WHERE scope IN ${among(sees)} LIMIT 1 OFFSET ?`;
  return (await db.get(sql, ...sees, than)) !== undefined;
}

export interface Search {
  scopes: string[];
  vector: Float32Array;
  /** The least similarity that counts. */
  least: number;
  limit: number;
}

/**
 * The ids of the passages that are nearest by cosine, the nearest first, among each scope's latest
 * 200,000. It may travel to a thread as source text, so it uses nothing but its arguments.
 */
export async function scanVectors(all: Queries["all"], search: Search): Promise<number[]> {
  const { vector, least, limit } = search;
  const [slice, most] = [500, 200_000];
  const norm = Math.hypot(...vector) || 1;
  const best: { id: number; similarity: number }[] = [];
  for (const scope of search.scopes) {
    let before: number | undefined = Number.MAX_SAFE_INTEGER;
    for (let read = 0; before !== undefined && read < most; read += slice) {
      const rows: { id: number; norm: number; bytes: Buffer }[] = await all(
        `SELECT passage AS id, norm, bytes FROM vectors WHERE scope = ? AND passage < ?
         ORDER BY passage DESC LIMIT ${slice}`,
        scope,
        before,
      );
      for (const { id, norm: length, bytes } of rows) {
        if (bytes.length !== vector.length) continue;
        const stored = new Int8Array(bytes.buffer, bytes.byteOffset, bytes.length);
        let dot = 0;
        for (let at = 0; at < stored.length; at++) dot += (vector[at] ?? 0) * (stored[at] ?? 0);
        const similarity = dot / (norm * length);
        if (similarity >= least) best.push({ id: Number(id), similarity });
      }
      best.sort((a, b) => b.similarity - a.similarity).splice(limit);
      before = rows[slice - 1]?.id;
    }
  }
  return best.map(({ id }) => id);
}
