import { reasonOf } from "../../protocol/index.ts";
import type { Tx } from "../../store/db.ts";
import {
  configuredSchedules,
  type Job,
  lockSchedule,
  putSchedule,
  type Schedule,
  saveState,
} from "../../store/schedules.ts";
import { ADMIN_TOKEN } from "../access.ts";
import type { Services } from "../hub.ts";
import { removeJobs } from "./ending.ts";
import { auditJob, nextTime } from "./jobs.ts";
import { destinationAt, jobFrom, locate } from "./named.ts";
import { fail } from "./outcome.ts";

const HUB = { platform: "api", id: ADMIN_TOKEN, name: "Admin" };

const timeOf = ({ when, timezone }: Job) => `${when} ${timezone}`;
const placeOf = ({ channel, topic, owner }: Job) => JSON.stringify([channel ?? owner, topic]);

/** Makes the store's jobs from the config match the config. An unchanged time keeps its turn. */
export async function syncConfigured(services: Services): Promise<void> {
  const { db, config } = services;
  const stored = await configuredSchedules(db);
  const gone = stored.filter(({ id }) => !Object.hasOwn(config.schedules, id));
  const known = new Map(stored.map(({ id, job }) => [id, JSON.stringify(job)]));
  if (gone.length > 0) await db.transact((tx) => remove(tx, services, gone));
  await Promise.all(
    Object.entries(config.schedules).map(async ([id, input]) => {
      const job = jobFrom(services, input, HUB);
      if (known.get(id) !== JSON.stringify(job)) await db.transact((tx) => put(tx, id, job));
    }),
  );
}

async function remove(tx: Tx, services: Services, gone: Schedule[]) {
  const locked: Schedule[] = [];
  for (const { id } of gone) {
    // Another node may have been quicker.
    const schedule = await lockSchedule(tx, id);
    if (schedule) locked.push(schedule);
  }
  await removeJobs(tx, services, locked);
  for (const schedule of locked) await auditJob(tx, "deleted", "hub", schedule);
}

async function put(tx: Tx, id: string, job: Job) {
  const old = await lockSchedule(tx, id);
  const schedule = {
    id,
    source: "config",
    job,
    to: old && placeOf(old.job) === placeOf(job) ? old.to : undefined,
    nextAt: old && timeOf(old.job) === timeOf(job) ? old.nextAt : nextTime(job, tx.now),
  } as const;
  await putSchedule(tx, schedule);
  await auditJob(tx, old ? "changed" : "created", "hub", schedule);
}

/** Looks up the destinations that are not known yet. Gives whether all of them now are. */
export async function locateConfigured(services: Services, signal: AbortSignal): Promise<boolean> {
  let all = true;
  for (const schedule of await configuredSchedules(services.db)) {
    if (!schedule.to && !signal.aborted && !(await locateOne(services, schedule))) all = false;
  }
  return all;
}

async function locateOne(services: Services, { id, job }: Schedule): Promise<boolean> {
  const found = await locate(services, job).catch(reasonOf);
  await services.db.transact(async (tx) => {
    const schedule = await lockSchedule(tx, id);
    if (!schedule || schedule.to || placeOf(schedule.job) !== placeOf(job)) return;
    if (typeof found === "string") {
      const error = { code: "no_destination", message: found };
      return fail(tx, services, schedule, { at: tx.now, error });
    }
    await putSchedule(tx, { ...schedule, to: await destinationAt(tx, job, found) });
    if (schedule.last?.error?.code === "no_destination") {
      await saveState(tx, { ...schedule, last: undefined });
    }
  });
  return typeof found !== "string";
}
