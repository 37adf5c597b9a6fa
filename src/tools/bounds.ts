import type { Readable } from "node:stream";

/** Reads a stream to its end, or closes it once it has passed `limit` bytes. */
export async function readUpTo(stream: Readable, limit: number) {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of stream) {
    chunks.push(chunk);
    size += chunk.length;
    if (size > limit) break;
  }
  return { bytes: Buffer.concat(chunks, Math.min(size, limit)), whole: size <= limit };
}
