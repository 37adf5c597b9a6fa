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

/** A call that the platform understood and turned down, with its own code for why. */
export class PlatformRefusal extends PlatformError {
  readonly code: string | number;

  constructor(message: string, failure: Failure, code: string | number) {
    super(message, failure);
    this.code = code;
  }
}

/** Whether the platform turned a call down with one of these codes. */
export function refusedWith(error: unknown, ...codes: (string | number)[]): boolean {
  return error instanceof PlatformRefusal && codes.includes(error.code);
}

/** Whether a platform call failed in this way. */
export function failedAs(error: unknown, kind: Failure["kind"]): boolean {
  return error instanceof PlatformError && error.failure.kind === kind;
}

/**
 * The error for a call that got no answer. `kind` is `uncertain` for a call that shows something to
 * people, but even that is `temporary` if the request surely never left.
 */
export function unanswered(
  call: string,
  cause: unknown,
  kind: "temporary" | "uncertain",
): PlatformError {
  const message = `${call} failed: ${reasonOf(cause)}. If this goes on, check the network and the proxy.`;
  return new PlatformError(message, { kind: neverLeft(cause) ? "temporary" : kind });
}

/** The look-up, the connection or its certificate failed, so no request was written. */
function neverLeft(error: unknown): boolean {
  if (!(error instanceof Error)) return false;
  if ("syscall" in error && /^(connect|getaddrinfo)$/.test(String(error.syscall))) return true;
  return "code" in error && /CERT|SIGNATURE/.test(String(error.code));
}
