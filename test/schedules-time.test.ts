import { writeFileSync } from "node:fs";
import { join } from "node:path";
import Database from "better-sqlite3";
import { describe, expect, test } from "vitest";
import { stringify } from "yaml";
import { timesAfter } from "../src/config/schedules.ts";
import { until } from "../src/testing/index.ts";
import {
  command,
  DAILY,
  HOUR,
  jobRuns,
  jumpTo,
  listed,
  MINUTE,
  MORNING,
  newest,
  runNext,
  scheduling,
} from "./schedules.support.ts";
import { program } from "./support/program.ts";
import { latch, PLATFORMS, world } from "./support/world.ts";

const iso = (at) => new Date(at).toISOString().slice(0, 16);
const configure = ({ folder }, config) =>
  writeFileSync(join(folder, "partyline.yaml"), stringify(config));

describe("when the clocks change in New York", () => {
  test.each([
    ["30 2 * * *", "2027-03-14T05:00Z", "2027-03-14T07:00", "2027-03-15T06:30"],
    ["30 1 * * *", "2027-11-07T03:00Z", "2027-11-07T05:30", "2027-11-08T06:30"],
    ["2027-03-14 02:30", "2027-03-14T05:00Z", "2027-03-14T07:30", null],
    ["2027-11-07 01:30", "2027-11-07T03:00Z", "2027-11-07T05:30", null],
  ])("%s runs once, across restarts", async (when, from, due, then) => {
    const config = { timezone: "America/New_York" };
    const w = await world({ script: scheduling(), now: Date.parse(from), config });
    await w.api.call("POST", "/v1/schedules", { ...DAILY, when });
    expect(iso((await runNext(w)).last.at)).toBe(due);
    for (let step = 0; step < 4; step++) {
      w.clock.advance(25 * MINUTE);
      await w.restart();
    }
    const { nextAt } = await newest(w);
    expect(nextAt && iso(nextAt)).toBe(then);
    expect(jobRuns(w)).toHaveLength(1);
  });
});

test.each([
  ["America/New_York", "2027-03-14", "2027-11-07"],
  ["Europe/Berlin", "2027-03-28", "2027-10-31"],
  ["Australia/Lord_Howe", "2027-04-04", "2027-10-03"],
  ["America/Santiago", "2027-04-04", "2027-09-05"],
])("in %s, a daily time comes once a day from whatever moment it is asked", (timezone, ...days) => {
  for (const day of days) {
    for (const when of ["0 0", "30 23", "30 1", "45 1", "0 2", "15 2", "0 3"]) {
      const job = { when: `${when} * * *`, timezone };
      const start = Date.parse(day) - 48 * HOUR;
      const times = timesAfter(job, start, 5);
      for (const [i, at] of times.slice(1).entries()) {
        expect(Math.abs(at - times[i] - 24 * HOUR)).toBeLessThanOrEqual(HOUR);
        for (const minutes of [0, 10, 40, 70, 100]) {
          expect(timesAfter(job, times[i] + minutes * MINUTE, 1)).toEqual([at]);
        }
      }
    }
  }
});

test.each([
  ["run", 3, "succeeded", 1],
  ["skip", 3, "missed", 0],
  ["skip", 0, "succeeded", 1],
])("missed: %s, back days later and %i hours late, is %s", async (missed, hours, status, runs) => {
  const w = await world({ script: scheduling(), now: MORNING });
  await w.api.call("POST", "/v1/schedules", { ...DAILY, missed });
  await w.stop();
  jumpTo(w, Date.parse("2027-03-04T09:02Z") + hours * HOUR);
  await w.start();
  expect((await newest(w, (job) => job.status === status)).next[0]).toBe("2027-03-05 09:00 Friday");
  expect(jobRuns(w)).toHaveLength(runs);
});

test.each(PLATFORMS)(
  "killed just after posting on %s, the job does not run again",
  async (platform) => {
    // Made an hour ago by this test's clock, so the program finds it due.
    const now = Date.now() - HOUR;
    const w = await world({ platforms: [platform], script: scheduling(), now });
    const room = w.chat.channel("news");
    const job = { ...DAILY, when: iso(now + 30 * MINUTE), channel: `${platform}:${room.channel}` };
    expect((await w.api.call("POST", "/v1/schedules", job)).status).toBe(201);
    await w.stop();

    // The platform shows the post, and the hub never learns that it did.
    w.chat.wire.fail("send", { how: "hang-after" });
    const first = await program(w);
    await w.chat.sees(room, "Three tickets");
    await first.kill();
    const second = await program(w);
    expect((await newest(second, ({ status }) => status === "succeeded")).nextAt).toBeNull();
    expect(jobRuns(w)).toHaveLength(1);
    // Nothing can tell whether Telegram took a message, so there the text is repeated.
    expect(w.chat.posts(room)).toHaveLength(platform === "telegram" ? 2 : 1);
  },
);

test.each(["member", "admin"])(
  "at 0.40 a run under a cap of 1.00, the %s's job makes no third call and one alert, across a restart",
  async (role) => {
    const w = await world({
      platforms: ["discord"],
      now: MORNING,
      script: scheduling(() => ({ text: "Briefing.", usage: { input: 400_000, output: 0 } })),
      config: {
        models: { default: { price: { input: 1, output: 1 } } },
        budgets: { person: { cost: 1 } },
      },
    });
    const owner = role === "admin" ? w.chat.admin : w.chat.user("Ann");
    const room = w.chat.channel("news");
    const job = { ...DAILY, when: "0 * * * *", channel: `discord:${room.channel}` };
    await w.api.call("POST", "/v1/schedules", { ...job, owner: `discord:${owner.id}` });
    const endings = [];
    for (let time = 0; time < 5; time++) {
      if (time === 3) await w.restart();
      const { last, status } = await runNext(w);
      endings.push(last.error?.code ?? status);
    }
    expect(endings).toEqual(["succeeded", "succeeded", ...Array(3).fill("over_budget")]);
    expect(w.model.requests).toHaveLength(2);
    for (const user of new Set([owner, w.chat.admin])) {
      const dm = w.chat.dm(user);
      w.chat.say(user, dm, "/help");
      await w.chat.sees(dm, "Commands");
      expect(w.chat.posts(dm).filter(({ text }) => /budget(:| for)/.test(text))).toHaveLength(1);
    }
    expect(w.chat.posts(room).map(({ text }) => text)).toEqual(["Briefing.", "Briefing."]);
    jumpTo(w, "2027-03-02T00:00Z");
    await newest(w, ({ status }) => status === "succeeded");
  },
);

test("the config's jobs are synced at start, and keep their pause and their turn", async () => {
  const w = await world({ platforms: ["slack"], script: scheduling(), now: MORNING });
  const room = w.chat.channel("news");
  const briefing = { ...DAILY, channel: `slack:${room.channel}` };
  async function restartWith(schedules) {
    await w.stop();
    configure(w, { schedules });
    await w.start();
  }
  await restartWith({ briefing });
  await newest(w, (job) => job.to);
  expect(await command(w, w.chat.admin, room, "/schedules delete briefing")).toContain("config");

  await w.stop();
  w.clock.advance(2 * HOUR);
  await restartWith({ briefing: { ...briefing, prompt: "Post the closed tickets" } });
  await w.chat.sees(room, "Three tickets");
  expect(jobRuns(w)[0].said).toContain("closed tickets");

  await w.api.call("PATCH", "/v1/schedules/briefing", { paused: true });
  await restartWith({ briefing: { ...briefing, when: "0 17 * * *" } });
  expect((await newest(w, (job) => job.when === "0 17 * * *")).paused).toBe(true);
  await restartWith({ lost: { ...DAILY, channel: "discord:1" } });
  await w.chat.sees(w.chat.dm(w.chat.admin), "not connected to discord");
  expect(await listed(w)).toMatchObject([{ id: "lost", status: "failed" }]);
});

test("10,000 jobs cost an idle hub no write or call, and come due in bounded batches", async () => {
  const gate = latch();
  const w = await world({
    now: MORNING,
    env: { DATABASE_URL: "" },
    script: scheduling(() => gate.then(() => "Done.")),
    config: { scheduleLimits: { running: 60 } },
  });
  await w.api.call("POST", "/v1/schedules", DAILY);
  await w.stop();
  const file = new Database(join(w.folder, "data", "partyline.db"));
  const one = (sql) => file.prepare(sql).pluck().get();
  file.exec(`
    WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < 10000)
    INSERT INTO schedules (id, source, owner, token, job, channel, address, next_at)
    SELECT 'copy' || i, source, owner, token, job, channel, address, next_at FROM n, schedules`);
  await w.start();

  const version = one("PRAGMA data_version");
  for (let minute = 0; minute < 50; minute++) {
    w.clock.advance(MINUTE);
    await w.api.get("/v1/agents");
  }
  expect([one("PRAGMA data_version"), w.model.requests]).toEqual([version, []]);

  w.clock.advance(10 * MINUTE);
  await until(() => w.model.requests.length === 60);
  expect((await (await w.api.open()).ask("Hi")).content).toBe("Hello.");
  expect(one("SELECT count(*) FROM schedules WHERE running IS NOT NULL")).toBe(60);
  gate.open();
  const wanted = Number(process.env.SCHEDULES_DRAINED ?? 300);
  await until(() => one("SELECT count(last) FROM schedules") >= wanted, 200_000);
  await w.stop();
  const taken = one(`SELECT count(*) FROM schedules WHERE next_at > ${w.clock.now()}`);
  expect(one("SELECT count(*) FROM conversations WHERE thread LIKE 'schedule %'")).toBe(taken);
  file.close();
}, 240_000);
