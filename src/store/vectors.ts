import type { Audience } from "./audience.ts";
import type { Queries, Tx } from "./db.ts";
import type { Payer } from "./usage.ts";

/** Read and compared in one go, which takes about a millisecond. */
const SLICE = 200;
/** Of each scope, this many of the latest vectors are compared. */
const MOST_VECTORS = 200_000;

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
    normOf(bytes),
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

/**
 * The ids of an audience's passages that are nearest by cosine, the nearest first. It works in
 * slices and lets everything else run between them.
 */
export async function nearest(
  db: Queries,
  audience: Audience,
  query: { vector: Float32Array; least: number; limit: number; signal: AbortSignal },
): Promise<number[]> {
  const { vector, limit, signal } = query;
  const norm = normOf(vector);
  const best: { id: number; similarity: number }[] = [];
  for (const scope of audience.sees) {
    let before: number | undefined = Number.MAX_SAFE_INTEGER;
    for (let read = 0; before !== undefined && read < MOST_VECTORS; read += SLICE) {
      if (read > 0) await new Promise(setImmediate);
      signal.throwIfAborted();
      const rows: { id: number; norm: number; bytes: Buffer }[] = await db.all(
        `SELECT passage AS id, norm, bytes FROM vectors WHERE scope = ? AND passage < ?
         ORDER BY passage DESC LIMIT ${SLICE}`,
        scope,
        before,
      );
      for (const row of rows) {
        const similarity = dot(vector, row.bytes) / (norm * row.norm);
        if (similarity >= query.least) best.push({ id: row.id, similarity });
      }
      best.sort((a, b) => b.similarity - a.similarity).splice(limit);
      before = rows[SLICE - 1]?.id;
    }
  }
  return best.map(({ id }) => id);
}

function dot(vector: Float32Array, stored: Buffer): number {
  if (stored.length !== vector.length) return 0;
  const bytes = new Int8Array(stored.buffer, stored.byteOffset, stored.length);
  let sum = 0;
  for (let at = 0; at < bytes.length; at++) sum += (vector[at] ?? 0) * (bytes[at] ?? 0);
  return sum;
}

function normOf(vector: Float32Array | Int8Array): number {
  let sum = 0;
  for (const value of vector) sum += value * value;
  return Math.sqrt(sum) || 1;
}
