import { expect, test } from "vitest";
import { z } from "zod";
import { defineTool } from "../src/index.ts";
import { until } from "../src/testing/index.ts";
import {
  DAILY,
  HOUR,
  jobRuns,
  listed,
  MORNING,
  newest,
  runNext,
  scheduling,
  tokenFor,
} from "./schedules.support.ts";
import { latch, world } from "./support/world.ts";

const start = (options) => world({ script: scheduling(), now: MORNING, ...options });
const create = (api, job) => api.call("POST", "/v1/schedules", { ...DAILY, ...job });

test("a token has only its own jobs, and reads their results in a conversation", async () => {
  const w = await start({ platforms: ["telegram"] });
  const [mine, other] = [await tokenFor(w, "member"), await tokenFor(w, "member")];
  const { status, body } = await create(mine, { timezone: "Asia/Tokyo" });
  expect([status, body.next[0]]).toEqual([201, "2027-03-02 09:00 Tuesday"]);
  const path = `/v1/schedules/${body.id}`;
  expect((await other.get("/v1/schedules")).schedules).toEqual([]);
  expect((await other.call("PATCH", path, { paused: true })).status).toBe(404);
  expect((await other.call("DELETE", path)).status).toBe(404);
  expect((await create(mine, { channel: "telegram:-100" })).status).toBe(403);
  expect((await create(mine, { owner: "telegram:7" })).status).toBe(403);
  expect((await create(await tokenFor(w, "guest"))).status).toBe(403);

  const { last } = await runNext(w);
  expect((await mine.get(`/v1/runs/${last.run}`)).ending).toBe("answered");
  const history = `/v1/agents/assistant/conversations/${body.conversation}/history`;
  const result = await until(async () => (await mine.get(history)).messages[1]);
  expect(result).toMatchObject({ role: "assistant", content: "Three tickets are open." });
  expect(w.chat.posts()).toEqual([]);
  expect((await mine.call("PATCH", path, { paused: true })).body.paused).toBe(true);
  expect((await mine.call("DELETE", path)).status).toBe(200);
  expect(await listed(w)).toEqual([]);
});

test("a token's job keeps to its agents, and ends with the token", async () => {
  const w = await start({ config: { agents: { staff: {}, public: {} } } });
  const api = await tokenFor(w, "member", { agents: ["public"] });
  expect((await create(api, { agent: "staff" })).body.error.code).toBe("unknown_agent");
  expect((await create(api)).body.agent).toBe("public");
  await w.api.call("DELETE", `/v1/tokens/${api.id}`);
  expect((await runNext(w)).last.error.code).toBe("forbidden");
  expect(w.model.requests).toEqual([]);
});

test("meta.tools holds for the jobs that its run makes", async () => {
  const w = await start({
    config: { agents: { assistant: { tools: ["schedule", "fetch_url"] } } },
  });
  await (await w.api.open()).ask(JSON.stringify(DAILY), { meta: { tools: ["schedule"] } });
  await runNext(w);
  expect(jobRuns(w)[0].tools).toEqual(["schedule"]);
});

test("what cannot be scheduled is refused with the reason", async () => {
  const w = await start({ platforms: ["telegram"] });
  for (const [job, reason] of [
    [{ when: "* * * * *" }, "at least 5 minutes"],
    [{ when: "0,58 * * * *" }, "at least 5 minutes"],
    [{ when: "* * * * * *" }, "five cron fields"],
    [{ when: "tomorrow" }, "five cron fields"],
    [{ when: "0 25 * * *" }, "hour"],
    [{ when: "0 0 31 2 *" }, "never comes"],
    [{ when: "2027-02-30 09:00" }, "no such day"],
    [{ when: "2027-03-01 07:00" }, "has passed"],
    [{ timezone: "Mars/Olympus" }, "Europe/Berlin"],
    [{ prompt: " " }, "prompt"],
    [{ channel: "slack:C1" }, "not connected to slack"],
    [{ channel: "telegram:7" }, "That is a DM"],
  ]) {
    const { status, body } = await create(w.api, job);
    expect([status, body.error?.message]).toEqual([400, expect.stringContaining(reason)]);
  }
  expect(await listed(w)).toEqual([]);
});

test("a bad job in the config stops the start", async () => {
  const withJob = (job) => start({ config: { schedules: { news: { ...DAILY, ...job } } } });
  await expect(withJob({ when: "0 9 * *", owner: "slack:U1" })).rejects.toThrow(
    "schedules.news.when",
  );
  await expect(withJob({})).rejects.toThrow("name a `channel`");
  await expect(withJob({ owner: "slack:U1", agent: "x" })).rejects.toThrow("schedules.news.agent");
});

test("an owner's limit holds for requests at once, and finished jobs do not count", async () => {
  const w = await start({ config: { scheduleLimits: { perPerson: 2 } } });
  const api = await tokenFor(w, "member");
  const made = await Promise.all([1, 2, 3, 4].map(() => create(api, { when: "2027-03-01T09:00" })));
  expect(made.map(({ status }) => status).sort()).toEqual([201, 201, 409, 409]);
  await runNext(w);
  expect((await create(api)).status).toBe(201);
});

test.each(["deleting a job", "a stop in its conversation"])("%s ends its run", async (how) => {
  const w = await start({ script: scheduling(() => latch()) });
  const { body } = await create(w.api);
  w.clock.advance(HOUR);
  await until(() => jobRuns(w).length === 1);
  await newest(w, ({ status }) => status === "running");
  if (how === "deleting a job") await w.api.call("DELETE", `/v1/schedules/${body.id}`);
  else await w.api.call("POST", `/v1/agents/assistant/conversations/${body.conversation}/stop`);
  await until(async () => (await w.api.get("/v1/runs")).runs[0].ending === "stopped");
});

test("a job that goes to no chat has its alert in its conversation", async () => {
  const w = await start({ script: scheduling(() => ({ status: 400 })) });
  const { body } = await create(w.api);
  await runNext(w);
  const history = `/v1/agents/assistant/conversations/${body.conversation}/history`;
  expect((await until(async () => (await w.api.get(history)).messages[1])).content).toContain(
    "failed",
  );
});

test("meta.role holds for the jobs that its run makes, and another hub's request makes none", async () => {
  const wipe = { name: "wipe", description: "Wipe", input: z.object({}), run: () => "" };
  const w = await start({
    tools: [defineTool({ ...wipe, effect: "read", roles: ["admin"] })],
    config: { agents: { assistant: { tools: ["schedule", "wipe"] } } },
  });
  const ask = async (meta) => (await w.api.open()).ask(JSON.stringify(DAILY), { meta });
  expect((await ask({ hops: 1 })).content).toContain("cannot add schedules");
  await ask({ role: "member" });
  await runNext(w);
  expect(jobRuns(w).map(({ tools }) => tools)).toEqual([["schedule"]]);
});

test("a person's jobs are in their export, and their erasure leaves no word of them", async () => {
  const w = await start({ platforms: ["discord"] });
  const [ann, room] = [w.chat.user("Ann"), w.chat.channel("news")];
  await w.chat.ask(w.chat.admin, room, "Hello", { mention: true });
  await create(w.api, {
    prompt: "Water the orchids",
    owner: `discord:${ann.id}`,
    channel: `discord:${room.channel}`,
  });
  await runNext(w);
  const person = `/v1/people/discord:${ann.id}`;
  expect((await w.api.get(`${person}/export`)).schedules).toMatchObject([
    { prompt: "Water the orchids" },
  ]);

  expect((await w.api.call("DELETE", person)).status).toBe(200);
  expect(await listed(w)).toEqual([]);
  const { conversations } = await w.api.get("/v1/conversations");
  expect(conversations).toHaveLength(2);
  for (const { id } of conversations) {
    expect(JSON.stringify(await w.api.get(`/v1/conversations/${id}/events`))).not.toContain(
      "orchids",
    );
  }
});
