import { createRequire } from "node:module";
import type * as Croner from "croner";
import { z } from "zod";
import { reasonOf } from "../protocol/index.ts";
import { count, identity, name, timezone } from "./values.ts";

const SHORTEST_MINUTES = 5;
const CRON = /^[\d*,/-]+( [\w*,/#-]+){4}$/;
const LOCAL_TIME = /^(\d{4}-\d\d-\d\d)[T ]([01]\d|2[0-3]):[0-5]\d(:00)?$/;

// `require`, since config checks and transactions cannot wait for an import.
const load = createRequire(import.meta.url);

interface Timing {
  /** Five cron fields, or one local time. */
  when: string;
  timezone: string;
}

export function isOneOff(when: string): boolean {
  return LOCAL_TIME.test(when);
}

/** The first `most` times after `after`. There are fewer if the job ends. */
export function timesAfter({ when, timezone }: Timing, after: number, most: number): number[] {
  const { Cron }: typeof Croner = load("croner");
  const pattern = isOneOff(when) ? `${when.slice(0, 10)}T${when.slice(11, 16)}:00` : when;
  const cron = new Cron(pattern, { timezone });
  const times: number[] = [];
  while (times.length < most) {
    const next = cron.nextRun(new Date(times.at(-1) ?? after));
    if (!next) break;
    times.push(next.getTime());
  }
  return times;
}

function faultIn(when: string): string | undefined {
  if (isOneOff(when)) {
    return z.iso.date().safeParse(when.slice(0, 10)).success ? undefined : "there is no such day";
  }
  if (!CRON.test(when)) {
    return 'write five cron fields, such as "0 9 * * 1-5", or one local time, such as "2030-01-31 09:00"';
  }
  try {
    if (timesAfter({ when, timezone: "UTC" }, 0, 1).length === 0) return "that day never comes";
  } catch (error) {
    return reasonOf(error).replace("CronPattern: ", "");
  }
  const hourly = { when: `${when.split(" ")[0]} * * * *`, timezone: "UTC" };
  const times = timesAfter(hourly, 0, 60 / SHORTEST_MINUTES + 1);
  const tooClose = times.some(
    (at, i) => (times[i + 1] ?? Infinity) - at < SHORTEST_MINUTES * 60_000,
  );
  return tooClose ? `leave at least ${SHORTEST_MINUTES} minutes between runs` : undefined;
}

const when = z
  .string()
  .trim()
  .superRefine((text, context) => {
    const message = text.length > 200 ? "use up to 200 characters" : faultIn(text);
    if (message) context.addIssue({ code: "custom", message });
  });

/** A job, as the config and the API take it. */
export const jobSchema = z.strictObject({
  when: when.describe("5 cron fields, or one local YYYY-MM-DD HH:MM"),
  prompt: z.string().trim().min(1).max(4000),
  timezone: timezone.optional(),
  missed: z.enum(["run", "skip"]).default("run").describe("When overdue: run once, or skip"),
  channel: identity.optional().describe("Where results are posted; by default the owner's DM"),
  topic: z.string().max(100).optional().describe("One thread or topic of that channel"),
  owner: identity.optional().describe("Whose rights and budget it runs with"),
  agent: name.optional().describe("By default, the one that answers at the destination"),
  tools: z.array(z.string().max(100)).max(200).optional().describe("Narrows runs to these tools"),
});
export type JobInput = z.output<typeof jobSchema>;

export const scheduleKeys = {
  schedules: z
    .record(
      name,
      jobSchema
        .refine((job) => job.channel ?? job.owner, "name a `channel`, or an `owner` to write to")
        .refine((job) => job.channel ?? !job.topic, "a `topic` needs its `channel`"),
    )
    .default({}),
  scheduleLimits: z
    .strictObject({
      perPerson: count.default(20).describe("Jobs that have a next time"),
      perAdmin: count.default(10_000),
      running: count.default(100).describe("Scheduled runs at once; others wait their turn"),
    })
    .prefault({}),
};
