import { isDeepStrictEqual } from "node:util";
import type { ToolCall } from "../protocol/index.ts";
import type { CallState } from "./progress.ts";

const ADVICE = " This same call has now failed twice. Change its arguments, or stop and say so.";

/** The arguments of a call as a value, or `undefined` if they are not JSON. */
export function inputOf(call: Pick<ToolCall, "arguments">): unknown {
  try {
    return JSON.parse(call.arguments.trim() || "{}");
  } catch {
    return undefined;
  }
}

/** The same tool with the same arguments, in whatever order and spacing. */
export function isSameCall(a: Omit<ToolCall, "id">, b: Omit<ToolCall, "id">): boolean {
  if (a.name !== b.name) return false;
  return a.arguments === b.arguments || isDeepStrictEqual(inputOf(a) ?? a, inputOf(b) ?? b);
}

/** What to add to the reason for a failure, if the run has failed in that way before. */
export function adviceOn(call: ToolCall, calls: CallState[]): string {
  const again = calls.some((it) => it.result?.status === "failed" && isSameCall(it.call, call));
  return again ? ADVICE : "";
}

/** The run's latest call is at least the third of its kind, and gave nothing new. */
export function isGoingInCircles(calls: CallState[]): boolean {
  return calls.some((state, index) => {
    const earlier = calls.slice(0, index).filter((it) => isSameCall(it.call, state.call));
    return earlier.length >= 2 && earlier.some((it) => gist(it) === gist(state));
  });
}

function gist({ result }: CallState) {
  return result?.status === "failed" ? result.error.code : result?.output;
}

/** An earlier write that may or may not have happened, which this call may be repeating. */
export function doubtAbout(call: ToolCall, run: string, calls: CallState[]) {
  const settled = calls.findLastIndex(
    (it) => it.result?.status === "done" && isSameCall(it.call, call),
  );
  const doubts = calls
    .slice(settled + 1)
    .filter((it) => it.result?.status === "failed" && it.result.error.code === "unknown_outcome");
  return (
    doubts.find((it) => isSameCall(it.call, call)) ??
    // A model that tries again at once may word its arguments differently.
    doubts.find((it) => it.run === run && it.call.name === call.name)
  );
}
