import { randomBytes } from "node:crypto";
import { localTime } from "../../agent/time.ts";
import { isOneOff, timesAfter } from "../../config/schedules.ts";
import { HubError, identityOf } from "../../protocol/index.ts";
import { audit } from "../../store/audit.ts";
import type { Tx } from "../../store/db.ts";
import {
  type Destination,
  type Job,
  lockAndCount,
  lockSchedule,
  pruneFinished,
  putSchedule,
  type Schedule,
  saveState,
} from "../../store/schedules.ts";
import { roleOf } from "../access.ts";
import type { Services } from "../hub.ts";
import { removeJobs } from "./ending.ts";

export function nextTime(job: Job, after: number): number | null {
  return timesAfter(job, after, 1)[0] ?? null;
}

/** Up to `most` coming times, as the job's own clock shows them. */
export function comingTimes({ job, nextAt, paused }: Schedule, most: number): string[] {
  if (paused || nextAt === null) return [];
  return [nextAt, ...timesAfter(job, nextAt, most - 1)].map((at) => localTime(at, job.timezone));
}

export function statusOf({ running, posting, last }: Schedule, now: number) {
  if (running) return "running";
  if (last?.until && last.until <= now) return "unanswered";
  return posting && last?.status === "succeeded" ? "posting" : last?.status;
}

/** The prompt stays out of the audit trail, which outlives an erasure. */
export function auditJob(
  tx: Tx,
  verb: "created" | "changed" | "paused" | "resumed" | "deleted",
  actor: string,
  { id, source, job, to }: Pick<Schedule, "id" | "source" | "job" | "to">,
) {
  const { when, timezone, agent } = job;
  return audit(tx, {
    action: `schedule.${verb}`,
    actor,
    subject: identityOf(job.owner),
    why: actor === "hub" ? "The config has changed" : "Asked for",
    detail: { schedule: id, source, when, timezone, agent, channel: to?.channel ?? job.channel },
  });
}

interface Order {
  source: "api" | "chat";
  actor: string;
  job: Job;
  to: Destination;
}

/** Stores a new job, within its owner's limit. */
export async function createJob(tx: Tx, services: Services, order: Order): Promise<Schedule> {
  const { config, redactor } = services;
  const { source, actor, to } = order;
  const job = { ...order.job, prompt: redactor.redact(order.job.prompt) };
  const nextAt = nextTime(job, tx.now);
  if (nextAt === null) {
    const now = `${localTime(tx.now, job.timezone)} in ${job.timezone}`;
    throw new HubError("invalid_request", `when: that time has passed. It is now ${now}.`);
  }
  const role = await roleOf(tx, config, job.owner, to.address);
  if (!role) throw new HubError("forbidden", `${identityOf(job.owner)} has no access there.`);
  const most = config.scheduleLimits[role === "admin" ? "perAdmin" : "perPerson"];
  if ((await lockAndCount(tx, job.owner)) >= most) {
    throw new HubError("conflict", `One owner may have ${most} schedules. Delete one first.`);
  }
  await pruneFinished(tx, identityOf(job.owner));
  // Short, since people type it.
  const id = randomBytes(6).toString("hex");
  await putSchedule(tx, { id, source, job, to, nextAt });
  await auditJob(tx, "created", actor, { id, source, job, to });
  const schedule = await lockSchedule(tx, id);
  if (!schedule) throw new Error("The schedule was not stored");
  return schedule;
}

/** What a pause passed over is not made up for, except a one-off job's only time. */
export async function setPaused(tx: Tx, schedule: Schedule, paused: boolean, actor: string) {
  if (schedule.paused === paused) return schedule;
  const { job } = schedule;
  const nextAt = isOneOff(job.when) ? schedule.nextAt : nextTime(job, tx.now);
  const changed = { ...schedule, paused, nextAt };
  await saveState(tx, changed);
  await auditJob(tx, paused ? "paused" : "resumed", actor, schedule);
  tx.notify({ type: "due" });
  return changed;
}

/** Deletes a job at someone's wish. */
export async function deleteJob(tx: Tx, services: Services, schedule: Schedule, actor: string) {
  if (schedule.source === "config") {
    throw new HubError("conflict", "This job comes from the config. Remove it there, or pause it.");
  }
  await removeJobs(tx, services, [schedule]);
  await auditJob(tx, "deleted", actor, schedule);
}
