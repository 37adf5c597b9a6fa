import { until } from "../src/testing/index.ts";

export const MINUTE = 60_000;
export const HOUR = 60 * MINUTE;
/** A Monday. */
export const MORNING = Date.parse("2027-03-01T08:00:00Z");
export const DAILY = { when: "0 9 * * *", prompt: "Post the open tickets" };

export const isJob = ({ said }) => said.includes("[This is a scheduled job");

/** A model that schedules what it is given as JSON, repeats the result, and answers jobs by `job`. */
export const scheduling =
  (job = () => "Three tickets are open.") =>
  (asked) => {
    if (isJob(asked)) return job(asked);
    const input = /\{.*\}/.exec(asked.said)?.[0];
    return asked.results[0] ?? (input ? { calls: [{ name: "schedule", input }] } : "Hello.");
  };

export const jobRuns = (w) => w.model.requests.filter(isJob);
export const listed = async (w) => (await w.api.get("/v1/schedules")).schedules;
export const jumpTo = (w, time) => w.clock.advance(new Date(time).getTime() - w.clock.now());

/** Waits for the newest job to be in some state. */
export const newest = (w, holds = () => true) =>
  until(async () => (await listed(w)).slice(0, 1).find(holds));

/** Has someone ask the bot for a job, and gives it with the bot's confirmation. */
export async function askFor(w, user, place, job = DAILY) {
  const said = w.chat.say(user, place, JSON.stringify(job), { mention: true });
  const { text } = await w.chat.sees(said.place, /Scheduled as|Failed at/);
  return { ...(await listed(w))[0], confirmation: text };
}

/** Jumps to the newest job's next time, and waits until that occurrence has ended. */
export async function runNext(w) {
  const { nextAt } = await newest(w, (job) => job.to);
  jumpTo(w, nextAt);
  return newest(w, (job) => job.last?.at === nextAt && !/running|posting/.test(job.status));
}

export async function command(w, user, place, line) {
  return (await w.chat.ask(user, place, line, { mention: true })).text;
}

export async function tokenFor(w, role, more) {
  const { body } = await w.api.call("POST", "/v1/tokens", { name: role, role, ...more });
  return Object.assign(w.api.as(body.secret), { id: body.id });
}
