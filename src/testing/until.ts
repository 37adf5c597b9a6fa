import { setTimeout as sleep } from "node:timers/promises";

type Missing = undefined | null | false | 0 | "";

/** Waits for `probe` to give something truthy, and gives that. */
export async function until<T>(
  probe: () => T | Missing | Promise<T | Missing>,
  timeoutMs = 20_000,
): Promise<T> {
  const deadline = Date.now() + timeoutMs;
  for (;;) {
    const found = await probe();
    if (found) return found;
    if (Date.now() > deadline) throw new Error(`Waited ${timeoutMs} ms for: ${probe}`);
    await sleep(10);
  }
}
