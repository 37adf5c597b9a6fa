import { headOf } from "../agent/exchanges.ts";
import { inputOf, isSameCall } from "../agent/guards.ts";
import { saidIn } from "../agent/progress.ts";
import {
  type Author,
  HubError,
  identityOf,
  type Result,
  type Role,
  type ToolCall,
  textOf,
} from "../protocol/index.ts";
import {
  type Approval,
  type Decision,
  getApproval,
  insertApproval,
  pendingApprovals,
  settleApproval,
} from "../store/approvals.ts";
import { audit } from "../store/audit.ts";
import { guardConversation } from "../store/conversations.ts";
import { isRefusal, type Tx } from "../store/db.ts";
import { append } from "../store/events.ts";
import { getIdentity } from "../store/identities.ts";
import { newId } from "../store/ids.ts";
import { arrive } from "../store/inbox.ts";
import type { Approvers } from "../tools/define.ts";
import { closeCards, placesFor, postCards } from "./approval-cards.ts";
import { commit } from "./commit.ts";
import type { Feature, Run, Services } from "./hub.ts";
import { literal } from "./markup.ts";

const MOST_PENDING = 20;

/**
 * Why the agent is making its calls: in its own words if it gave any, or else in those with which
 * the requester asked for this work. Never in anyone else's, since it is stored as the requester's.
 */
export function whyOf({ log, id, request }: Run): string {
  const requester = identityOf(request.requester);
  const asked = log.flatMap((event) => {
    if (event.type !== "agent.message.created" || !event.message.author) return [];
    const forThis = event.run === id || (event.run && event.run === request.parent);
    if (!forThis || identityOf(event.message.author) !== requester) return [];
    return event.message.forwardedFrom ? "They forwarded a message." : textOf(event.message);
  });
  const why = saidIn(log, id, "assistant").at(-1) ?? asked.at(-1);
  return headOf(why ?? "It carries on an earlier request.", 300);
}

/** Stores a call for someone to decide on. Its cards go out when the run has said its part. */
export async function requestApproval(
  tx: Tx,
  services: Services,
  run: Run,
  { call, approvers: rule, note = "" }: { call: ToolCall; approvers: Approvers; note?: string },
): Promise<Result> {
  const conversation = run.conversation.id;
  const pending = await pendingApprovals(tx, conversation);
  if (pending.some(({ action }) => isSameCall(call, { ...action, name: action.tool }))) {
    throw new HubError("already_pending", "This same call is waiting for approval. Say so.");
  }
  if (pending.length >= MOST_PENDING) {
    throw new HubError("too_many_pending", `${MOST_PENDING} calls already wait for approval here.`);
  }
  const { request } = run;
  const named = rule === "requester" ? [identityOf(request.requester)] : rule;
  const approvers = Array.isArray(named) ? named : "admin";
  const id = newId("apr", tx.now);
  const why = note + whyOf(run);
  const expiresAt = tx.now + services.config.limits.approvalHours * 3_600_000;
  const cards = await placesFor(tx, services, run, approvers);
  const action = { run: run.id, tool: call.name, arguments: call.arguments, why, request };
  await insertApproval(tx, {
    id,
    conversation,
    state: "pending",
    expiresAt,
    action: { ...action, approvers, cards },
  });
  await commit(tx, run, {
    type: "agent.approval.requested",
    approval: id,
    call: call.id,
    tool: call.name,
    input: inputOf(call),
    why,
    expiresAt,
  });
  await audit(tx, {
    action: "approval.requested",
    actor: `agent:${run.agent}`,
    subject: identityOf(request.requester),
    conversation,
    run: run.id,
    why,
    detail: { approval: id, tool: call.name, input: inputOf(call) },
  });
  return { status: "pending", output: "This call waits for approval and has not run." };
}

interface Verdict {
  id: string;
  decision: Decision;
  /** Absent when it expires or is withdrawn. */
  by?: Author & { role: Role | undefined };
  reason?: string;
}

/** Decides an approval, once. The outcome goes through the inbox and starts a child run. */
export async function decide(tx: Tx, services: Services, verdict: Verdict): Promise<Approval> {
  const { id, decision, reason } = verdict;
  const approval = await getApproval(tx, id);
  if (!approval) throw new HubError("not_found", "There is no such approval.");
  if (verdict.by && !(await mayDecide(tx, approval, verdict.by))) {
    throw new HubError("forbidden", "You are not one of those who can decide this.");
  }
  const by = verdict.by && {
    platform: verdict.by.platform,
    id: verdict.by.id,
    name: verdict.by.name,
  };
  if (
    by &&
    (approval.state === "expire" || (approval.state === "pending" && tx.now >= approval.expiresAt))
  ) {
    throw new HubError("expired", "This request has expired.");
  }
  // The conversation before the approval, as everywhere, so that two never wait for each other.
  await guardConversation(tx, approval.conversation);
  const actor = by ? identityOf(by) : "hub";
  if (!(await settleApproval(tx, id, decision, actor))) {
    throw new HubError("already_decided", "This has been decided already.");
  }

  const { conversation, action } = approval;
  const subject = identityOf(action.request.requester);
  await append(tx, conversation, [
    { type: "agent.approval.decided", approval: id, decision, by, reason },
  ]);
  await audit(tx, {
    action: "approval.decided",
    actor,
    subject,
    conversation,
    run: action.run,
    why: reason ?? action.why,
    detail: { approval: id, tool: action.tool, decision, reason },
  });
  const verb = { approve: "Approved", deny: by ? "Denied" : "Withdrawn", expire: "Expired" }[
    decision
  ];
  const outcome = `${verb}${by ? ` by ${by.name}` : ""}${reason ? `: ${reason}` : ""}`;
  await closeCards(tx, services, approval, { outcome, actor });
  if (decision === "expire") {
    const text = `Nobody approved ${literal(action.tool)} in time, so it did not run.`;
    await services.delivery.post(tx, { conversation, to: action.request.address, text });
  }
  // A plain yes names nobody, so that the approver's erasure can leave this conversation alone.
  const told = decision === "approve" && !reason ? verb : outcome;
  const content = `[The pending call of ${action.tool}: ${told}.${decision === "approve" ? "" : " It did not run."}]`;
  const message = { id, role: "user", content } as const;
  const call =
    decision === "approve" ? { id, name: action.tool, arguments: action.arguments } : undefined;
  const request = { ...action.request, parent: action.run, approved: call?.id };
  await arrive(
    tx,
    { key: id, conversation, identity: subject },
    // An expiry costs no model call.
    {
      state: "waiting",
      item: by ? { kind: "turn", message, request, call } : { kind: "note", message },
    },
  );
  return { ...approval, state: decision };
}

/** Takes back calls that are no longer wanted. It costs no model call. */
export async function withdraw(tx: Tx, services: Services, waiting: Approval[], reason: string) {
  for (const { id, conversation } of waiting) {
    await guardConversation(tx, conversation);
    // Someone may have decided it since the list was read.
    if ((await getApproval(tx, id))?.state !== "pending") continue;
    await decide(tx, services, { id, decision: "deny", reason });
  }
}

/** An admin's token stands in for anyone, so that a request is never left without a decider. */
async function mayDecide(tx: Tx, { action }: Approval, by: NonNullable<Verdict["by"]>) {
  if (by.role === "admin" && (action.approvers === "admin" || by.platform === "api")) return true;
  if (action.approvers === "admin" || !action.approvers.includes(identityOf(by))) return false;
  const known = await getIdentity(tx, identityOf(by));
  return known?.role !== "blocked" && known?.standing !== "anonymous";
}

export function approvals(services: Services): Feature {
  const { db, clock } = services;
  return {
    async click(tx, { value, author }, role) {
      const [decision, id = ""] = value.split(" ");
      if (decision !== "approve" && decision !== "deny") return undefined;
      try {
        await decide(tx, services, { id, decision, by: { ...author, role } });
        return "";
      } catch (error) {
        if (!isRefusal(error)) throw error;
        return error.message;
      }
    },

    async finishing(tx, run, { ending }) {
      if (
        !run.log.some((it) => it.type === "agent.tool.finished" && it.result.status === "pending")
      )
        return;
      const pending = await pendingApprovals(tx, run.conversation.id);
      const own = pending.filter(({ action }) => action.run === run.id);
      if (ending === "stopped") return withdraw(tx, services, own, "Its run was stopped.");
      for (const approval of own) await postCards(tx, services, approval);
    },

    async tick() {
      for (const { id, expiresAt } of await pendingApprovals(db)) {
        if (expiresAt > clock.now()) return expiresAt;
        await db
          .transact((tx) => decide(tx, services, { id, decision: "expire" }))
          .catch((error) => {
            // Another node was quicker.
            if (!(error instanceof HubError && error.code === "already_decided")) throw error;
          });
      }
      return undefined;
    },
  };
}
