import { describe, expect, it } from "vitest";
import { until } from "../src/testing/index.ts";
import { call, looksUp, PNG, shop } from "./support/replay.ts";
import { latch } from "./support/world.ts";

/** A rebuilt prompt and a recorded request, in one form. */
const rebuilt = ({ messages, tools }) => ({
  tools: tools.map((tool) => tool.name),
  messages: messages.map(({ role, content, calls }) => ({
    role,
    text: typeof content === "string" ? content : content.at(-1).text,
    images: typeof content === "string" ? 0 : content.length - 1,
    calls: calls?.map(({ id, name, arguments: json }) => ({ id, name, input: JSON.parse(json) })),
  })),
});
const sent = ({ messages, tools }) => ({ messages, tools });
const textOf = (changes, kind) =>
  changes.flatMap((it) => (it.kind === kind ? it.text : [])).join("");

describe("a run's prompts", () => {
  it("are what the model was sent at each step, long after and under other instructions", async () => {
    const hub = await shop();
    const chat = await hub.api.open();
    const picture = { type: "image", data: PNG.toString("base64"), name: "a.png" };
    const runs = [];
    for (const content of ["Any tea?", [{ type: "text", text: "And this?" }, picture], "Now?"]) {
      runs.push((await chat.ask(content)).run);
      hub.clock.advance(3_600_000);
    }
    await hub.configure({ agents: { assistant: { instructions: "Be long." } } });

    const prompts = (await Promise.all(runs.map(hub.prompts))).flat();
    expect(prompts).toHaveLength(6);
    expect(prompts.map(rebuilt)).toEqual(hub.model.requests.map(sent));
    expect(prompts.every(({ exact }) => exact)).toBe(true);
    expect(prompts[0].tools).toEqual(hub.model.requests[0].body.tools.map((it) => it.function));
  });

  it("show the cuts of a prompt that was too long, and a last step's warning", async () => {
    const hub = await shop({ config: { limits: { promptTokens: 1500, steps: 2 } } });
    const chat = await hub.api.open();
    await chat.ask("first ".repeat(500));
    const { run } = await chat.ask("second ".repeat(2000));
    const asked = hub.model.requests.filter(({ said }) => said.startsWith("second"));
    expect(asked.at(-1).prompt).toMatch(/Shortened[\s\S]*last step/);
    expect((await hub.prompts(run)).map(rebuilt)).toEqual(asked.map(sent));
  });

  it("are for admins, and name a run that does not exist", async () => {
    const hub = await shop();
    const { run } = await (await hub.api.open()).ask("Any tea?");
    const { body } = await hub.api.call("POST", "/v1/tokens", { name: "app", role: "member" });
    const member = hub.api.as(body.secret ?? body.token);
    for (const [method, verb] of [
      ["GET", "prompts"],
      ["POST", "replay"],
      ["POST", "fork"],
    ]) {
      expect((await member.call(method, `/v1/runs/${run}/${verb}`)).status).toBe(403);
      expect((await hub.api.call(method, `/v1/runs/run_none/${verb}`)).status).toBe(404);
    }
  });
});

describe("a replay", () => {
  it("sends the same prompts and finds no difference when nothing has changed", async () => {
    const hub = await shop();
    const chat = await hub.api.open();
    await chat.ask("Hello");
    const { run } = await chat.ask("Any tea?");
    await chat.ask("Later words");
    hub.clock.advance(86_400_000);

    const { body } = await hub.replay(run);
    expect(body).toMatchObject({ same: true, replay: { reply: "It says 2 of tea" } });
    const prompts = hub.model.requests.map(({ prompt }) => prompt);
    expect(prompts.slice(-2)).toEqual(prompts.slice(2, 4));
  });

  it("uses today's instructions and the model named, and shows the difference", async () => {
    const hub = await shop();
    const { run } = await (await hub.api.open()).ask("Any tea?");
    const assistant = { instructions: "Be a pirate.", tools: ["stock"] };
    await hub.configure({ agents: { assistant } });
    hub.model.script((asked) => (asked.results.length ? "It be 1 of tea" : looksUp(asked)));

    const { body } = await hub.replay(run, { model: "other" });
    expect(hub.model.requests.at(-1).model).toBe("other");
    expect(body).toMatchObject({ same: false, original: { model: "scripted" } });
    expect(textOf(body.diff.reply, "removed")).toBe("says");
    expect(textOf(body.diff.reply, "added")).toBe("be");
    expect(textOf(body.diff.instructions, "added")).toBe("Be a pirate.\n");
    expect(body.diff.calls).toEqual([{ kind: "same", text: 'stock {"item":"tea"}\n' }]);
  });

  it("tells the model of a call that has no record, and runs no tool", async () => {
    const hub = await shop();
    const { run } = await (await hub.api.open()).ask("Any tea?");
    const calls = [
      { name: "stock", input: { item: "rum" } },
      { name: "order", input: { item: "rum" } },
    ];
    hub.model.script(({ results }) => (results.length ? "No luck" : { calls }));

    const { body } = await hub.replay(run);
    expect(body.replay.calls.map((it) => it.result.error.code)).toEqual(
      Array(2).fill("not_recorded"),
    );
    expect(hub.model.requests.at(-1).results[1]).toContain("made no such call");
    expect(hub.ran).toEqual(["stock"]);
    expect((await hub.api.get("/v1/approvals")).approvals).toEqual([]);
  });

  it("stops where the original waited for approval, and does not repeat the approved write", async () => {
    const hub = await shop({
      script: ({ results }) => (results.length ? "Ordered" : call("order", { item: "tea" })),
    });
    const chat = await hub.api.open();
    const { run: waiting } = await chat.ask("Order tea");
    const [approval] = (await chat.state()).approvals;
    await hub.api.call("POST", `/v1/approvals/${approval.id}`, { decision: "approve" });
    await chat.idle();
    const { run: child } = (await chat.history()).at(-1);

    expect((await hub.replay(waiting)).body).toMatchObject({
      same: true,
      replay: { ending: "waiting" },
    });
    expect((await hub.replay(child)).body).toMatchObject({
      same: true,
      replay: { reply: "Ordered" },
    });
    expect(hub.ran).toEqual(["order"]);
    expect((await chat.state()).approvals).toEqual([]);
  });

  it("lets in a message at the step at which it joined, and waits for the run's end", async () => {
    const held = latch();
    const script = ({ said }) =>
      said.startsWith("Green") ? "Green it is" : call("stock", { item: "tea" });
    const hub = await shop({ run: () => held, script });
    const chat = await hub.api.open();
    await chat.send("Any tea?");
    await until(() => hub.ran.length > 0);
    await chat.send("Green, I mean");
    const { run } = await chat.state();
    expect((await hub.replay(run)).status).toBe(409);
    held.open();
    await chat.idle();
    expect((await hub.replay(run)).body).toMatchObject({
      same: true,
      replay: { reply: "Green it is" },
    });
  });

  it("answers a run whose model failed, from what came after /new alone", async () => {
    const hub = await shop({ script: () => "Fine" });
    const chat = await hub.api.open();
    await chat.ask("Old matter");
    await chat.ask("/new");
    hub.model.script(() => ({ status: 400, error: "No." }));
    const { run } = await chat.ask("Hello?");
    expect((await hub.replay(run)).status).toBe(502);

    hub.model.script(() => "Hello!");
    const { body } = await hub.replay(run);
    expect(body.original).toMatchObject({ ending: "failed", error: { code: "model_refused" } });
    expect(body.replay).toMatchObject({ ending: "answered", reply: "Hello!" });
    expect(hub.model.requests.at(-1).prompt).not.toMatch(/Old matter|Sorry/);
  });

  it("is charged to whoever asks for it, and refused once that budget is spent", async () => {
    const script = () => ({ text: "Hi", usage: { input: 90, output: 10 } });
    const hub = await shop({ script, config: { budgets: { person: { tokens: 250 } } } });
    const { run } = await (await hub.api.open("assistant", { user: "ann" })).ask("Hello");
    const statuses = [];
    for (let n = 0; n < 3; n++) statuses.push((await hub.replay(run)).status);
    expect(statuses).toEqual([200, 200, 429]);
    expect((await hub.api.get("/v1/usage")).usage).toMatchObject([
      { key: "api:admin", tokens: 200 },
      { key: "api:admin/ann", tokens: 100 },
    ]);
  });

  it("gives up on a model that hangs, and shows how far it came", async () => {
    const hub = await shop({ config: { limits: { runSeconds: 30 } } });
    const { run } = await (await hub.api.open()).ask("Any tea?");
    const hanging = latch();
    hub.model.script((asked) =>
      asked.results.length ? new Promise(hanging.open) : looksUp(asked),
    );
    const replaying = hub.replay(run);
    await hanging;
    hub.clock.advance(30_000);
    const { replay } = (await replaying).body;
    expect(replay).toMatchObject({ ending: "timed_out", calls: [{ tool: "stock" }] });
  });

  it("can be given to another agent, if there is one", async () => {
    const agents = { assistant: {}, poet: { instructions: "Rhyme." } };
    const hub = await shop({ script: () => "Hi", config: { agents } });
    const { run } = await (await hub.api.open()).ask("Hello");
    expect((await hub.replay(run, { agent: "poet" })).body.replay.instructions).toContain("Rhyme.");
    const refused = await hub.replay(run, { agent: "nobody" });
    expect(refused.body.error.message).toContain("assistant, poet");
  });
});

describe("prompts and replays", () => {
  it("hold the summary and facts of their time", async () => {
    const script = ({ said, results }) => {
      if (said.includes("[Summarise")) return "They spoke of TEA.";
      const fact = /^I like (\w+)/.exec(said)?.[1];
      return fact && !results.length ? call("remember", { key: "drink", value: fact }) : "Noted";
    };
    const hub = await shop({ script, agent: { tools: ["remember"] } });
    const chat = await hub.api.open();
    const runs = [(await chat.ask("I like oolong")).run];
    while (!(await chat.state()).summary) runs.push((await chat.ask(`Turn ${runs.length}`)).run);
    const { run } = await chat.ask("What do I like?");
    const { prompt } = hub.model.requests.at(-1);
    expect(prompt).toMatch(/TEA[\s\S]*oolong/);
    runs.push(run, (await chat.ask("I like coffee")).run);

    const prompts = (await Promise.all(runs.map(hub.prompts))).flat();
    const asked = hub.model.requests.filter(({ said }) => !said.includes("[Summarise"));
    expect(prompts.map(rebuilt)).toEqual(asked.map(sent));
    await hub.replay(run);
    expect(hub.model.requests.at(-1).prompt).toBe(prompt);
    await hub.replay(runs[0]);
    expect(JSON.stringify(await hub.api.get("/v1/facts"))).not.toContain("oolong");
    await (await hub.fork(run)).ask("And now?");
    expect(hub.model.requests.findLast(({ said }) => said.includes("And now?")).prompt).toMatch(
      /TEA[\s\S]*oolong/,
    );
  });

  it("follow a handoff, however its reason is worded, and hand nothing over", async () => {
    const agents = {
      assistant: { instructions: "You are triage.", handoffs: ["billing"] },
      billing: { instructions: "You are billing." },
    };
    let reasons = 0;
    const script = ({ prompt }) =>
      prompt.includes("You are triage")
        ? call("handoff", { to: "billing", reason: `Reason ${reasons++}` })
        : "Paid";
    const hub = await shop({ script, config: { agents } });
    const chat = await hub.api.open();
    const { run } = await chat.ask("My invoice?");
    const asked = [...hub.model.requests];
    const prompts = await hub.prompts(run);
    expect(prompts.map(({ agent }) => agent)).toEqual(["assistant", "billing"]);
    expect(prompts.map(rebuilt)).toEqual(asked.map(sent));
    await chat.ask("/agent assistant");

    expect((await hub.replay(run)).body.replay.reply).toBe("Paid");
    const setting = ({ messages, tools }) => [messages[0], tools];
    expect(hub.model.requests.slice(2).map(setting)).toEqual(asked.map(setting));
    expect((await chat.state()).agent).toBe("assistant");
    await (await hub.fork(run)).ask("Thanks");
    expect(setting(hub.model.requests.at(-1))).toEqual(setting(asked[1]));
  });

  it("take another agent's answer from the record, and do not ask it again", async () => {
    const agents = { assistant: { handoffs: ["expert"] }, expert: { instructions: "You know." } };
    const script = ({ prompt, results }) => {
      if (prompt.includes("You know.")) return "Forty-two";
      return results.length
        ? "It is 42"
        : call("ask_agent", { agent: "expert", question: "What?" });
    };
    const hub = await shop({ script, config: { agents } });
    const chat = await hub.api.open();
    await chat.send("What is it?");
    const { run } = await until(async () =>
      (await chat.history()).find((it) => it.content === "It is 42"),
    );
    const asked = hub.model.requests.at(-1);
    expect((await hub.prompts(run)).map(rebuilt)).toEqual([sent(asked)]);

    for (const it of [(await chat.history())[0].run, run])
      expect((await hub.replay(it)).body.same).toBe(true);
    expect(hub.model.requests.at(-1).prompt).toBe(asked.prompt);
    expect(hub.model.requests.filter(({ prompt }) => prompt.includes("You know."))).toHaveLength(1);
  });

  it("leave the chat and the log alone, and do not bring back what was edited or deleted", async () => {
    const hub = await shop({ platforms: ["slack"] });
    const { chat } = hub;
    const said = chat.say(chat.admin, chat.dm(chat.admin), "Any SECRET tea?");
    await chat.sees(said.place, "It says");
    const run = await hub.lastRun();
    const traces = async () => [chat.posts().length, (await hub.api.get(`/v1/runs/${run}`)).events];
    const before = await traces();
    expect((await hub.replay(run)).body.same).toBe(true);
    expect(await traces()).toEqual(before);

    said.edit("Any tea?");
    await until(async () => (await hub.prompts(run)).every(({ exact }) => !exact));
    expect(JSON.stringify(await hub.prompts(run))).not.toContain("SECRET");
    said.delete();
    await until(async () => (await hub.replay(run)).status === 410);
  });
});
