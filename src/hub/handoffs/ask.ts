import { z } from "zod";
import type { Outcome } from "../../agent/context.ts";
import { type Ending, HubError, identityOf } from "../../protocol/index.ts";
import { openConversation } from "../../store/conversations.ts";
import type { Tx } from "../../store/db.ts";
import { getHandoff, type Handoff, handoffsOfRun, openIn } from "../../store/handoffs.ts";
import { newId } from "../../store/ids.ts";
import { defineAct } from "../built-in.ts";
import type { HubTool, Run, Services } from "../hub.ts";
import { closeHandoff, pendingFor } from "./close.ts";
import { hopsOf, isReturn } from "./hops.ts";
import { HOUR, MINUTE, openHandoff, startChild } from "./open.ts";
import { askTargets, choose } from "./targets.ts";

/**
 * The asking run ends at once, so it holds no place that its child may need. When the answer is in,
 * a new run makes the same call again, and that call has the answer as its result.
 */
export function askTool(services: Services): HubTool {
  const { config } = services;
  return defineAct({
    name: "ask_agent",
    description: "Asks another agent, and gives its answer. It sees nothing but the question.",
    input: z.object({ agent: z.string(), question: z.string().trim().min(1).max(8000) }),
    when: (run) => isReturn(run) || askTargets(config, run).length > 0,
    async act(tx, { agent, question }, run, call) {
      if (isReturn(run, call.id)) return answersTo(tx, call.id);
      const target = choose(askTargets(config, run), agent);
      if (target.kind === "agent") await askHere(tx, services, run, agent, question);
      else {
        const opening = { to: agent, reason: question, remote: {}, ms: target.minutes * MINUTE };
        await openHandoff(tx, services, run, { kind: "ask", ...opening });
      }
      return { pending: `${agent} has been asked. Its answer will follow.` };
    },
  });
}

async function askHere(tx: Tx, services: Services, run: Run, to: string, reason: string) {
  const { address, replyTo } = run.request;
  const id = newId("conv", tx.now);
  const conversation = await openConversation(tx, {
    id,
    channel: run.conversation.channel,
    address,
    thread: id,
    firstAgent: to,
    pinned: true,
  });
  const ms = services.config.limits.approvalHours * HOUR;
  const handoff = await openHandoff(tx, services, run, { kind: "ask", to, reason, linked: id, ms });
  const answering = { replyTo, quiet: true } as const;
  await startChild(tx, handoff, { conversation, answering, content: questionOf(handoff) });
}

export function questionOf({ work }: Handoff): string {
  return `[The agent ${work.from} asks you this, and your reply goes to it alone.]\n${work.reason}`;
}

async function answersTo(tx: Tx, id: string): Promise<string> {
  const last = await getHandoff(tx, id);
  if (!last) throw new HubError("not_found", "The answer is no longer stored.");
  const asks = (await handoffsOfRun(tx, last.run)).filter(({ kind }) => kind === "ask");
  const answers = asks.map(({ state, work }) =>
    state === "resolved"
      ? `${work.to} answered:\n${work.outcome}`
      : `${work.to} gave no answer. ${work.outcome}`,
  );
  if (asks.some(({ state }) => state === "resolved")) return answers.join("\n\n");
  throw new HubError("no_answer", answers.join("\n"));
}

/** At its step limit, a run answers with what it has. */
export const isAnswer = (ending: Ending) => ending === "answered" || ending === "step_limit";

/** The end of an asked agent's run answers the question, unless it still waits for something. */
export async function takeAnswer(
  tx: Tx,
  services: Services,
  run: Run,
  { ending, reply }: Outcome & { reply: string },
): Promise<void> {
  const handoff = await openIn(tx, run.conversation.id);
  if (handoff?.kind !== "ask") return;
  const answered = isAnswer(ending);
  if (ending === "waiting" || (answered && (await pendingFor(tx, handoff)).any)) return;
  await closeHandoff(tx, services, handoff, {
    state: answered ? "resolved" : ending === "stopped" ? "stopped" : "failed",
    outcome: reply,
    authors: [identityOf(run.request.requester)],
    actor: `agent:${run.agent}`,
    hops: hopsOf(run),
  });
}
