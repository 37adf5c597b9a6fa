import { randomUUID } from "node:crypto";

/** An id such as `run_lx2k9f0a3fa85f6457174562b3`. Its time comes first, which keeps indexes tight. */
export function newId(prefix: string, now: number): string {
  const random = randomUUID();
  return `${prefix}_${now.toString(36)}${random.slice(0, 8)}${random.slice(24)}`;
}
