import type { Outcome } from "../../agent/context.ts";
import { headOf } from "../../agent/exchanges.ts";
import type { ErrorShape } from "../../protocol/index.ts";
import { pendingApprovals } from "../../store/approvals.ts";
import { getConversation } from "../../store/conversations.ts";
import type { Tx } from "../../store/db.ts";
import { handoffsOfRun, openFrom } from "../../store/handoffs.ts";
import { waitingIn } from "../../store/inbox.ts";
import { type Last, lockSchedule, type Schedule, saveState } from "../../store/schedules.ts";
import type { Letter } from "../delivery/index.ts";
import type { Run, Services } from "../hub.ts";
import { alert } from "./alerts.ts";
import { note, occurrenceOf } from "./places.ts";

/** Of a result, as much is kept in view for follow-up questions. */
const NOTED_CHARACTERS = 8000;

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
  await saveEnding(tx, schedule, { ...last, status, until });
  if (status === "waiting") await recordHandoffs(tx, services, conversation, run.id);
  // The config may have given the job another destination meanwhile.
  if (status === "succeeded" && schedule.to?.channel === run.conversation.channel) {
    await note(tx, services, schedule, headOf(end.reply, NOTED_CHARACTERS), run.agent);
  }
}

/** Ends an occurrence if one of a run's handoffs came to nothing, and no other run will follow. */
export async function recordHandoffs(tx: Tx, services: Services, id: string, run: string) {
  const conversation = await getConversation(tx, id);
  const occurrence = conversation?.run === null ? occurrenceOf(conversation) : undefined;
  const schedule = occurrence && (await lockSchedule(tx, occurrence.id));
  if (!occurrence || !schedule) return;
  const ended = (await handoffsOfRun(tx, run)).find(({ state }) => state !== "resolved");
  const goesOn =
    (await openFrom(tx, id)).length > 0 ||
    (await pendingApprovals(tx, id)).length > 0 ||
    (await waitingIn(tx, id)).some(({ item }) => item.kind === "turn");
  if (!ended || goesOn) return;
  const last = { at: occurrence.at, conversation: id, run };
  if (ended.state === "stopped") return saveEnding(tx, schedule, { ...last, status: "stopped" });
  const message = `Its handoff to ${ended.work.to} is closed. ${ended.work.outcome}`;
  await fail(tx, services, schedule, { ...last, error: { code: "handoff_failed", message } });
}

/** Fails an occurrence, if the letter that could not be delivered was its result. */
export async function recordUndelivered(
  tx: Tx,
  services: Services,
  { run, conversation }: Letter,
  reason: string,
): Promise<void> {
  const stored = run && conversation && (await getConversation(tx, conversation));
  const occurrence = stored && occurrenceOf(stored);
  const schedule = occurrence && (await lockSchedule(tx, occurrence.id));
  if (!occurrence || !schedule) return;
  const error = { code: "undelivered", message: `Its result could not be posted. ${reason}` };
  await fail(tx, services, schedule, { at: occurrence.at, conversation, run, error });
}

/** Stores a failure, and tells whoever can act on it. */
export async function fail(
  tx: Tx,
  services: Services,
  schedule: Schedule,
  last: Omit<Last, "status"> & { error: ErrorShape },
): Promise<void> {
  await saveEnding(tx, schedule, { ...last, status: "failed" });
  await alert(tx, services, schedule, last);
}

/** A handoff may outlast several occurrences, and the job goes on showing its latest one. */
function saveEnding(tx: Tx, schedule: Schedule, last: Last): Promise<void> {
  const overtaken = schedule.last && schedule.last.at > last.at;
  return saveState(tx, overtaken ? schedule : { ...schedule, last });
}
