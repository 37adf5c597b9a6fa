import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { until } from "../src/testing/index.ts";
import { program } from "./support/program.ts";
import { calling, never, tool, using } from "./support/tools.ts";
import { latch, surroundings, world } from "./support/world.ts";

// SQLite runs one transaction at a time. These hold on PostgreSQL only through locks.

const many = (length, work) => Promise.all(Array.from({ length }, (_, index) => work(index)));

test("a command that is sent many times at once under one key runs once", async () => {
  const { api } = await world();
  const { path } = await api.open();
  const send = (key) =>
    api.call("POST", `${path}/messages`, { content: "/status" }, { "idempotency-key": key });
  for (const key of ["a", "b", "c"]) {
    const answers = await many(8, () => send(key));
    expect(answers.filter(({ body }) => body.reply)).toHaveLength(1);
  }
});

test("a queue takes no more than its limit from many at once", async () => {
  const { api, model } = await world({ script: never, config: { limits: { waitingMessages: 3 } } });
  const { send } = await api.open();
  await send("first");
  await until(() => model.requests[0]);
  const answers = await many(12, (n) => send(`message ${n}`));
  expect(answers.filter(({ status }) => status === 202)).toHaveLength(3);
});

test("the same call, made several times in one step, asks for one approval", async () => {
  const refund = tool("refund", undefined, { effect: "write" });
  const script = calling(["refund"], ["refund"], ["refund"]);
  const { api } = await world({ ...using([refund]), script });
  await many(5, async () => {
    const { ask, state } = await api.open();
    await ask("refund it");
    expect((await state()).approvals).toHaveLength(1);
  });
});

test("a message that is deleted just as a run takes it leaves no text", async () => {
  const { chat, api } = await world({ platforms: ["discord"], script: () => "Noted." });
  for (let n = 0; n < 30; n++) {
    const user = chat.user(`User${n}`);
    const dm = chat.dm(user);
    await chat.ask(user, dm, "hello");
    const said = chat.say(user, dm, "my secret");
    setTimeout(said.delete, n % 10);
  }
  const { conversations } = await api.get("/v1/conversations?limit=100");
  expect(conversations).toHaveLength(30);
  for (const { id } of conversations) {
    const path = `/v1/agents/assistant/conversations/${id}`;
    await until(async () => {
      const { run, waiting } = await api.get(`${path}/state`);
      const history = JSON.stringify(await api.get(`${path}/history`));
      return !run && !waiting && !history.includes("my secret");
    });
  }
});

test("messages that come in a burst enter the log in their order", async () => {
  const { chat, model, api } = await world({ platforms: ["slack"], script: () => "Noted." });
  const words = await many(40, (n) => `word${n}.`);
  for (const word of words) chat.say(chat.admin, chat.dm(chat.admin), word);
  await until(() => model.requests.find((it) => it.said.includes("word39.")));
  const [{ id }] = (await api.get("/v1/conversations")).conversations;
  const { messages } = await api.get(`/v1/agents/assistant/conversations/${id}/history?limit=100`);
  expect(messages.filter(({ role }) => role === "user").map((it) => it.content)).toEqual(words);
});

test("a reply whose preview was never made is not repeated after a crash", async () => {
  const refused = latch();
  async function* chunks() {
    yield "Early words. ";
    await refused;
  }
  const it = await surroundings({ platforms: ["discord"], script: () => ({ chunks: chunks() }) });
  const { chat } = it;
  const first = await program(it);
  chat.wire.fail("send", { how: "forbidden" });
  chat.wire.fail("send", { how: "hang-after" });
  const { place } = chat.say(chat.admin, chat.dm(chat.admin), "hello");
  await until(() => chat.wire.calls.some(({ kind, status }) => kind === "send" && status === 403));
  refused.open();
  await chat.sees(place, "Early words.");
  await first.kill();

  await program(it);
  chat.say(chat.admin, place, "/help");
  await chat.sees(place, "Commands");
  expect(chat.posts(place)).toHaveLength(2);
});

test("a stop that meets a run as it asks for approval leaves none waiting", async () => {
  let asked;
  const script = (request) => {
    asked.open();
    return calling(["refund"])(request);
  };
  const { api } = await world({
    script,
    ...using([tool("refund", undefined, { effect: "write" })]),
  });
  for (let round = 0; round < 40; round++) {
    asked = latch();
    const { send, path, idle, state } = await api.open();
    await send("Refund it");
    await asked;
    // The rounds spread the stop over the run's last commits.
    await sleep(round % 10);
    const { stopped } = (await api.call("POST", `${path}/stop`)).body;
    await idle();
    expect((await state()).approvals).toHaveLength(stopped ? 0 : 1);
  }
});
