import { AsyncLocalStorage } from "node:async_hooks";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { stripVTControlCharacters } from "node:util";
import { ROOT_CONTEXT, context as scope, trace } from "@opentelemetry/api";
import { describe, expect, it, onTestFinished } from "vitest";
import { defineTool, HubError, z } from "../src/index.ts";
import { openMetrics } from "../src/observe/metrics.ts";
import { until } from "../src/testing/index.ts";
import { program } from "./support/program.ts";
import { latch, surroundings, world } from "./support/world.ts";

const calling =
  (...names) =>
  ({ results }) =>
    results.length > 0
      ? { text: "A PRIVATE answer", usage: { input: 100, output: 7 } }
      : {
          calls: names.map((name) => ({ name, input: { q: "PRIVATE input" } })),
          usage: { input: 50, output: 3 },
        };

const tool = (name, run) =>
  defineTool({ name, description: name, input: z.object({ q: z.string() }), effect: "read", run });
const broken = tool("broken", ({ q }) => {
  throw new HubError("no_luck", `Nothing for ${q}`);
});
const agents = { assistant: { tools: ["find", "broken"] } };

describe("the log", () => {
  it("has a JSON line for each run and each failed call, with ids and no text", async () => {
    const around = await surroundings({
      script: calling("broken", "PRIVATE_name"),
      config: { agents: { assistant: { tools: ["broken"] } }, toolModules: ["tools.js"] },
      env: { PARTYLINE_LOG_LEVEL: "debug" },
    });
    writeFileSync(
      join(around.folder, "tools.js"),
      `import { defineTool, z } from "partyline";
      export const broken = defineTool({ name: "broken", description: "Fails", effect: "read",
        input: z.object({ q: z.string() }), run({ q }) { throw new Error(q); } });`,
    );
    const hub = await program(around);
    const chat = await hub.api.open();
    const { run } = await chat.ask("A PRIVATE question");
    await until(() => hub.stderr.includes("A run ended"));

    const ids = { conversation: chat.id, run };
    const lines = hub.stderr.trim().split("\n").map(JSON.parse);
    expect(lines.filter((line) => line.run)).toMatchObject([
      { ...ids, level: "warn", tool: "broken", code: "tool_failed" },
      { ...ids, level: "warn", tool: "unknown", code: "unknown_tool" },
      { ...ids, level: "info", ending: "answered", steps: 2, calls: 2, tokens: 160 },
    ]);
    expect(hub.stderr + hub.stdout).not.toContain("PRIVATE");
  });

  it("is readable on a terminal", async () => {
    const around = await surroundings({ env: { PARTYLINE_LOG_LEVEL: "info" } });
    around.env.NODE_OPTIONS = "--import=data:text/javascript,process.stderr.isTTY=true";
    const hub = await program(around);
    const { run } = await (await hub.api.open()).ask("Hello");
    await until(() => hub.stderr.includes(run));
    expect(stripVTControlCharacters(hub.stderr)).toMatch(/^\[[\d:.]+\] INFO: A run ended/m);
  });
});

describe("a hub that nobody watches", () => {
  it("loads neither Prometheus's library nor OpenTelemetry's", async () => {
    const around = await surroundings({ env: { NODE_OPTIONS: "--require=./loaded.cjs" } });
    const tell = 'process.on("exit", () => console.log(Object.keys(require.cache).join()));';
    writeFileSync(join(around.folder, "loaded.cjs"), tell);
    const hub = await program(around);
    await (await hub.api.open()).ask("Hello");
    await hub.kill("SIGTERM");
    expect(hub.stdout).toContain("better-sqlite3");
    expect(hub.stdout).not.toMatch(/prom-client|opentelemetry/);
  });
});

describe("metrics", () => {
  it("count runs, model calls, tools and deliveries from before the first scrape", async () => {
    const hub = await world({
      platforms: ["telegram"],
      script: calling("find", "broken", "made_up"),
      tools: [tool("find", () => "Found"), broken],
      config: { agents, models: { default: { price: { input: 1e6, output: 0 } } } },
    });
    const { chat } = hub;
    await chat.sees(chat.say(chat.admin, chat.dm(chat.admin), "Hello").place, "answer");
    const scrape = async () => (await hub.api.get("/metrics")).split("\n");
    await until(async () => (await scrape()).join().includes('outcome="delivered"'));
    hub.model.script(() => ({ status: 400 }));
    await (await hub.api.open()).ask("Hello");

    expect(await scrape()).toEqual(
      expect.arrayContaining([
        'partyline_runs_total{platform="telegram",agent="assistant",ending="answered"} 1',
        'partyline_runs_total{platform="api",agent="assistant",ending="failed"} 1',
        'partyline_run_duration_seconds_count{agent="assistant"} 2',
        'partyline_model_calls_total{model="default",outcome="ok"} 2',
        'partyline_model_calls_total{model="default",outcome="model_refused"} 1',
        'partyline_model_tokens_total{model="default",kind="output"} 10',
        'partyline_model_cost_total{model="default"} 150',
        'partyline_tool_calls_total{tool="find",status="done"} 1',
        'partyline_tool_calls_total{tool="broken",status="failed"} 1',
        'partyline_tool_calls_total{tool="unknown",status="failed"} 1',
        'partyline_deliveries_total{platform="telegram",outcome="delivered"} 1',
        'partyline_adapter_up{platform="telegram"} 1',
        "partyline_runs_in_progress 0",
      ]),
    );
  });

  it("take an admin's token", async () => {
    const { api } = await world();
    const { body } = await api.call("POST", "/v1/tokens", { name: "app", role: "member" });
    expect((await api.as("wrong").call("GET", "/metrics")).status).toBe(401);
    expect((await api.as(body.secret).call("GET", "/metrics")).status).toBe(403);
  });

  it("lose no count while the library loads, and take no nonsense from a provider", async () => {
    const metrics = openMetrics();
    for (let n = 0; n < 12_000; n++) metrics.count("cost", { model: "m" }, 1);
    for (const nonsense of [-1, Number.NaN]) metrics.count("cost", { model: "m" }, nonsense);
    const text = await metrics.scrape({ adapters: [], running: 0, queued: 0 });
    expect(text).toContain('partyline_model_cost_total{model="m"} 12000');
  });
});

describe("health", () => {
  it("follows the receiving path, and gives its details to an admin alone", async () => {
    const cut = latch();
    let dead = false;
    const flaky = () => ({
      platform: "flaky",
      capabilities: {},
      async listen({ ready }, signal) {
        if (dead) throw new Error("No route to the platform");
        ready();
        await Promise.race([cut, new Promise((end) => signal.addEventListener("abort", end))]);
      },
    });
    const hub = await world({ adapters: [flaky] });
    const outsider = hub.api.as("none");
    expect(await outsider.call("GET", "/healthz")).toEqual({ status: 200, body: { status: "ok" } });

    dead = true;
    cut.open();
    await until(async () => (await hub.api.get("/healthz")).adapters[0].problem?.includes("route"));
    const body = { status: "unhealthy" };
    expect(await outsider.call("GET", "/healthz")).toEqual({ status: 503, body });
    expect(await hub.api.get("/metrics")).toContain('partyline_adapter_up{platform="flaky"} 0');
  });
});

/** Registers the least of a provider that keeps spans and their parents. */
function recordSpans() {
  const spans = [];
  const storage = new AsyncLocalStorage();
  scope.setGlobalContextManager({
    active: () => storage.getStore() ?? ROOT_CONTEXT,
    with: (context, work, self, ...args) => storage.run(context, () => work.apply(self, args)),
    disable() {},
  });
  function startSpan(name, { attributes, root } = {}) {
    const parent = root ? undefined : trace.getActiveSpan()?.name;
    const set = (change) => Object.assign(span, change);
    const span = {
      name,
      parent,
      attributes,
      setAttributes: (more) => set({ attributes: { ...span.attributes, ...more } }),
      setAttribute: (key, value) => span.setAttributes({ [key]: value }),
      setStatus: ({ code }) => set({ failed: code === 2 }),
      end: () => spans.push(span),
    };
    return span;
  }
  function startActiveSpan(name, options, work) {
    const span = startSpan(name, options);
    return scope.with(trace.setSpan(scope.active(), span), () => work(span));
  }
  trace.setGlobalTracerProvider({ getTracer: () => ({ startSpan, startActiveSpan }) });
  onTestFinished(() => {
    trace.disable();
    scope.disable();
  });
  return spans;
}

describe("spans", () => {
  it("nest model calls, tools and a tool's own spans under the run, without any text", async () => {
    const spans = recordSpans();
    const find = tool("find", () => void trace.getTracer("mine").startSpan("GET /search").end());
    const hub = await world({
      script: calling("find", "broken"),
      tools: [find, broken],
      config: { agents },
    });
    const chat = await hub.api.open();
    const { run } = await chat.ask("A PRIVATE question");

    const parent = "invoke_agent assistant";
    expect(spans.toSorted((a, b) => (a.name < b.name ? -1 : 1))).toMatchObject([
      { name: "GET /search", parent: "execute_tool find" },
      { name: "chat default", parent, attributes: { "gen_ai.response.model": "scripted" } },
      { name: "chat default", parent },
      {
        name: "execute_tool broken",
        parent,
        failed: true,
        attributes: { "error.type": "no_luck" },
      },
      { name: "execute_tool find", parent, attributes: { "partyline.tool.status": "done" } },
      { name: parent, attributes: { "partyline.run.id": run, "gen_ai.conversation.id": chat.id } },
    ]);
    expect(JSON.stringify(spans)).not.toContain("PRIVATE");
  });

  it("all end when a run is stopped or fails", async () => {
    const spans = recordSpans();
    const begun = latch();
    const find = tool("find", () => new Promise(begun.open));
    const hub = await world({ script: calling("find"), tools: [find, broken], config: { agents } });
    const chat = await hub.api.open();
    await chat.send("Hello");
    await begun;
    await hub.api.call("POST", `${chat.path}/stop`);
    await chat.idle();
    hub.model.script(() => ({ status: 400 }));
    await chat.ask("Hello");

    expect(spans.map(({ name, attributes }) => [name, attributes["error.type"]])).toEqual([
      ["chat default", undefined],
      ["execute_tool find", "cancelled"],
      ["invoke_agent assistant", undefined],
      ["chat default", "model_refused"],
      ["invoke_agent assistant", "model_refused"],
    ]);
  });
});
