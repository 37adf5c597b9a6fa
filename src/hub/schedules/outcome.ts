import type { Outcome } from "../../agent/context.ts";
import { headOf } from "../../agent/exchanges.ts";
import { type ErrorShape, identityOf, type Message } from "../../protocol/index.ts";
import { pendingApprovals } from "../../store/approvals.ts";
import { conversationAt, getConversation, openConversation } from "../../store/conversations.ts";
import type { Tx } from "../../store/db.ts";
import { handoffsOfRun, openFrom } from "../../store/handoffs.ts";
import { newId } from "../../store/ids.ts";
import { arrive, waitingIn } from "../../store/inbox.ts";
import {
  claimAlert,
  type Last,
  lockSchedule,
  type Schedule,
  saveState,
} from "../../store/schedules.ts";
import { admins, dmOf } from "../access.ts";
import { today } from "../budgets.ts";
import type { Letter } from "../delivery/index.ts";
import type { Run, Services } from "../hub.ts";
import { literal } from "../markup.ts";
import { agentAt, occurrenceOf } from "./places.ts";

const ALERTS_A_DAY = 5;
const ALERT_TAG = "schedule alert ";
/** Of a result, as much is kept in view for follow-up questions. */
const NOTED_CHARACTERS = 8000;

export function titleOf({ id, job }: Schedule): string {
  const head = headOf(job.prompt, 60);
  return `\`${id}\` “${literal(head)}${head === job.prompt ? "" : "…"}”`;
}

export function statusAfter({ ending }: Outcome): Last["status"] {
  if (ending === "answered") return "succeeded";
  return ending === "waiting" || ending === "stopped" ? ending : "failed";
}

/** Records how a run in an occurrence's conversation ended. After an approval, it is the second. */
export async function recordRun(
  tx: Tx,
  services: Services,
  run: Run,
  end: Outcome & { reply: string },
): Promise<void> {
  const occurrence = occurrenceOf(run.conversation);
  const stored = occurrence && (await lockSchedule(tx, occurrence.id));
  if (!occurrence || !stored) return;
  const conversation = run.conversation.id;
  const schedule = stored.running === conversation ? { ...stored, running: null } : stored;
  const last = { at: occurrence.at, conversation, run: run.id };
  const status = statusAfter(end);
  if (status === "failed") {
    const error = { code: end.error?.code ?? end.ending, message: headOf(end.reply, 1000) };
    return fail(tx, services, schedule, { ...last, error });
  }
  const patience = services.config.limits.approvalHours * 3_600_000;
  const until = status === "waiting" ? tx.now + patience : undefined;
  await saveState(tx, { ...schedule, last: { ...last, status, until } });
  if (status === "waiting") await endVainWait(tx, services, conversation);
  // The config may have given the job another destination meanwhile.
  if (status === "succeeded" && schedule.to?.channel === run.conversation.channel) {
    await note(tx, services, schedule, headOf(end.reply, NOTED_CHARACTERS), run.agent);
  }
}

/** Ends an occurrence that waits for its handoffs, if they are over and no run will follow. */
export async function endVainWait(tx: Tx, services: Services, id: string): Promise<void> {
  const conversation = await getConversation(tx, id);
  const occurrence = conversation?.run === null ? occurrenceOf(conversation) : undefined;
  const schedule = occurrence && (await lockSchedule(tx, occurrence.id));
  if (schedule?.last?.status !== "waiting" || schedule.last.conversation !== id) return;
  const { at, run = "" } = schedule.last;
  const ended = (await handoffsOfRun(tx, run)).find(({ state }) => state !== "resolved");
  const goesOn =
    (await openFrom(tx, id)).length > 0 ||
    (await pendingApprovals(tx, id)).length > 0 ||
    (await waitingIn(tx, id)).some(({ item }) => item.kind === "turn");
  if (!ended || goesOn) return;
  const last = { at, conversation: id, run };
  if (ended.state === "stopped") {
    return saveState(tx, { ...schedule, last: { ...last, status: "stopped" } });
  }
  const message = `Its handoff to ${ended.work.to} is closed. ${ended.work.outcome}`;
  await fail(tx, services, schedule, { ...last, error: { code: "handoff_failed", message } });
}

/** Learns of a letter that could not be delivered: a job's result, or an alert about it. */
export async function recordUndelivered(
  tx: Tx,
  services: Services,
  letter: Letter,
  reason: string,
): Promise<void> {
  if (letter.tag?.startsWith(ALERT_TAG)) {
    return alertInPlace(tx, services, letter.tag.slice(ALERT_TAG.length));
  }
  const { run, conversation } = letter;
  const stored = run && conversation && (await getConversation(tx, conversation));
  const occurrence = stored && occurrenceOf(stored);
  const schedule = occurrence && (await lockSchedule(tx, occurrence.id));
  if (!occurrence || !schedule) return;
  const error = { code: "undelivered", message: `Its result could not be posted. ${reason}` };
  await fail(tx, services, schedule, { at: occurrence.at, conversation, run, error });
}

/** Stores a failure, and tells whoever can act on it, once a day. */
export async function fail(
  tx: Tx,
  services: Services,
  schedule: Schedule,
  last: Omit<Last, "status"> & { error: ErrorShape },
): Promise<void> {
  const { id, job, to } = schedule;
  const { code, message } = last.error;
  await saveState(tx, { ...schedule, last: { ...last, status: "failed" } });
  if (!(await claimAlert(tx, schedule, today(services), ALERTS_A_DAY))) return;
  services.log.warn({ schedule: id, code }, "A scheduled job failed");

  const alert = (title: string) =>
    `The scheduled job ${title} failed: ${literal(message)}\n\nFurther failures today are shown only in \`/schedules\` and the API.`;
  if (to?.address.platform === "api") return note(tx, services, schedule, alert(titleOf(schedule)));
  const owner = identityOf(job.owner);
  const overseers = await admins(tx, services.config);
  const reachable = services.adapters.has(job.owner.platform) && code !== "forbidden";
  // Admins have just had the budget's own alert.
  const told = (identity: string) => code === "over_budget" && overseers.includes(identity);
  for (const identity of reachable ? [owner] : overseers) {
    if (told(identity)) continue;
    await services.delivery.post(tx, {
      to: dmOf(identity),
      text: alert(reachable ? titleOf(schedule) : `\`${id}\` of ${literal(owner)}`),
      conversation: last.conversation,
      // An erasure finds the letter by this.
      requester: job.owner,
      tag: reachable ? ALERT_TAG + id : undefined,
    });
  }
}

/** A bot cannot write to someone who has closed their DMs, or on Telegram never opened one. */
async function alertInPlace(tx: Tx, { delivery }: Services, id: string) {
  const schedule = await lockSchedule(tx, id);
  const address = schedule?.to?.address;
  if (!schedule || !address || address.dm) return;
  const { owner } = schedule.job;
  await delivery.post(tx, {
    to: address,
    text: `The scheduled job \`${id}\` failed, and I cannot write to its owner. See \`/schedules\`.`,
    mentions: owner.platform === address.platform ? [owner.id] : undefined,
  });
}

/**
 * Copies what a job has said into the destination's own conversation, where people answer it. A
 * channel where nobody has spoken to the bot needs none: a reply there brings the post along.
 */
async function note(
  tx: Tx,
  { config }: Services,
  schedule: Schedule,
  text: string,
  agent?: string,
) {
  const { id, job, to } = schedule;
  if (!to) return;
  let conversation = await conversationAt(tx, to.channel, to.address);
  if (!conversation && !to.address.dm) return;
  conversation ??= await openConversation(tx, { ...to, firstAgent: await agentAt(tx, config, to) });
  const said = [
    { role: "user", content: `[A scheduled job ran: ${JSON.stringify(headOf(job.prompt, 300))}]` },
    { role: "assistant", content: text, agent },
  ] as const;
  for (const words of said) {
    // Outside a run, only the author tells an erasure whose words these are.
    const signed = { ...words, author: job.owner, meta: { schedule: id } };
    const message: Message = { ...signed, id: newId("msg", tx.now) };
    const arrival = { key: message.id, conversation, identity: identityOf(job.owner) };
    await arrive(tx, arrival, { state: "waiting", item: { kind: "note", message } });
  }
}
