import { z } from "zod";

/** The one shape of every failure: in API answers, tool results and run endings. */
export const errorSchema = z.object({ code: z.string(), message: z.string() });
export type ErrorShape = z.infer<typeof errorSchema>;

/** A failure whose message says what happened and what to do. Tools throw it to give a code. */
export class HubError extends Error implements ErrorShape {
  readonly code: string;

  constructor(code: string, message: string) {
    super(message);
    this.code = code;
  }
}

/** What the hub does about a failed platform call follows from its kind alone. */
export type Failure =
  /** Rate limited. `scope` names the `Allowance` that is spent; without it, the chat waits. */
  | { kind: "wait"; ms: number; scope?: string }
  /** It surely did not happen, and may work later. */
  | { kind: "temporary" }
  /** It may have happened: a timeout, a dropped connection or a 5xx after the request left. */
  | { kind: "uncertain" }
  /** It will never work as it is. `format`: try plain text. `gone`: that message was deleted. */
  | { kind: "permanent"; because?: "format" | "gone" }
  /** The channel has a new id, and the call should be made there. */
  | { kind: "moved"; channel: string };

/** The only error that an adapter throws. */
export class PlatformError extends Error {
  readonly failure: Failure;

  constructor(message: string, failure: Failure) {
    super(message);
    this.failure = failure;
  }
}

/** The words of anything that was thrown. */
export function reasonOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
