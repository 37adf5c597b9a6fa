import { setImmediate } from "node:timers/promises";
import { z } from "zod";
import { admins } from "../../hub/access.ts";
import { today } from "../../hub/budgets.ts";
import type { Hub } from "../../hub/hub.ts";
import { whatToSet } from "../../model/index.ts";
import { runsBetween, tally } from "../../store/browse.ts";
import { listCodes } from "../../store/codes.ts";
import { usageTotals } from "../../store/usage.ts";
import { route } from "../route.ts";
import { adapterHealthSchema } from "./monitoring.ts";

const HOUR = 3_600_000;
const RANGES = { day: { periods: 24, ms: HOUR }, week: { periods: 28, ms: 6 * HOUR } };
const SPEND_DAYS = 30;

const overviewSchema = z.object({
  adapters: z.array(adapterHealthSchema),
  load: z.object({ running: z.number(), queued: z.number() }).describe("On this node"),
  waiting: z.object({ approvals: z.number(), pairings: z.number(), undelivered: z.number() }),
  setup: z.array(
    z.object({
      step: z.enum(["model", "platform", "admin", "answer"]),
      done: z.boolean(),
      how: z.string().optional().describe("What to do, while it is not done"),
    }),
  ),
  traffic: z
    .array(
      z.object({
        at: z.number(),
        runs: z.number(),
        failed: z.number().describe("Runs that failed or met a limit"),
        medianMs: z.number().nullable().describe("Of the period's latest 500 runs"),
        p95Ms: z.number().nullable(),
      }),
    )
    .optional(),
  spend: z.array(z.object({ day: z.string(), tokens: z.number(), cost: z.number() })).optional(),
});
export type Overview = z.infer<typeof overviewSchema>;

export const overviewRoute = route({
  method: "GET",
  path: "/v1/overview",
  summary: "Each adapter's health, what waits for an admin, and what is left to set up",
  query: z.object({
    range: z
      .enum(["day", "week"])
      .optional()
      .describe("Adds traffic and latency for that long, and 30 days of spend"),
  }),
  answer: overviewSchema,
  async handle({ hub, vitals, query: { range } }) {
    const { answered, ...waiting } = await tally(hub.db, hub.clock.now());
    return {
      adapters: vitals.health(),
      load: vitals.load(),
      waiting,
      setup: await setupOf(hub, answered > 0),
      traffic: range && (await trafficOf(hub, RANGES[range])),
      spend: range && (await spendOf(hub)),
    };
  },
});

async function setupOf({ config, db, clock, adapters }: Hub, answered: boolean) {
  const models = Object.values(config.agents).map(({ model }) => whatToSet(config, model));
  const [code] = await listCodes(db, "admin", clock.now());
  const toBeAdmin = code
    ? `Send the bot this code in a DM: ${code.code}`
    : "Once a platform is on, the hub shows a code to send to the bot. Or set PARTYLINE_ADMINS.";
  const step = (name: Overview["setup"][number]["step"], how: string | false | undefined) => ({
    step: name,
    done: !how,
    how: how || undefined,
  });
  return [
    step("model", models.find(Boolean)),
    step(
      "platform",
      adapters.size === 0 &&
        "Run `partyline init`, or set SLACK_BOT_TOKEN, DISCORD_BOT_TOKEN or TELEGRAM_BOT_TOKEN. Then restart the hub.",
    ),
    step("admin", (await admins(db, config)).length === 0 && toBeAdmin),
    step("answer", !answered && "Send the bot a DM, or try it in the console's chat."),
  ];
}

async function trafficOf({ db, clock }: Hub, { periods, ms }: (typeof RANGES)["day"]) {
  const first = (Math.floor(clock.now() / ms) - periods + 1) * ms;
  const traffic = [];
  for (let at = first; traffic.length < periods; at += ms) {
    const { durations, ...counts } = await runsBetween(db, at, at + ms);
    durations.sort((a, b) => a - b);
    const rank = (share: number) => durations[Math.ceil(durations.length * share) - 1] ?? null;
    traffic.push({ at, ...counts, medianMs: rank(0.5), p95Ms: rank(0.95) });
    // SQLite reads on this thread, and turns must not wait for a chart.
    await setImmediate();
  }
  return traffic;
}

async function spendOf(hub: Hub) {
  const last = today(hub);
  const days = Array.from({ length: SPEND_DAYS }, (_, index) =>
    new Date(Date.parse(last) - (SPEND_DAYS - 1 - index) * 24 * HOUR).toISOString().slice(0, 10),
  );
  const spend = [];
  for (const day of days) {
    const [{ tokens, cost } = { tokens: 0, cost: 0 }] = await usageTotals(hub.db, "day", day, day);
    spend.push({ day, tokens, cost });
    await setImmediate();
  }
  return spend;
}
