import { once } from "node:events";
import { get } from "node:http";
import { expect, test } from "vitest";
import { eventSchema } from "../src/index.ts";
import { until } from "../src/testing/index.ts";
import { calling, never, tool, using } from "./support/tools.ts";
import { TOKEN, world } from "./support/world.ts";

const finished = (events, runs = 1) =>
  until(() => events.filter(({ type }) => type === "agent.run.finished").length >= runs);

test("a run's events come in order, and its id restores it", async () => {
  const { api } = await world({ ...using([tool("clock")]), script: calling(["clock"]) });
  const { path, send, history } = await api.open();
  const { events } = await api.listen(`${path}/events`);
  const sent = await send([{ type: "text", text: "What time is it?" }]);
  await finished(events);
  expect(events.map(({ type }) => type.slice(6))).toEqual([
    "run.started",
    "message.created",
    "message.created",
    "tool.started",
    "tool.finished",
    "message.delta",
    "message.created",
    "state.snapshotted",
    "run.finished",
  ]);
  expect(events.map(({ id }) => id).join()).toBe("1,2,3,4,5,,6,7,8");
  for (const { id, data } of events) if (id) eventSchema.parse(data);
  expect((await history()).map(({ role }) => role)).toEqual(["user", "assistant"]);
  expect([sent.status, sent.body.id]).toEqual([202, (await history())[0].id]);

  const run = await api.get(`/v1/runs/${events[0].data.run}`);
  expect(run).toMatchObject({ ending: "answered", steps: [{ tool: "clock", status: "done" }] });
  expect(run.snapshot).toEqual(events.at(-2).data.snapshot);
  expect(run.usage).toEqual(events.at(-1).data.usage);
  expect(run.usage.input).toBeGreaterThan(0);
});

test("a stream resumes from Last-Event-ID with no gap or repeat, while runs go on", async () => {
  const { api } = await world();
  const { path, ask, state } = await api.open();
  const asking = (async () => {
    for (let turn = 0; turn < 9; turn++) await ask(`turn ${turn}`);
  })();
  const ids = [];
  while (ids.length < 45) {
    const stream = await api.listen(`${path}/events`, { "last-event-id": ids.at(-1) ?? "0" });
    await until(() => stream.events.some(({ id }) => id));
    stream.close();
    ids.push(...stream.events.flatMap(({ id }) => id ?? []).slice(0, 3));
  }
  await asking;
  expect(ids.map(Number)).toEqual(Array.from({ length: ids.length }, (_, index) => index + 1));
  expect((await state()).version).toBeGreaterThanOrEqual(45);
});

test("a reader that is too slow is dropped, and the others read on", async () => {
  const { api, clock } = await world({ config: { limits: { eventReaders: 2 } } });
  const { path, send, idle } = await api.open();
  const request = get(`${api.url}${path}/events`, {
    headers: { authorization: `Bearer ${TOKEN}` },
  });
  const [slow] = await once(request, "response");
  slow.on("error", () => {}).pause();
  const quick = await api.listen(`${path}/events`);
  expect((await api.listen(`${path}/events`)).status).toBe(503);
  for (let note = 0; note < 200; note++) await send("x".repeat(99_000), { role: "assistant" });
  await idle();
  await until(() => quick.events.length === 200);
  clock.advance(10_000);
  await until(async () => (await api.listen(`${path}/events?after=200`)).status === 200);
  request.destroy();
});

test("history is paged, and an Idempotency-Key makes one message", async () => {
  const { api, model } = await world();
  const { path, ask, idle } = await api.open();
  const post = () =>
    api.call("POST", `${path}/messages`, { content: "once" }, { "idempotency-key": "k1" });
  const [first, second] = await Promise.all([post(), post()]);
  expect(second.body.id).toBe(first.body.id);
  await idle();
  await ask("twice");
  expect(model.requests).toHaveLength(2);
  const latest = await api.get(`${path}/history?limit=3`);
  const earlier = await api.get(`${path}/history?limit=3&before=${latest.next}`);
  expect([...earlier.messages, ...latest.messages].map(({ content }) => content)).toEqual([
    "once",
    "Scripted answer to: once",
    "twice",
    "Scripted answer to: twice",
  ]);
  expect(earlier.next).toBeUndefined();
});

test("stop ends the turn and keeps what was written, and commands work as text", async () => {
  async function* slowly() {
    yield "Once upon a time";
    await never();
  }
  const { api } = await world({ script: () => ({ chunks: slowly() }) });
  const { path, send, history } = await api.open();
  const { events } = await api.listen(`${path}/events`);
  await send("a story");
  await until(() => events.some(({ type }) => type === "agent.message.delta"));
  expect((await send("/status")).body.reply).toContain("working");
  expect((await api.call("POST", `${path}/stop`)).body).toEqual({ stopped: true });
  await finished(events);
  expect(events.at(-1).data.reason).toBe("stopped");
  expect((await history()).at(-1).content).toBe("Once upon a time\n\nStopped.");
  expect((await api.call("POST", `${path}/stop`)).body).toEqual({ stopped: false });
});

test("meta.tools narrows the run, even if the model calls another", async () => {
  const [a, b] = [tool("a"), tool("b")];
  const { api, model } = await world({ ...using([a, b]), script: calling(["a"], ["b"]) });
  const answer = await (await api.open()).ask("go", { meta: { tools: ["a"] } });
  expect(model.requests[0].tools).toEqual(["a"]);
  expect(answer.content).toMatch(/a ran.*forbidden/s);
  expect(b.ran).toEqual([]);
});

test("a limited token reaches only its agents and its own conversations", async () => {
  const { api } = await world({ config: { agents: { assistant: {}, billing: {} } } });
  const made = (await api.call("POST", "/v1/tokens", { name: "shop", agents: ["billing"] })).body;
  const shop = api.as(made.secret);
  const others = await api.open("billing");
  const { run } = await others.ask("private");
  const own = await shop.open("billing");
  expect((await own.ask("mine")).content).toContain("mine");

  const status = async (method, path, body) => (await shop.call(method, path, body)).status;
  expect(await status("POST", "/v1/agents/assistant/conversations")).toBe(403);
  for (const part of ["history", "events", "state"])
    expect(await status("GET", `${others.path}/${part}`)).toBe(404);
  expect(await status("POST", `${others.path}/messages`, { content: "hi" })).toBe(404);
  expect(await status("POST", `${others.path}/stop`)).toBe(404);
  expect(await status("GET", `/v1/runs/${run}`)).toBe(404);
  expect(await status("GET", "/v1/audit")).toBe(403);
  expect((await api.get(`${own.path}/history`)).messages).toHaveLength(2);

  const stream = await shop.listen(`${own.path}/events`);
  await api.call("DELETE", `/v1/tokens/${made.id}`);
  await stream.ended;
  expect(await status("GET", `${own.path}/history`)).toBe(401);
});

test("bad input gets a clear error, and the hub lives", async () => {
  const { api, model } = await world({
    config: { limits: { waitingMessages: 2, attachmentBytes: 1000 } },
  });
  const { path, send, ask } = await api.open();
  const messages = `${path}/messages`;
  const cases = [
    [api.call("POST", messages, "{not json"), 400, "invalid_json"],
    [send("hi", { role: "system" }), 400, "invalid_request"],
    [send(7), 400, "invalid_request"],
    [send(" "), 400, "invalid_request"],
    [send("x".repeat(100_001)), 413, "too_large"],
    [send("x".repeat(3_000_000)), 413, "too_large"],
    [api.call("POST", "/v1/agents/nobody/conversations"), 404, "unknown_agent"],
    [api.call("POST", "/v1/agents/constructor/conversations"), 404, "unknown_agent"],
    [api.call("GET", "/v1/agents/assistant/conversations/none/state"), 404, "not_found"],
    [
      api.call("GET", `${path}/events`, undefined, { "last-event-id": "x" }),
      400,
      "invalid_request",
    ],
    [api.call("GET", "/v1/nothing"), 404, "not_found"],
    [api.as("wrong").call("GET", `${path}/state`), 401, "unauthorized"],
  ];
  for (const [calling, status, code] of cases) {
    expect(await calling).toEqual({
      status,
      body: { error: { code, message: expect.any(String) } },
    });
  }
  expect((await ask("still there?")).content).toContain("still there?");

  model.script(never);
  await send("running");
  await until(() => model.requests.length === 2);
  const statuses = [];
  for (const text of ["a", "b", "c"]) statuses.push((await send(text)).status);
  expect(statuses).toEqual([202, 202, 429]);
});

test("a body may start with a BOM, and one that is not UTF-8 is refused, not garbled", async () => {
  const { api } = await world();
  const { path } = await api.open();
  const post = async (body) => {
    const headers = { authorization: `Bearer ${TOKEN}` };
    return (await fetch(`${api.url}${path}/messages`, { method: "POST", headers, body })).status;
  };
  expect(await post('\uFEFF{"content": "Grüße"}')).toBe(202);
  expect(await post(Buffer.from('{"content": "Grüße"}', "latin1"))).toBe(400);
});

test("a last page that is exactly full has no `next`", async () => {
  const { api } = await world({ script: calling(["remember", { key: "tea", value: "Green" }]) });
  await (await api.open()).ask("I drink green tea");
  await api.call("POST", "/v1/schedules", { when: "0 9 * * *", prompt: "Wake me" });
  for (const [path, name] of [
    ["facts", "facts"],
    ["schedules", "schedules"],
    ["audit", "entries"],
  ]) {
    const rows = (await api.get(`/v1/${path}`))[name];
    expect(await api.get(`/v1/${path}?limit=${rows.length}`)).toEqual({ [name]: rows });
  }
});
