import { describe, expect, test } from "vitest";
import { z } from "zod";
import { defineTool } from "../src/index.ts";
import { until } from "../src/testing/index.ts";
import { settled } from "./memory.support.ts";
import {
  askFor,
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
import { never } from "./support/tools.ts";
import { latch, PLATFORMS, world } from "./support/world.ts";

async function office(platform, options) {
  const w = await world({ platforms: [platform], script: scheduling(), now: MORNING, ...options });
  const ann = w.chat.user("Ann");
  return Object.assign(w, { ann, dm: w.chat.dm(ann), room: w.chat.channel("support") });
}

describe.each(PLATFORMS)("on %s", (platform) => {
  test("a job is confirmed, runs afresh each time, and a reply to its post is understood", async () => {
    const w = await office(platform, { config: { timezone: "Europe/Berlin" } });
    const { confirmation } = await askFor(w, w.ann, w.room, { ...DAILY, when: "0 10 * * 1,5" });
    expect(confirmation).toContain(
      "2027-03-01 10:00 Monday; 2027-03-05 10:00 Friday; 2027-03-08 10:00 Monday (Europe/Berlin)",
    );
    const first = await runNext(w);
    const second = await runNext(w);
    expect([first.status, second.status]).toEqual(["succeeded", "succeeded"]);
    expect(second.last.conversation).not.toBe(first.last.conversation);
    expect(jobRuns(w)).toHaveLength(2);
    expect(jobRuns(w)[1].prompt).not.toContain("Three tickets");
    const posts = w.chat.posts(w.room).filter(({ text }) => text === "Three tickets are open.");
    expect(posts).toHaveLength(2);

    const { id } = posts[1];
    const place = platform === "slack" ? { ...w.room, thread: id } : w.room;
    await w.chat.ask(w.chat.user("Bob"), place, "Which ones?", { replyTo: id });
    expect(w.model.requests.at(-1).said).toContain("Which ones?");
    expect(w.model.requests.at(-1).prompt).toContain("Three tickets are open.");
  });

  test("in a DM, a plain follow-up knows the result, and no channel sees the job", async () => {
    const w = await office(platform);
    const { id } = await askFor(w, w.ann, w.dm, { when: "2027-03-01 09:00", prompt: "My pills" });
    expect(await runNext(w)).toMatchObject({ status: "succeeded", nextAt: null });
    await w.chat.ask(w.ann, w.dm, "Which ones?");
    expect(w.model.requests.at(-1).prompt).toContain("Three tickets are open.");

    expect(await command(w, w.ann, w.dm, "/schedules")).toContain("My pills");
    for (const user of [w.ann, w.chat.admin]) {
      expect(await command(w, user, w.room, "/schedules")).toContain("Nothing is scheduled");
      expect(await command(w, user, w.room, `/schedules pause ${id}`)).toContain("no such job");
    }
  });

  test("a result that cannot be posted is a failure, and the owner hears of it", async () => {
    const w = await office(platform);
    await askFor(w, w.ann, w.room);
    w.chat.wire.fail("send", { how: "forbidden" }, { channel: w.room.channel, times: 10 });
    expect((await runNext(w)).last.error.code).toBe("undelivered");
    await w.chat.sees(w.dm, "could not be posted");
    expect(await command(w, w.ann, w.dm, "/schedules")).toContain("failed");
  });
});

test("/schedules pauses, resumes and deletes, for the owner or an admin, and it is audited", async () => {
  const w = await office("discord");
  const { id } = await askFor(w, w.ann, w.room);
  const say = (user, words) => command(w, user, w.room, `/schedules ${words}`);
  const bob = w.chat.user("Bob");
  expect(await say(bob, "")).toMatch(/open tickets.*By Ann.*Next: 2027-03-01 09:00 Monday/);
  expect(await say(bob, `delete ${id}`)).toContain("Only its owner or an admin");
  expect(await say(bob, "frobnicate")).toContain("/schedules pause ID");
  expect(await say(w.ann, `pause ${id}`)).toContain("Paused.");
  w.clock.advance(2 * HOUR);
  expect(await say(w.ann, `resume ${id}`)).toContain("Next: 2027-03-02 09:00");
  expect(await say(w.chat.admin, `delete ${id}`)).toContain("Deleted");
  expect([await listed(w), jobRuns(w)]).toEqual([[], []]);

  const { entries } = await w.api.get("/v1/audit");
  const trail = entries.filter(({ detail }) => detail.schedule === id).toReversed();
  expect(trail.map(({ action, actor }) => [action, actor])).toEqual([
    ["schedule.created", `discord:${w.ann.id}`],
    ["schedule.paused", `discord:${w.ann.id}`],
    ["schedule.resumed", `discord:${w.ann.id}`],
    ["schedule.deleted", `discord:${w.chat.admin.id}`],
  ]);
});

test("a private thread's job runs in private, and is listed only there", async () => {
  const recall = ({ results }) =>
    results[0]
      ? `Found: ${results[0]}`
      : { calls: [{ name: "recall", input: { query: "tickets" } }] };
  const script = (asked) => (asked.said.includes("Recall") ? recall : scheduling())(asked);
  const w = await office("discord", { script });
  const thread = w.chat.thread(w.room, { private: true });
  await askFor(w, w.ann, thread);
  await runNext(w);
  await w.chat.sees(thread, "Three tickets");
  await w.chat.ask(w.ann, w.room, "Recall the tickets", { mention: true });
  await w.chat.sees(w.room, "Found:");
  expect(w.model.requests.at(-1).results[0]).toMatch(/^\[Result/);
  expect(w.model.requests.at(-1).prompt).not.toContain("Three tickets");
  expect(await command(w, w.ann, w.room, "/schedules")).toContain("Nothing is scheduled");
  expect(await command(w, w.ann, thread, "/schedules")).toContain("open tickets");

  // What a public thread's job has said, the channel does recall.
  const open = w.chat.thread(w.room);
  await askFor(w, w.ann, open, { ...DAILY, when: "0 10 * * *" });
  await runNext(w);
  await w.chat.ask(w.ann, w.room, "Recall the tickets again", { mention: true });
  await w.chat.sees(w.room, /Found:.*Three tickets/s);
});

test("a job that keeps failing alerts its owner once a day, and the channel never", async () => {
  const w = await office("discord", { script: scheduling(() => ({ status: 400 })) });
  await askFor(w, w.ann, w.room, { ...DAILY, when: "0 9,10 * * *" });
  for (let time = 0; time < 4; time++) expect((await runNext(w)).status).toBe("failed");
  expect(await command(w, w.ann, w.dm, "/schedules")).toContain("failed");
  expect(w.chat.posts(w.dm).filter(({ text }) => /The scheduled job/.test(text))).toHaveLength(2);
  expect(await command(w, w.ann, w.room, "/schedules")).toMatch(/failed \(model_\w+\)/);
  expect(w.chat.posts(w.room)).toHaveLength(2);
});

test("an owner with many failing jobs gets five alerts a day", async () => {
  const w = await office("discord", { script: scheduling(() => ({ status: 400 })) });
  await command(w, w.ann, w.dm, "Hello");
  const job = { ...DAILY, owner: `discord:${w.ann.id}` };
  for (let made = 0; made < 8; made++) await w.api.call("POST", "/v1/schedules", job);
  w.clock.advance(HOUR);
  await until(async () => (await listed(w)).every(({ status }) => status === "failed"));
  await command(w, w.ann, w.dm, "/schedules");
  await w.chat.sees(w.dm, "Change one with");
  expect(w.chat.posts(w.dm).filter(({ text }) => /The scheduled job/.test(text))).toHaveLength(5);
});

test("an owner whose DMs are closed is called in the channel", async () => {
  const w = await office("telegram", { script: scheduling(() => ({ status: 400 })) });
  await askFor(w, w.ann, w.room);
  w.chat.wire.fail("send", { how: "forbidden" }, { channel: w.dm.channel });
  await runNext(w);
  expect((await w.chat.sees(w.room, "cannot write to its owner")).pinged).toEqual([w.ann.id]);
});

test("a job has its owner's present rights, and stops when they have none", async () => {
  const secret = { name: "payroll", description: "Pay", input: z.object({}), run: () => "" };
  const w = await office("discord", {
    tools: [defineTool({ ...secret, effect: "read", roles: ["member"] })],
    config: { agents: { assistant: { tools: ["schedule", "payroll"] } } },
  });
  const become = (role) => w.api.call("PUT", `/v1/identities/discord:${w.ann.id}/role`, { role });
  await askFor(w, w.ann, w.room);
  await runNext(w);
  expect((await become("guest")).status).toBe(200);
  await runNext(w);
  expect(jobRuns(w).map(({ tools }) => tools.includes("payroll"))).toEqual([true, false]);

  await become("blocked");
  expect(await runNext(w)).toMatchObject({ paused: true, last: { error: { code: "forbidden" } } });
  await w.chat.sees(w.chat.dm(w.chat.admin), "no longer has access");
  expect(jobRuns(w)).toHaveLength(2);
});

test("the config can have new jobs approved", async () => {
  const w = await office("discord", { config: { tools: { schedule: { approval: "admin" } } } });
  w.chat.say(w.ann, w.room, JSON.stringify(DAILY), { mention: true });
  const card = await w.chat.sees(w.room, "Asked by");
  expect(await listed(w)).toEqual([]);
  w.chat.click(w.chat.admin, card, "Approve");
  expect((await newest(w)).owner).toBe(`discord:${w.ann.id}`);
});

test("a scheduled run cannot add a schedule", async () => {
  const breed = ({ results }) => results[0] ?? { calls: [{ name: "schedule", input: DAILY }] };
  const w = await office("telegram", { script: scheduling(breed) });
  await askFor(w, w.ann, w.dm);
  await runNext(w);
  await w.chat.sees(w.dm, "cannot add schedules");
  expect(await listed(w)).toHaveLength(1);
});

test("a slow job is not started again, and /stop at its destination ends it", async () => {
  const w = await office("telegram", { script: scheduling(() => latch()) });
  const { nextAt } = await askFor(w, w.ann, w.dm, { ...DAILY, when: "*/5 * * * *" });
  jumpTo(w, nextAt + 4 * MINUTE);
  await until(() => jobRuns(w).length === 1);
  w.clock.advance(MINUTE);
  expect((await newest(w, (job) => job.skipped === 1)).status).toBe("running");
  expect(await command(w, w.ann, w.dm, "/stop")).toBe("Stopped.");
  await newest(w, (job) => job.status === "stopped");
  expect(jobRuns(w)).toHaveLength(1);
});

async function jobThatWaits() {
  const refund = { name: "refund", description: "Refund", input: z.object({}), effect: "write" };
  const w = await office("discord", {
    tools: [defineTool({ ...refund, run: () => "Refunded." })],
    config: { agents: { assistant: { tools: ["schedule", "refund"] } } },
    script: scheduling(() => ({ calls: [{ name: "refund", input: {} }] })),
  });
  await askFor(w, w.chat.admin, w.room, { ...DAILY, when: "0 * * * *" });
  expect((await runNext(w)).status).toBe("waiting");
  return { w, card: await w.chat.sees(w.room, "needs approval") };
}

test("deleting a job withdraws the call that it waits for", async () => {
  const { w } = await jobThatWaits();
  await w.api.call("DELETE", `/v1/schedules/${(await newest(w)).id}`);
  expect((await w.chat.sees(w.room, "Withdrawn: Its schedule was deleted")).buttons).toEqual([]);
  expect((await w.api.get("/v1/approvals")).approvals).toEqual([]);
});

test("/stop in a job's own conversation leaves the call that it waits for", async () => {
  const { w } = await jobThatWaits();
  await w.api.call("POST", "/v1/schedules", { ...DAILY, when: "30 * * * *" });
  const { conversation } = (await runNext(w)).last;
  const path = `/v1/agents/assistant/conversations/${conversation}/messages`;
  const { body } = await w.api.call("POST", path, { content: "/stop" });
  expect(body.reply).toBe("Nothing is running.");
  expect((await w.api.get("/v1/approvals")).approvals).toHaveLength(2);
});

test.each(["deletion", "stop"])("a %s ends the run that follows a job's approval", async (how) => {
  const { w, card } = await jobThatWaits();
  const asked = w.model.requests.length;
  w.model.script(never);
  w.chat.click(w.chat.admin, card, "Approve");
  await until(() => w.model.requests.length > asked);
  if (how === "stop") w.chat.command(w.chat.admin, w.room, "/stop");
  else await w.api.call("DELETE", `/v1/schedules/${(await newest(w)).id}`);
  await until(async () => (await w.api.get("/v1/runs")).runs[0].ending === "stopped");
  expect(w.model.requests).toHaveLength(asked + 1);
});

test("a stop in another channel, or another job's deletion, leaves a job running", async () => {
  const working = latch();
  const w = await office("discord", { script: scheduling(() => working.then(() => "All done.")) });
  const other = await askFor(w, w.ann, w.dm, { ...DAILY, when: "0 9 1 7 *" });
  jumpTo(w, (await askFor(w, w.ann, w.room)).nextAt);
  await until(() => jobRuns(w).length === 1);
  expect(await command(w, w.ann, w.dm, "/stop")).toBe("Nothing is running.");
  await w.api.call("DELETE", `/v1/schedules/${other.id}`);
  working.open();
  await w.chat.sees(w.room, "All done.");
});

test("a job that is deleted while it waits for its turn never runs", async () => {
  const working = latch();
  const script = (asked) => (asked.said.includes("Think") ? working : scheduling()(asked));
  const w = await office("discord", { script, config: { limits: { concurrentRuns: 1 } } });
  const { id, nextAt } = await askFor(w, w.ann, w.room, { ...DAILY, when: "1 8 * * *" });
  w.chat.say(w.ann, w.dm, "Think");
  await until(() => w.model.requests.at(-1).said.includes("Think"));
  jumpTo(w, nextAt);
  await newest(w, (job) => job.status === "running");
  await w.api.call("DELETE", `/v1/schedules/${id}`);
  working.open("Thought.");
  await w.chat.sees(w.dm, "Thought.");
  await settled(w);
  expect(jobRuns(w)).toEqual([]);
});

test("a job that waits for approval asks once, and succeeds when it is given", async () => {
  const { w, card } = await jobThatWaits();
  w.clock.advance(HOUR);
  await newest(w, (job) => job.skipped === 1);
  w.chat.click(w.chat.admin, card, "Approve");
  await w.chat.sees(w.room, "Refunded.");
  await newest(w, (job) => job.status === "succeeded");
  expect(jobRuns(w)).toHaveLength(1);

  const { id } = await runNext(w);
  await w.api.call("PATCH", `/v1/schedules/${id}`, { paused: true });
  w.clock.advance(25 * HOUR);
  expect((await newest(w)).status).toBe("unanswered");
});
