import { callsOf } from "../../agent/progress.ts";
import {
  type EventOf,
  HubError,
  identityOf,
  type Message,
  type ToolCall,
} from "../../protocol/index.ts";
import { audit } from "../../store/audit.ts";
import type { Tx } from "../../store/db.ts";
import { type Handoff, insertHandoff, openFrom, type Work } from "../../store/handoffs.ts";
import { newId } from "../../store/ids.ts";
import { arrive } from "../../store/inbox.ts";
import type { Request } from "../../store/runs.ts";
import { commit } from "../commit.ts";
import type { Run, Services } from "../hub.ts";

export const MINUTE = 60_000;
export const HOUR = 60 * MINUTE;
const MOST_OPEN = 5;
const ID_PREFIX = "hand";

export type Report = Omit<EventOf<"agent.handoff">, "type" | "seq" | "at" | "run">;

/** A handoff's ending comes back as a call with the handoff's own id. */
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

/** Puts a run's handoff into the log and the audit trail. */
export async function report(tx: Tx, run: Run, { reason, ...detail }: Report): Promise<void> {
  await commit(tx, run, { type: "agent.handoff", reason, ...detail });
  await audit(tx, {
    action: "handoff",
    actor: `agent:${run.agent}`,
    subject: identityOf(run.request.requester),
    conversation: run.conversation.id,
    run: run.id,
    why: reason,
    detail,
  });
}

interface Opening extends Pick<Work, "to" | "reason" | "away" | "remote"> {
  kind: Handoff["kind"];
  linked?: string;
  /** The time until its deadline. */
  ms: number;
}

/** Stores work that leaves a run. From here on, its conversation is owed an ending. */
export async function openHandoff(tx: Tx, services: Services, run: Run, opening: Opening) {
  const { kind, linked = null, ms, ...what } = opening;
  const { id: conversation, channel } = run.conversation;
  const request = { ...run.request, hops: nextHop(services, run) };
  const open = await openFrom(tx, conversation);
  if (open.length >= MOST_OPEN) {
    throw new HubError("too_many_pending", `${MOST_OPEN} handoffs are open here already. Say so.`);
  }
  const twin = open.find((it) =>
    kind === "person"
      ? it.kind === kind
      : it.work.to === what.to && (kind === "channel" || it.work.reason === what.reason),
  );
  if (twin) throw new HubError("already_pending", `This is with ${twin.work.to} already. Say so.`);

  const handoff: Handoff = {
    id: newId(ID_PREFIX, tx.now),
    kind,
    state: "open",
    conversation,
    run: run.id,
    linked,
    at: tx.now,
    dueAt: tx.now + ms,
    work: { ...what, from: run.agent, request, channel },
  };
  await insertHandoff(tx, handoff);
  const { to, reason } = what;
  await report(tx, run, {
    kind,
    status: "opened",
    from: run.agent,
    to,
    reason,
    handoff: handoff.id,
  });
  tx.notify({ type: "due" });
  return handoff;
}

/** The request of the run that works on a handoff. It has the requester's rights, and no more. */
export function childRequest({ id, run, work }: Handoff): Request {
  const { requester, address, tools, ceiling, origin, hops } = work.request;
  return { requester, address, tools, ceiling, origin, hops, parent: run, handoff: id };
}

/** Starts the run that works on a handoff. */
export async function startChild(
  tx: Tx,
  { id, work }: Handoff,
  child: { conversation: string; request: Request; content: string },
): Promise<void> {
  const { conversation, request, content } = child;
  const author = work.request.requester;
  const message: Message = { id, role: "user", content, author };
  const arrival = { key: `${id} start`, conversation, identity: identityOf(author) };
  await arrive(tx, arrival, { state: "waiting", item: { kind: "turn", message, request } });
}
