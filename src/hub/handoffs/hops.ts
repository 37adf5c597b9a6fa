import { callsOf } from "../../agent/progress.ts";
import { HubError, type ToolCall } from "../../protocol/index.ts";
import type { Run, Services } from "../hub.ts";

export const ID_PREFIX = "hand";

/** Whether a call is the repeated `ask_agent` that collects answers. It has a handoff's id. */
export function isReturn({ request }: Run, call: string | undefined = request.approved): boolean {
  return call === request.approved && call?.startsWith(`${ID_PREFIX}_`) === true;
}

/** The calls by which this run has passed work on. */
export function passedOn(run: Run): ToolCall[] {
  return callsOf(run.log, run.id)
    .filter(({ call }) => call.name === "handoff" || call.name === "ask_agent")
    .filter(({ call, result }) => result && result.status !== "failed" && !isReturn(run, call.id))
    .map(({ call }) => call);
}

/** The handoffs that a request has gone through, with this run's own. */
export function hopsOf(run: Run): number {
  return (run.request.hops ?? 0) + passedOn(run).length;
}

/** Counts one more hop, unless that is over the limit. */
export function nextHop({ config }: Services, run: Run): number {
  const hops = hopsOf(run) + 1;
  if (hops <= config.limits.hops) return hops;
  const message = `This request has been passed on ${hops - 1} times, and may be no more. Answer it yourself.`;
  throw new HubError("hop_limit", message);
}
