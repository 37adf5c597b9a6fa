import type { Message } from "../protocol/index.ts";
import type { Queries, Tx } from "./db.ts";

export interface Blob {
  id: string;
  bytes: Buffer;
  conversation?: string;
  /** The identity that it came from, for erasure. */
  identity?: string;
}

export async function putBlob(tx: Tx, blob: Blob): Promise<void> {
  await tx.run(
    `INSERT INTO blobs (id, conversation, identity, bytes, at) VALUES (?, ?, ?, ?, ?)
     ON CONFLICT DO NOTHING`,
    blob.id,
    blob.conversation,
    blob.identity,
    blob.bytes,
    tx.now,
  );
}

/** A conversation can read its own blobs and the shared ones, and no others. */
export async function getBlob(db: Queries, conversation: string | undefined, id: string) {
  const row = await db.get<{ bytes: Buffer }>(
    "SELECT bytes FROM blobs WHERE id = ? AND (conversation = ? OR conversation IS NULL)",
    id,
    conversation,
  );
  return row?.bytes;
}

export async function dropBlob(tx: Tx, id: string): Promise<void> {
  await tx.run("DELETE FROM blobs WHERE id = ?", id);
}

export async function dropFiles(tx: Tx, { content }: Message): Promise<void> {
  if (typeof content === "string") return;
  for (const part of content) if (part.type !== "text") await dropBlob(tx, part.blob);
}
