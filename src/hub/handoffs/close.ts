import { identityOf } from "../../protocol/index.ts";
import { pendingApprovals } from "../../store/approvals.ts";
import { audit } from "../../store/audit.ts";
import { lockConversation } from "../../store/conversations.ts";
import type { Queries, Tx } from "../../store/db.ts";
import { append } from "../../store/events.ts";
import {
  type Handoff,
  type HandoffEnding,
  handoffsOfRun,
  lockHandoff,
  openFrom,
  saveHandoff,
} from "../../store/handoffs.ts";
import { markIgnored, waitingIn } from "../../store/inbox.ts";
import { getRun, stopRun } from "../../store/runs.ts";
import { withdraw } from "../approvals.ts";
import type { Services } from "../hub.ts";
import { recordHandoffs } from "../schedules/outcome.ts";
import { tellEnding } from "./notices.ts";
import { returnAnswers, returnOutcome } from "./return.ts";

export interface Closing {
  state: HandoffEnding;
  /** The answer or outcome, or else a sentence on why there is none. */
  outcome: string;
  /** Posted in its place. It may hold a name, which is thus kept out of the log. */
  shown?: string;
  /** The identities whose words or names are in either, for an erasure. */
  authors?: string[];
  /** An identity, `agent:NAME`, or by default the hub. */
  actor?: string;
  /** The run that ends it, which is left to finish. */
  by?: string;
  /** The hops that its work has come to. */
  hops?: number;
  /** No notice is posted where it began, since the people there know. */
  unannounced?: boolean;
}

/**
 * The one way in which a handoff ends, and only once: its work stops, both sides are told, and the
 * ending goes through the inbox to where it began. Gives false if it had ended before.
 */
export async function closeHandoff(
  tx: Tx,
  services: Services,
  { id, conversation }: Pick<Handoff, "id" | "conversation">,
  closing: Closing,
): Promise<boolean> {
  // The conversation first, so that of two answers at once, the second sees the first.
  const origin = await lockConversation(tx, conversation);
  const open = await lockHandoff(tx, id);
  if (open?.state !== "open") return false;
  const { state, authors, actor = "hub", hops = 0 } = closing;
  const outcome = services.redactor.redact(closing.outcome);
  const request = { ...open.work.request, hops: Math.max(hops, open.work.request.hops) };
  const work = { ...open.work, request, outcome, authors, held: undefined, proposed: undefined };
  const handoff = { ...open, state, dueAt: tx.now, work };
  await saveHandoff(tx, handoff);

  const { kind, run } = handoff;
  const detail = { kind, status: state, from: work.from, to: work.to, handoff: id };
  await append(tx, conversation, [{ type: "agent.handoff", ...detail, reason: work.reason }]);
  const subject = identityOf(request.requester);
  await audit(tx, {
    action: "handoff",
    actor,
    subject,
    conversation,
    run,
    why: work.reason,
    detail,
  });
  // The next tick stops following it on the other hub.
  if (work.remote) tx.notify({ type: "due" });

  await stopWork(tx, services, handoff, closing.by);
  await tellEnding(tx, services, handoff, closing.shown ?? outcome, closing.unannounced);
  if (kind !== "ask" || state === "stopped") await returnOutcome(tx, handoff);
  // While the asking run lasts it may ask more, so its own end returns the answers.
  else if (origin?.run !== run) await returnAnswers(tx, await handoffsOfRun(tx, run));
  await recordHandoffs(tx, services, conversation, run);
  return true;
}

/** Ends handoffs at the wish of someone who needs no notice of that. */
export async function stopHandoffs(tx: Tx, services: Services, handoffs: Handoff[]) {
  const closing = { state: "stopped", outcome: "It was stopped.", unannounced: true } as const;
  for (const handoff of handoffs) await closeHandoff(tx, services, handoff, closing);
}

/** What is still under way for a handoff in its linked conversation, besides a run. */
export async function pendingFor(db: Queries, { id, linked }: Handoff) {
  if (!linked) return { turns: [], approvals: [], handoffs: [], any: false };
  const turns = (await waitingIn(db, linked)).filter(
    ({ item }) => item.kind === "turn" && item.request.handoff === id,
  );
  const approvals = (await pendingApprovals(db, linked)).filter(
    ({ action }) => action.request.handoff === id,
  );
  const handoffs = (await openFrom(db, linked)).filter(({ work }) => work.request.handoff === id);
  return { turns, approvals, handoffs, any: turns.length + approvals.length + handoffs.length > 0 };
}

/** Nothing goes on in the requester's name once the handoff is over. Others' runs are theirs. */
async function stopWork(tx: Tx, services: Services, handoff: Handoff, spared?: string) {
  const linked = handoff.linked && (await lockConversation(tx, handoff.linked));
  if (!linked) return;
  const running = linked.run && linked.run !== spared && (await getRun(tx, linked.run));
  if (running && running.request.handoff === handoff.id) await stopRun(tx, running.id);
  const { turns, approvals, handoffs } = await pendingFor(tx, handoff);
  const reason = "The request that it served has ended.";
  for (const { key } of turns) await markIgnored(tx, key, reason);
  await withdraw(tx, services, approvals, reason);
  for (const child of handoffs) {
    const unannounced = handoff.kind === "ask";
    await closeHandoff(tx, services, child, { state: "stopped", outcome: reason, unannounced });
  }
}
