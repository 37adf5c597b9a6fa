import { pendingApprovals } from "../../store/approvals.ts";
import {
  busyThreads,
  type Conversation,
  getConversation,
  lockConversation,
} from "../../store/conversations.ts";
import type { Tx } from "../../store/db.ts";
import { openFrom } from "../../store/handoffs.ts";
import { markIgnored, waitingIn } from "../../store/inbox.ts";
import { getRun, stopRun } from "../../store/runs.ts";
import { dropSchedule, listSchedules, type Schedule } from "../../store/schedules.ts";
import { withdraw } from "../approvals.ts";
import { stopHandoffs } from "../handoffs/close.ts";
import type { Services } from "../hub.ts";
import { JOB_THREADS, occurrenceOf } from "./places.ts";

const DELETED = "Its schedule was deleted";

/** Drops jobs, and ends all that any of their occurrences still has under way. */
export async function removeJobs(tx: Tx, services: Services, schedules: Schedule[]) {
  const ids = new Set(schedules.map(({ id }) => id));
  if (ids.size === 0) return;
  for (const id of ids) await dropSchedule(tx, id);
  for (const busy of await busyThreads(tx, JOB_THREADS)) {
    if (ids.has(occurrenceOf(busy)?.id ?? "")) await endWork(tx, services, busy.id);
  }
}

async function endWork(tx: Tx, services: Services, conversation: string) {
  const run = (await lockConversation(tx, conversation))?.run;
  if (run) await stopRun(tx, run);
  await stopHandoffs(tx, services, await openFrom(tx, conversation));
  await withdraw(tx, services, await pendingApprovals(tx, conversation), DELETED);
  for (const { key, item } of await waitingIn(tx, conversation)) {
    if (item.kind === "turn") await markIgnored(tx, key, DELETED);
  }
}

/** Stops the runs of the jobs that post in a conversation. Gives whether there was any. */
export async function stopJobsIn(tx: Tx, { channel, thread }: Conversation): Promise<boolean> {
  // Most channels have no job, and are spared the look at every run in flight.
  const [job] = await listSchedules(tx, { by: "channel", is: channel }, { limit: 1 });
  if (!job) return false;
  let stopped = false;
  for (const { id } of await busyThreads(tx, JOB_THREADS)) {
    const own = await getConversation(tx, id);
    const run = own?.channel === channel && own.run && (await getRun(tx, own.run));
    if (!run || (run.request.address.thread ?? "") !== thread) continue;
    await stopRun(tx, run.id);
    stopped = true;
  }
  return stopped;
}
