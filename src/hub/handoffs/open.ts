import { type EventOf, HubError, identityOf, type Message } from "../../protocol/index.ts";
import { audit } from "../../store/audit.ts";
import type { Tx } from "../../store/db.ts";
import { type Handoff, insertHandoff, openFrom, type Work } from "../../store/handoffs.ts";
import { newId } from "../../store/ids.ts";
import { arrive } from "../../store/inbox.ts";
import type { Request } from "../../store/runs.ts";
import { commit } from "../commit.ts";
import type { Run, Services } from "../hub.ts";
import { ID_PREFIX, nextHop } from "./hops.ts";

export const MINUTE = 60_000;
export const HOUR = 60 * MINUTE;
const MOST_OPEN = 5;

type Report = Omit<EventOf<"agent.handoff">, "type" | "seq" | "at" | "run">;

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
  // A conversation is with one set of people, and once in each channel. Questions may differ.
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

interface Child {
  conversation: string;
  content: string;
  /** Where it answers, and how. */
  answering: Pick<Partial<Request>, "address" | "origin" | "replyTo" | "quiet">;
}

/** Starts the run that works on a handoff. It has the requester's rights, and no more. */
export async function startChild(tx: Tx, { id, run, work }: Handoff, child: Child): Promise<void> {
  const { conversation, content, answering } = child;
  const { requester, address, tools, ceiling, origin, hops } = work.request;
  const inherited = { requester, address, tools, ceiling, origin, hops };
  const request = { ...inherited, ...answering, parent: run, handoff: id };
  const message: Message = { id, role: "user", content, author: requester };
  const arrival = { key: `${id} start`, conversation, identity: identityOf(requester) };
  await arrive(tx, arrival, { state: "waiting", item: { kind: "turn", message, request } });
}
