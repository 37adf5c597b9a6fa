import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { createServer, request } from "node:http";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import pg from "pg";
import { describe, expect, onTestFinished, test } from "vitest";
import { until } from "../src/testing/index.ts";
import { onPostgres, sql } from "./support/postgres.ts";
import { program } from "./support/program.ts";
import { calling, never } from "./support/tools.ts";
import { latch, PLATFORMS, surroundings } from "./support/world.ts";

const TAKEOVER_MS = 10_000;
const many = (length, work) => Promise.all(Array.from({ length }, (_, index) => work(index)));

/** Two processes on one database. Each asks the model under its own name, which tells who ran what. */
async function cluster({ config, ...options } = {}) {
  const around = await surroundings({
    ...options,
    config: {
      toolModules: [fileURLToPath(new URL("fixtures/crash-tools.ts", import.meta.url))],
      agents: { assistant: { tools: ["ticket"] } },
      ...config,
    },
  });
  const nodes = {};
  const ran = join(around.folder, "ran.log");
  async function start(name) {
    const env = { ...around.env, OPENAI_MODEL: name, PARTYLINE_WEBHOOK_PORT: "0" };
    nodes[name] = await program({ ...around, env });
    return nodes[name];
  }
  const query = (text, ...values) => sql(around.env.DATABASE_URL, text, values);
  const [a, b] = [await start("a"), await start("b")];
  await until(async () => (await query("SELECT 1 FROM duties WHERE name LIKE 'runs %'"))[1]);
  return {
    ...around,
    ...{ a, b, nodes, start, query },
    /** The node that made a model request, and the other. */
    split: ({ body }) => (body.model === "a" ? [a, b] : [b, a]),
    tickets: () => (existsSync(ran) ? readFileSync(ran, "utf8").trim().split("\n").length : 0),
    /** Locks a table against writes. `reached` resolves once one waits there. */
    async block(table) {
      const blocker = new pg.Client(around.env.DATABASE_URL);
      await blocker.connect();
      onTestFinished(() => blocker.end());
      await blocker.query(`BEGIN; LOCK ${table} IN SHARE MODE`);
      const waiting = "SELECT 1 FROM pg_locks WHERE relation = $1::regclass AND NOT granted";
      return {
        reached: () => until(async () => (await query(waiting, table))[0]),
        release: () => blocker.query("ROLLBACK"),
      };
    },
  };
}

const health = async ({ api }) => (await api.call("GET", "/healthz")).body;
const holds = async (node) => {
  const { status, adapters } = await health(node);
  return status === "ok" && adapters.every(({ standby }) => !standby);
};
const texts = (chat, place) => chat.posts(place).map(({ text }) => text);

onPostgres("two nodes", () => {
  test("share the work, and each conversation has one run at a time", async () => {
    const { a, b, model } = await cluster();
    const sent = await many(24, async (n) => {
      const talk = await a.api.open();
      const send = (via, content) => via.api.call("POST", `${talk.path}/messages`, { content });
      await many(4, (k) => send(k % 2 ? a : b, `message ${n}.${k}`));
      await talk.idle();
      return (await b.api.get(`${talk.path}/history`)).messages;
    });
    for (const messages of sent) {
      expect(messages.filter(({ role }) => role === "user")).toHaveLength(4);
      expect(messages.at(-1).role).toBe("assistant");
    }
    const answers = sent.flat().filter(({ role }) => role === "assistant");
    expect(model.requests).toHaveLength(answers.length);
    expect(new Set(model.requests.map(({ body }) => body.model))).toEqual(new Set(["a", "b"]));
  });

  test("either takes a webhook, and a message that both get is answered once", async () => {
    const targets = [];
    const balancer = createServer((incoming, outgoing) => {
      const { method, headers, url } = incoming;
      const answers = targets.map((target) => {
        const forwarded = incoming.pipe(request(target + url, { method, headers }));
        return once(forwarded, "response").then(([answer]) => answer.resume().statusCode);
      });
      Promise.all(answers).then(
        (statuses) => outgoing.writeHead(Math.max(200, ...statuses)).end(),
        () => outgoing.destroy(),
      );
    });
    await once(balancer.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => balancer.close());
    const emulator = { webhookUrl: `http://127.0.0.1:${balancer.address().port}` };
    const { a, b, chat } = await cluster({ platforms: ["slack"], emulator });
    const urls = [a, b].map(({ stdout }) => /Webhooks are taken on (\S+)/.exec(stdout)[1]);
    const dm = chat.dm(chat.admin);
    const rounds = [[urls[0]], [urls[1]], urls, urls, urls];
    for (const [n, round] of rounds.entries()) {
      targets.splice(0, 2, ...round);
      await chat.ask(chat.admin, dm, `round ${n}`);
    }
    expect(texts(chat, dm)).toEqual(rounds.map((_, n) => expect.stringContaining(`round ${n}`)));
  });

  test("the one that does not run a turn streams it live, and stops it", async () => {
    const reading = latch();
    async function* chunks() {
      await reading;
      yield* ["One ", "two ", "three"];
      await never();
    }
    const it = await cluster({ script: () => ({ chunks: chunks() }) });
    const talk = await it.a.api.open();
    await talk.send("count");
    const [, other] = it.split(await until(() => it.model.requests[0]));
    const { events } = await other.api.listen(`${talk.path}/events`);
    await until(() => events.length > 0);
    reading.open();
    const deltas = () => events.filter(({ type }) => type === "agent.message.delta");
    await until(() => deltas().reduce((all, { data }) => all + data.text, "") === "One two three");
    expect((await other.api.call("POST", `${talk.path}/stop`)).body).toEqual({ stopped: true });
    const end = await until(() => events.find(({ type }) => type === "agent.run.finished"));
    expect(end.data.reason).toBe("stopped");
  });

  test("a stop whose notice was lost still ends the run", async () => {
    const { a, model, query } = await cluster({ script: never });
    const talk = await a.api.open();
    await talk.send("think");
    await until(() => model.requests[0]);
    await query("UPDATE runs SET stopped = 1");
    await talk.idle();
    expect((await talk.history()).at(-1).content).toContain("Stopped");
  });

  test("an approval that both are asked to grant runs its tool once", async () => {
    const { a, b, tickets } = await cluster({ script: calling(["ticket"]) });
    const talk = await a.api.open();
    await talk.ask("open a ticket");
    const [{ id }] = (await b.api.get(`${talk.path}/state`)).approvals;
    const decide = ({ api }) => api.call("POST", `/v1/approvals/${id}`, { decision: "approve" });
    const answers = await many(6, (n) => decide(n % 2 ? a : b));
    expect(answers.map(({ status }) => status).sort()).toEqual([200, 409, 409, 409, 409, 409]);
    await talk.idle();
    expect([(await talk.history()).at(-1).content, tickets()]).toEqual([
      expect.stringContaining("ticket done"),
      1,
    ]);
  });

  test("a budget counts what both have spent", async () => {
    const script = () => ({ text: "Answer.", usage: { input: 90, output: 10 } });
    const { a, b, model } = await cluster({
      script,
      config: { budgets: { agent: { tokens: 800 } } },
    });
    const answers = [];
    for (let n = 0; n < 12; n++)
      answers.push((await (await (n % 2 ? a : b).api.open()).ask("hi")).content);
    expect(model.requests).toHaveLength(8);
    for (const answer of answers.slice(8)) expect(answer).toContain("used up");
  });

  test("schedules that both find due fire once each", async () => {
    const { a, b, model, query } = await cluster();
    const add = ({ api }) => api.call("POST", "/v1/schedules", { when: "0 9 1 1 *", prompt: "Go" });
    await many(10, () => add(a));
    await query("UPDATE schedules SET next_at = $1", Date.now());
    // A new one makes every node look at what is due.
    await add(b);
    await until(async () => {
      const { schedules } = await b.api.get("/v1/schedules");
      return schedules.filter(({ status }) => status === "succeeded").length === 10;
    });
    expect(model.requests).toHaveLength(10);
  });

  describe.each(PLATFORMS)("on %s", (platform) => {
    test("one holds the connection, and the other takes it and the runs after SIGKILL", async () => {
      const { a, b, chat, model } = await cluster({ platforms: [platform], script: never });
      expect(await health(b)).toMatchObject({ status: "ok", adapters: [{ standby: true }] });
      expect([await holds(a), await until(() => chat.connections())]).toEqual([true, 1]);
      const users = await many(8, (n) => chat.user(`User${n}`));
      for (const user of users) chat.say(user, chat.dm(user), "hello");
      await until(() => model.requests.length === 8);
      const orphans = model.requests.filter(({ body }) => body.model === "a").length;
      model.script(() => "Done.");
      await a.kill();
      const late = chat.say(chat.admin, chat.dm(chat.admin), "anyone there?");
      await until(() => holds(b), TAKEOVER_MS);
      await chat.sees(late.place, "Done.");
      await until(() => chat.posts().length === orphans + 1);
      expect(model.requests).toHaveLength(8 + orphans + 1);
    });

    test("a rolling restart under traffic loses and repeats nothing", async () => {
      const config = { tools: { ticket: { approval: "none" } } };
      const script = async ({ said, results }) => {
        await sleep(100);
        return results.length > 0
          ? `Done: ${/request \d+/.exec(said)}`
          : { calls: [{ name: "ticket", input: {} }] };
      };
      const it = await cluster({ platforms: [platform], config, script });
      const { chat } = it;
      const places = [];
      const traffic = setInterval(() => {
        if (places.length > chat.posts().length + 15) return;
        const user = chat.user(`User${places.length}`);
        places.push(chat.say(user, chat.dm(user), `request ${places.length}`).place);
      }, 150);
      onTestFinished(() => clearInterval(traffic));
      for (const name of ["a", "b"]) {
        const before = chat.posts().length;
        await until(() => chat.posts().length > before + 3);
        expect(await it.nodes[name].kill("SIGTERM")).toBe(0);
        await it.start(name);
      }
      clearInterval(traffic);
      for (const [n, place] of places.entries()) await chat.sees(place, `Done: request ${n}`);
      await until(async () => !(await it.query("SELECT 1 FROM outbox WHERE state = 'pending'"))[0]);
      expect([chat.posts().length, it.tickets()]).toEqual([places.length, places.length]);
      expect(await it.query("SELECT id FROM runs WHERE crashes > 0")).toEqual([]);
    });
  });

  test("one that was frozen is replaced, and on waking commits and sends nothing of its runs", async () => {
    const thaw = latch();
    async function* stale() {
      yield "Early words. ";
      await thaw;
      for (let n = 0; n < 20; n++) yield await sleep(50, "STALE ");
    }
    const script = ({ body }) => (body.model === "a" ? { chunks: stale() } : "Fresh answer.");
    const { a, b, chat, model, query } = await cluster({ platforms: ["discord"], script });
    const ids = async () => (await query("SELECT id FROM nodes ORDER BY id")).map(({ id }) => id);
    const before = await ids();
    let place;
    do {
      const user = chat.user(`User${model.requests.length}`);
      place = (await chat.ask(user, chat.dm(user), "hello")).place;
    } while (model.requests.at(-1).body.model !== "a");

    a.child.kill("SIGSTOP");
    await until(() => holds(b), TAKEOVER_MS);
    await chat.sees(place, "Fresh answer.");
    const log = () => query("SELECT conversation, seq FROM events ORDER BY 1, 2");
    const [events, calls] = [await log(), chat.wire.calls.length];
    thaw.open();
    a.child.kill("SIGCONT");
    await until(async () => (await ids()).length === 2 && (await health(a)).adapters[0].standby);
    expect(await ids()).toEqual([before[1], expect.not.stringContaining(before[0])]);

    // It drains before it ends, so by then it has done all that it ever will.
    await a.kill("SIGTERM");
    expect(await log()).toEqual(events);
    expect(chat.wire.calls.slice(calls).filter(({ kind }) => kind !== "other")).toEqual([]);
    expect(chat.posts(place).map(({ versions }) => versions)).toEqual([
      ["Early words.", "Fresh answer."],
    ]);
  });

  test("one that was frozen with a reply in hand does not send it again on waking", async () => {
    const it = await cluster({ platforms: ["telegram"] });
    const { chat } = it;
    chat.wire.fail("send", { how: "rate-limit", seconds: 3 });
    const { place } = chat.say(chat.admin, chat.dm(chat.admin), "hello");
    await until(() => chat.wire.calls.some(({ status }) => status === 429));
    const [sender] = it.split(it.model.requests[0]);
    sender.child.kill("SIGSTOP");
    await chat.sees(place, "hello");
    sender.child.kill("SIGCONT");
    await until(async () => (await it.query("SELECT 1 FROM nodes")).length === 2);
    await sender.kill("SIGTERM");
    expect(chat.posts(place)).toHaveLength(1);
  });

  test("one that was frozen while it stored a write's start does not make it on waking", async () => {
    const config = { tools: { ticket: { approval: "none" } } };
    const it = await cluster({ config, script: calling(["ticket"]) });
    // This holds up the commit itself, which then goes through while its node is frozen.
    await it.query(`CREATE TABLE gate ();
      CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN DELETE FROM gate; RETURN NULL; END';
      CREATE CONSTRAINT TRIGGER pass AFTER INSERT ON events INITIALLY DEFERRED
        FOR EACH ROW WHEN (NEW.type = 'agent.tool.started') EXECUTE FUNCTION pass()`);
    const gate = await it.block("gate");
    const talk = await it.a.api.open();
    await talk.send("open a ticket");
    await gate.reached();
    const [owner, other] = it.split(it.model.requests[0]);
    owner.child.kill("SIGSTOP");
    await gate.release();

    const history = async () => (await other.api.get(`${talk.path}/history`)).messages;
    await until(async () => (await history()).at(-1).content?.includes("may or may not"));
    owner.child.kill("SIGCONT");
    await until(async () => (await it.query("SELECT 1 FROM nodes")).length === 2);
    await owner.kill("SIGTERM");
    expect(it.tickets()).toBe(0);
  });

  test("a preview does not overtake an answer that the other still has to send", async () => {
    const first = latch();
    async function* chunks() {
      yield "Second answer. ";
      await first;
    }
    const script = ({ said }) => (said.includes("two") ? { chunks: chunks() } : "First answer.");
    const { b, chat, model, query } = await cluster({ platforms: ["discord"], script });
    let user;
    do {
      user = chat.user(`User${model.requests.length}`);
      await chat.ask(user, chat.dm(user), "hello");
    } while (model.requests.at(-1).body.model !== "b");
    await until(async () => !(await query("SELECT 1 FROM outbox WHERE state = 'pending'"))[0]);

    chat.wire.fail("send", { how: "rate-limit", seconds: 3 });
    const { place } = chat.say(user, chat.dm(user), "one");
    await until(() => chat.wire.calls.some(({ status }) => status === 429));
    b.child.kill("SIGSTOP");
    chat.say(user, place, "two");
    const firsts = () => texts(chat, place).filter((text) => text === "First answer.");
    await until(() => firsts().length === 2);
    first.open();
    await chat.sees(place, "Second answer.");
    expect(texts(chat, place)).toEqual(["First answer.", "First answer.", "Second answer."]);
  });

  test("a node that is frozen inside a transaction loses its locks, and its write", async () => {
    const { a, b, block } = await cluster();
    const talk = await b.api.open();
    const inbox = await block("inbox");
    const frozen = a.api.call("POST", `${talk.path}/messages`, { content: "from the frozen" });
    await inbox.reached();
    a.child.kill("SIGSTOP");
    await inbox.release();

    expect((await talk.ask("from the living")).content).toContain("from the living");
    a.child.kill("SIGCONT");
    // It tries the write afresh if it has joined again by then, and says which it was.
    const stored = { 202: ["from the frozen"], 503: [] }[(await frozen).status];
    await talk.idle();
    const asked = (await talk.history()).filter(({ role }) => role === "user");
    expect(asked.map(({ content }) => content)).toEqual(["from the living", ...stored]);
  });
});
