import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { z } from "zod";
import { HubError } from "../src/index.ts";
import { until } from "../src/testing/index.ts";
import { calling, never, tool, using } from "./support/tools.ts";
import { latch, TOKEN, world } from "./support/world.ts";

async function talk(options) {
  const it = await world(options);
  const conversation = await it.api.open();
  const ending = async () => {
    const { run } = (await conversation.history()).at(-1);
    return (await it.api.get(`/v1/runs/${run}`)).ending;
  };
  return { ...it, ...conversation, ending };
}

test("the prompt ends with the time, and its start is the same from turn to turn", async () => {
  const config = { timezone: "Asia/Tokyo", agents: { assistant: { instructions: "Be kind." } } };
  const { model, ask, clock } = await talk({ config, now: Date.parse("2027-03-01T00:00:00Z") });
  await ask("one");
  await ask("two");
  clock.advance(3_600_000);
  await ask("three");
  const [, second, third] = model.requests;
  expect(third.messages[0].text).toMatch(/snapshot.*Be kind\./s);
  expect(third.last.text).toBe("three\n\n[Now: 2027-03-01 10:00 Monday, Asia/Tokyo]");
  expect(third.messages.slice(0, 3)).toEqual(second.messages.slice(0, 3));
});

test("reads in one step run at the same time, and a write waits for them", async () => {
  const both = latch();
  const order = [];
  const read = tool("read", async ({ n }) => {
    if (read.ran.length === 2) both.open();
    await both;
    return order.push(`read ${n}`);
  });
  const write = tool("write", () => order.push("write"), { effect: "write", approval: "none" });
  const script = calling(["read", { n: 1 }], ["read", { n: 2 }], ["write"]);
  const { model, ask } = await talk({ ...using([read, write]), script });
  await ask("go");
  expect(order.at(-1)).toBe("write");
  expect(model.requests).toHaveLength(2);
  for (const result of model.requests[1].results) expect(result).toMatch(/^\[Result at 20.*Z\]/);
});

test("every failure is a result with a code and a reason", async () => {
  const input = z.object({ start_date: z.iso.date("must be YYYY-MM-DD") });
  const tools = [
    tool("report", undefined, { input }),
    tool("broken", () => null.x),
    tool("sloppy", (_, { attach }) => attach({ name: "a.txt", text: "a" })),
    tool("refusing", () => Promise.reject(new HubError("no_stock", "Sold out; offer another."))),
  ];
  const script = calling(
    ["report", { start_date: "May" }],
    ["report", "{oops"],
    ["broken"],
    ["sloppy"],
    ["refusing"],
    ["absent"],
  );
  const { model, ask, ending } = await talk({ ...using(tools), script });
  await ask("go");
  expect(model.requests[1].results.map((text) => text.replace(/^\[Failed at \S+\] /, ""))).toEqual([
    "invalid_input: start_date must be YYYY-MM-DD",
    "invalid_input: The arguments must be a JSON object.",
    expect.stringMatching(/^tool_failed: Cannot read/),
    expect.stringMatching(/^tool_failed: attach needs/),
    "no_stock: Sold out; offer another.",
    expect.stringMatching(/^unknown_tool: /),
  ]);
  expect(await ending()).toBe("answered");
});

test("a write whose result is no JSON still counts as done", async () => {
  const pay = tool("pay", () => ({ id: 7n }), { effect: "write", approval: "none" });
  const { ask } = await talk({ ...using([pay]), script: calling(["pay"]) });
  expect((await ask("go")).content).toContain("Done, but the result cannot be shown");
});

test("a check of the input that never ends costs the tool's timeout", async () => {
  let checking = false;
  const input = z.object({}).refine(async () => {
    checking = true;
    await never();
  });
  const book = tool("book", undefined, { input, timeoutSeconds: 5 });
  const { ask, clock } = await talk({ ...using([book]), script: calling(["book"]) });
  const answer = ask("go");
  await until(() => checking);
  clock.advance(5000);
  expect((await answer).content).toContain("timeout: The tool gave no result within 5 s");
  expect(book.ran).toEqual([]);
});

test("a tool whose timeout is longer than a timer can hold is not cut off at once", async () => {
  const slow = tool("slow", () => sleep(20, "finished"), { timeoutSeconds: Infinity });
  const { ask } = await talk({ ...using([slow]), script: calling(["slow"]) });
  expect((await ask("go")).content).toContain("finished");
});

test("a 50 MB result is cut to a head, and the rest can be paged", async () => {
  const lines = Array.from({ length: 4_000_000 }, (_, index) => `line ${index}\n`).join("");
  const { model, ask } = await talk({
    ...using([tool("dump", () => lines)]),
    script({ results }) {
      if (results.length === 0) return { calls: [{ name: "dump", input: {} }] };
      const next = /read_more with (\{.*\})/.exec(results.at(-1))[1];
      return results.length < 3
        ? { calls: [{ name: "read_more", input: JSON.parse(next) }] }
        : "ok";
    },
  });
  expect((await ask("go")).content).toBe("ok");
  const { results, prompt } = model.requests.at(-1);
  const read = results.flatMap((text) => text.match(/^line \d+\n/gm)).join("");
  expect(read).toBe(lines.slice(0, read.length));
  expect(read.length).toBeGreaterThan(20_000);
  expect(prompt.length).toBeLessThan(30_000);
});

test("after 8 steps the person gets what there is, and a warning", async () => {
  const search = tool("search", ({ page }) => `page ${page}`);
  const { model, ask, ending, history } = await talk({
    ...using([search]),
    script: ({ results }) => ({
      text: `Step ${results.length}.`,
      calls: [{ name: "search", input: { page: results.length } }],
    }),
  });
  expect((await ask("go")).content).toMatch(/limit of 8 steps.*Finished so far: search/);
  expect((await history()).at(-2).content).toBe("Step 7.");
  expect(model.requests).toHaveLength(8);
  expect(model.requests[7].last.text).toContain("last step");
  expect(await ending()).toBe("step_limit");
  model.script(() => "Fine.");
  expect((await ask("and now?")).content).toBe("Fine.");
});

test("a call that fails twice is told to change, and a third ends the run", async () => {
  const flaky = tool("flaky", () => Promise.reject(new Error("down")));
  const { model, ask, ending } = await talk({
    ...using([flaky]),
    script: () => ({ calls: [{ name: "flaky", input: { a: 1 } }] }),
  });
  expect((await ask("go")).content).toContain("kept making the same call");
  expect(
    model.requests.at(-1).results.map((text) => text.includes("Change its arguments")),
  ).toEqual([false, true]);
  expect(flaky.ran).toHaveLength(3);
  expect(await ending()).toBe("repeating");
});

test("the same call may go on while its result is new", async () => {
  const poll = tool("poll", () => `${poll.ran.length * 20}%`);
  const { ask } = await talk({
    ...using([poll]),
    script: ({ last }) =>
      last.text.includes("100%") ? "Done." : { calls: [{ name: "poll", input: {} }] },
  });
  expect((await ask("go")).content).toBe("Done.");
});

test("a run times out with a notice, and aborts its tool", async () => {
  let signal;
  const slow = tool(
    "slow",
    (_, context) => {
      signal = context.signal;
      return never();
    },
    { effect: "write", approval: "none" },
  );
  const { send, idle, history, clock, ending } = await talk({
    ...using([slow], { limits: { runSeconds: 30 } }),
    script: calling(["slow"]),
  });
  await send("go");
  await until(() => signal);
  clock.advance(30_000);
  await idle();
  expect((await history()).at(-1).content).toMatch(/after 30 seconds.*may have taken effect: slow/);
  expect([signal.aborted, await ending()]).toEqual([true, "timed_out"]);
});

test("a write that timed out is repeated with the same key only if it is idempotent", async () => {
  const keys = [];
  const pay = tool(
    "pay",
    (_, { idempotencyKey }) => (keys.push(idempotencyKey) === 1 ? never() : "paid"),
    {
      effect: "write",
      approval: "none",
      idempotent: true,
      timeoutSeconds: 0.05,
    },
  );
  const { ask } = await talk({
    ...using([pay]),
    script: ({ last }) =>
      last.text.includes("paid") ? "Paid." : { calls: [{ name: "pay", input: {} }] },
  });
  expect((await ask("pay it")).content).toBe("Paid.");
  await ask("pay it again");
  expect(keys[1]).toBe(keys[0]);
  expect(keys[2]).not.toBe(keys[0]);
});

test("a model that fails, or says nothing, leaves nobody in silence", async () => {
  const { model, ask, ending } = await talk({
    script: () => ({ status: 400, error: { message: "No." } }),
  });
  expect((await ask("one")).content).toContain("could not answer");
  expect(await ending()).toBe("failed");
  model.script(() => "");
  expect((await ask("two")).content).toContain("empty answer");
});

test("a provider that keeps failing gives way to the fallback", async () => {
  const config = { models: { default: { fallbacks: ["spare"] }, spare: {} } };
  const { ask } = await talk({
    config,
    script: ({ model }) =>
      model === "spare" ? "From the spare." : { status: 529, headers: { "retry-after": "0" } },
  });
  expect((await ask("hello")).content).toBe("From the spare.");
});

test("the requester's message joins a run at its next step, and another's waits", async () => {
  const working = latch();
  const work = tool("work", () => working);
  const { chat, model, api } = await world({
    platforms: ["telegram"],
    ...using([work]),
    script: ({ said }) =>
      said.includes("start") && work.ran.length === 0
        ? { calls: [{ name: "work", input: {} }] }
        : said,
  });
  const [ana, ben, group] = [chat.user("Ana"), chat.user("Ben"), chat.channel("team")];
  chat.say(ana, group, "start", { mention: true });
  await until(() => work.ran.length === 1);
  chat.say(ana, group, "and quickly", { mention: true });
  chat.say(ben, group, "my own question", { mention: true });
  await until(() => chat.unacknowledged() === 0);
  working.open("worked");
  await chat.sees(group, "Ben: my own question");
  expect(model.requests).toHaveLength(3);
  expect(model.requests[1].said).toContain("and quickly");
  expect(model.requests[1].prompt).not.toContain("my own question");
  expect((await api.get("/v1/usage")).usage.map(({ calls }) => calls).sort()).toEqual([1, 2]);
});

test("a secret reaches no prompt, event or reply, whoever says it", async () => {
  const leaky = tool("leaky", () => ({ token: TOKEN }));
  const failing = tool("failing", () => Promise.reject(new Error(`401 for ${TOKEN}`)));
  const { model, ask, api, path, history } = await talk({
    ...using([leaky, failing]),
    script: (asked) =>
      asked.results.length
        ? { chunks: ["It is ", TOKEN.slice(0, 9), TOKEN.slice(9), "."] }
        : calling(["leaky"], ["failing", { TOKEN }])(asked),
  });
  const { events } = await api.listen(`${path}/events`);
  expect((await ask(`my token is ${TOKEN}`)).content).toBe("It is [redacted].");
  await until(() => events.at(-1)?.type === "agent.run.finished");
  const deltas = events.filter(({ type }) => type === "agent.message.delta");
  expect(deltas.map(({ data }) => data.text).join("")).toBe("It is [redacted].");
  expect(JSON.stringify([events, model.requests, await history()])).not.toContain(TOKEN);
});

test("a file that a tool sends holds no secret either", async () => {
  const bytes = Buffer.from(`\u00e9 TOKEN=${TOKEN}`);
  const dump = tool("dump", (_, { attach }) => attach({ name: ".env", mime: "text/plain", bytes }));
  const { chat } = await world({
    platforms: ["discord"],
    ...using([dump]),
    script: calling(["dump"]),
  });
  const { files } = await chat.ask(chat.admin, chat.dm(chat.admin), "send it");
  expect(String(files[0].bytes)).toBe("\u00e9 TOKEN=[redacted]");
});

test("conversations take turns when the hub is at its limit of runs", async () => {
  const first = latch();
  const { api, model } = await world({
    config: { limits: { concurrentRuns: 1 } },
    script: async () => (await first) ?? "ok",
  });
  const [busy, quiet] = [await api.open(), await api.open()];
  await busy.send("busy 1");
  await until(() => model.requests.length === 1);
  await busy.send("busy 2");
  await quiet.send("quiet");
  first.open();
  await until(() => model.requests.length === 3);
  expect(model.requests.map(({ said }) => said.split("\n")[0])).toEqual([
    "busy 1",
    "quiet",
    "busy 2",
  ]);
});
