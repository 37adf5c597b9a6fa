import type { Readable } from "node:stream";
import type { Clock } from "../protocol/index.ts";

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

export interface Deadline {
  clock: Clock;
  ms: number;
  /** Thrown when the time is up. */
  late: Error;
  signal?: AbortSignal;
}

/** Gives up at the deadline or on the signal, even if `work` ignores the signal that it gets. */
export async function within<T>(
  { clock, ms, late, signal }: Deadline,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  signal?.throwIfAborted();
  const controller = new AbortController();
  const stopped = new Promise<never>((_, reject) => {
    controller.signal.addEventListener("abort", () => reject(controller.signal.reason));
  });
  const stop = () => controller.abort(signal?.reason);
  signal?.addEventListener("abort", stop);
  const cancel = clock.after(ms, () => controller.abort(late));
  try {
    return await Promise.race([stopped, work(controller.signal)]);
  } finally {
    cancel();
    signal?.removeEventListener("abort", stop);
  }
}
