import { pause, type Surroundings } from "../protocol/index.ts";
import { explain, RequestFailure, unreadable } from "./failure.ts";
import type { Target } from "./targets.ts";

/** Each silence costs the whole idle limit, so it is given one try fewer. */
const ATTEMPTS = { temporary: 3, silent: 2, refused: 1, overflow: 1 };
const FIRST_WAIT_MS = 500;
const LONGEST_WAIT_MS = 20_000;

interface Terms {
  target: Target;
  signal: AbortSignal;
  /** Another model is ready to take over, which beats a long wait. */
  hasFallback?: boolean;
}

/** Repeats an attempt whose failure may pass, and turns the last failure into a `HubError`. */
export async function withRetries<T>(
  { clock, log }: Surroundings,
  { target, signal, hasFallback }: Terms,
  attempt: () => Promise<T>,
): Promise<T> {
  for (let attempts = 1; ; attempts++) {
    try {
      return await attempt();
    } catch (error) {
      signal.throwIfAborted();
      const failure = failureIn(error);
      if (!failure) throw error;
      const { kind, status, retryAfterMs } = failure;
      log.warn({ model: target.model, kind, status, attempts }, "A model request failed");
      const waitMs = retryAfterMs ?? FIRST_WAIT_MS * 2 ** (attempts - 1) * (1 - Math.random() / 4);
      if (attempts >= ATTEMPTS[kind] || (hasFallback && waitMs > LONGEST_WAIT_MS)) {
        throw explain(failure, target);
      }
      await pause(clock, Math.min(waitMs, LONGEST_WAIT_MS), signal);
    }
  }
}

/** The SDK wraps what its transport throws, and lets through what its JSON parser throws. */
function failureIn(error: unknown): RequestFailure | undefined {
  if (error instanceof RequestFailure) return error;
  if (error instanceof SyntaxError) return unreadable();
  return error instanceof Error && error.cause instanceof RequestFailure ? error.cause : undefined;
}
