import { type Failure, PlatformError } from "../../protocol/index.ts";

/** Ends work that is no longer this node's to do. Whoever owns it next carries on. */
export class Halt extends Error {}

/** Anything that an adapter throws by mistake may have come after the request left. */
export function failureOf(error: unknown): Failure {
  return error instanceof PlatformError ? error.failure : { kind: "uncertain" };
}

/** Whether a call failed because its message was deleted. */
export function isGone(error: unknown): boolean {
  const failure = failureOf(error);
  return failure.kind === "permanent" && failure.because === "gone";
}

/** Half a second after the first failure, doubling up to `most`, and spread a little. */
export function backoff(failures: number, most: number): number {
  return Math.min(250 * 2 ** failures, most) * (1 - Math.random() / 4);
}
