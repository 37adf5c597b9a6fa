import { identityOf } from "../../protocol/index.ts";
import type { Tx } from "../../store/db.ts";
import type { Handoff } from "../../store/handoffs.ts";
import { arrive, type Item, type Turn } from "../../store/inbox.ts";

/**
 * Once all the questions among a run's handoffs have ended, one of their calls is made again, and
 * has all the answers as its result.
 */
export async function returnAnswers(tx: Tx, ofRun: Handoff[]): Promise<void> {
  const asks = ofRun.filter(({ kind }) => kind === "ask");
  const last = asks.findLast(({ state }) => state !== "stopped");
  if (!last || asks.some(({ state }) => state === "open")) return;
  const { id, run, work } = last;
  const hops = Math.max(...asks.map((ask) => ask.work.request.hops));
  const input = { agent: work.to, question: work.reason };
  await bringBack(tx, last, "[The pending call of ask_agent has ended.]", {
    request: { ...work.request, parent: run, approved: id, hops },
    call: { id, name: "ask_agent", arguments: JSON.stringify(input) },
  });
}

/** Tells the first agent of any ending but a question's answer. */
export function returnOutcome(tx: Tx, handoff: Handoff): Promise<void> {
  const { kind, state, work } = handoff;
  if (kind === "ask") return bringBack(tx, handoff, `[The question to ${work.to} was stopped.]`);
  const resolved = kind === "channel" && state === "resolved";
  const content = resolved
    ? `[${work.to} has resolved your handoff. Tell the requester its outcome: ${JSON.stringify(work.outcome)}]`
    : `[Your handoff to ${work.to} has ended, and you are answering again: ${JSON.stringify(work.outcome)}]`;
  // For any other ending the notice is enough, unless this work itself serves a handoff.
  const goesOn = resolved || (state !== "stopped" && work.request.handoff !== undefined);
  const request = { ...work.request, parent: handoff.run, approved: undefined };
  return bringBack(tx, handoff, content, goesOn ? { request } : undefined);
}

/** Puts the ending into the first conversation's inbox. With `turn`, it starts a run. */
async function bringBack(
  tx: Tx,
  { id, conversation, work }: Handoff,
  content: string,
  turn?: Pick<Turn, "request" | "call">,
): Promise<void> {
  const message = { id: `${id}_end`, role: "user", content } as const;
  const item: Item = turn ? { kind: "turn", message, ...turn } : { kind: "note", message };
  const arrival = { key: `${id} end`, conversation, identity: identityOf(work.request.requester) };
  await arrive(tx, arrival, { state: "waiting", item });
}
