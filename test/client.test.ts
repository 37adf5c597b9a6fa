import { createServer } from "node:http";
import { build } from "esbuild";
import { expect, onTestFinished, test } from "vitest";
import { reservePort } from "../bench/ports.ts";
import { ApiError, createClient, defineTool, z } from "../src/index.ts";
import { until } from "../src/testing/index.ts";
import { listenOnLoopback } from "../src/testing/wire.ts";
import { latch, TOKEN, world } from "./support/world.ts";

async function setUp(options) {
  const it = await world(options);
  return { it, hub: createClient({ url: `${it.hub.url}/`, token: TOKEN }) };
}

async function serve(handler) {
  const { url, close } = await listenOnLoopback(createServer(handler));
  onTestFinished(close);
  return { hub: createClient({ url, token: TOKEN }), close };
}

async function readRun(events) {
  const seen = [];
  for await (const event of events) {
    seen.push(event);
    if (event.type === "agent.run.finished") return seen;
  }
}

test("holds a conversation, and reads its history, state and run", async () => {
  const { hub } = await setUp({ script: () => "Hello, Ann" });
  expect(await hub.agents()).toEqual([{ name: "assistant" }]);
  const conversation = await hub.start("assistant", { user: "ann" });
  const first = await hub.send(conversation, "Hello", { idempotencyKey: "one" });
  expect(await hub.send(conversation, { content: "Hello" }, { idempotencyKey: "one" })).toEqual(
    first,
  );

  const { run } = (await readRun(hub.events(conversation))).at(-1);
  const { messages } = await hub.history(conversation);
  expect(messages.map(({ content }) => content)).toEqual(["Hello", "Hello, Ann"]);
  expect(await hub.run(run)).toMatchObject({ ending: "answered", requester: { name: "ann" } });
  expect(await hub.state(conversation)).toMatchObject({ agent: "assistant", run: null });
  expect(await hub.stop(conversation)).toEqual({ stopped: false });
  expect((await hub.send(conversation, "/status")).reply).toContain("idle");
  expect(await hub.health()).toMatchObject({ status: "ok", store: true });
  const query = { by: "agent", from: undefined };
  expect((await hub.request("GET", "/v1/usage", { query })).usage[0].key).toBe("assistant");
});

test("fetches the bytes of a file that a tool sent, from its own conversation only", async () => {
  const bytes = Uint8Array.of(0, 255, 13, 10, 128);
  const chart = defineTool({
    name: "chart",
    description: "Draws",
    input: z.object({}),
    effect: "read",
    run: (_, { attach }) => attach({ name: "chart.bin", mime: "application/zip", bytes }),
  });
  const { hub } = await setUp({
    tools: [chart],
    config: { agents: { assistant: { tools: ["chart"] } } },
    script: ({ results }) => (results.length ? "Here" : { calls: [{ name: "chart", input: {} }] }),
  });
  const conversation = await hub.start("assistant");
  await hub.send(conversation, "Draw");
  const events = await readRun(hub.events(conversation));
  const { blob } = events.find(({ type }) => type === "agent.file.sent");
  expect(new Uint8Array(await hub.file(conversation, blob))).toEqual(bytes);
  const other = await hub.start("assistant");
  await expect(hub.file(other, blob)).rejects.toMatchObject({ code: "not_found" });
});

test("an error carries the API's code, message and status", async () => {
  const { hub, it } = await setUp();
  const error = await hub.start("no/body?").catch((thrown) => thrown);
  expect(error).toBeInstanceOf(ApiError);
  expect(error).toMatchObject({ code: "unknown_agent", status: 404 });
  expect(error.message).toContain('"no/body?"');

  const conversation = await hub.start("assistant");
  const stranger = createClient({ url: it.hub.url, token: "wrong" });
  await expect(stranger.events(conversation).next()).rejects.toMatchObject({ status: 401 });
});

test("a hub that is silent, is something else or is gone has a code of its own", async () => {
  const { hub, close } = await serve((request, response) => {
    if (request.url !== "/v1/agents") response.end("<html>");
  });
  const conversation = { agent: "a", id: "b" };
  await expect(hub.agents({ timeoutMs: 20 })).rejects.toMatchObject({ code: "timed_out" });
  await expect(hub.run("x")).rejects.toMatchObject({ code: "bad_answer" });
  const read = () => hub.events(conversation, { patienceMs: 50 }).next();
  await expect(read()).rejects.toMatchObject({ code: "bad_answer" });
  await close();
  await expect(hub.run("x")).rejects.toMatchObject({ code: "unreachable", status: 0 });
  await expect(read()).rejects.toMatchObject({ code: "unreachable" });
});

test("events go on across a restart, with no gap and no repeat", async () => {
  const { hub, it } = await setUp({ env: { PARTYLINE_PORT: await reservePort() } });
  const conversation = await hub.start("assistant");
  const stop = new AbortController();
  const connections = [];
  const seen = [];
  const reading = (async () => {
    const options = { signal: stop.signal, onConnection: (up) => connections.push(up) };
    for await (const event of hub.events(conversation, options)) if (event.seq) seen.push(event);
  })();
  const finished = () => seen.filter(({ type }) => type === "agent.run.finished").length;

  await hub.send(conversation, "One");
  await until(() => finished() === 1);
  await it.restart();
  await hub.send(conversation, "Two");
  await until(() => finished() === 2);
  stop.abort();
  await reading;
  expect(seen.map(({ seq }) => seq)).toEqual(seen.map((_, index) => index + 1));
  expect(connections).toEqual([true, false, true]);
});

test("an event that was cut off is read again whole, and leaving closes the stream", async () => {
  const closed = latch();
  const frame = (seq) => `id: ${seq}\ndata: ${JSON.stringify({ seq, text: "é" })}\n\n`;
  const { hub } = await serve((request, response) => {
    response.writeHead(200, { "content-type": "text/event-stream" });
    if (request.headers["last-event-id"] !== "1")
      return response.end(frame(1) + frame(2).slice(0, 18));
    response.on("close", closed.open).write(frame(2));
  });
  const seen = [];
  for await (const event of hub.events({ agent: "a", id: "b" })) if (seen.push(event) === 2) break;
  expect(seen).toEqual([1, 2].map((seq) => ({ seq, text: "é" })));
  await closed;
});

test("it bundles for a browser with none of the hub's code", async () => {
  const { metafile } = await build({
    entryPoints: ["src/api/client.ts"],
    bundle: true,
    platform: "browser",
    write: false,
    metafile: true,
  });
  const inputs = Object.keys(metafile.inputs).filter((it) => !it.includes("eventsource-parser"));
  expect(inputs.sort()).toEqual([
    "src/api/client-events.ts",
    "src/api/client-transport.ts",
    "src/api/client.ts",
    "src/protocol/surroundings.ts",
  ]);
});
