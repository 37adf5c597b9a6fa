import { randomUUID } from "node:crypto";
import { readFileSync, realpathSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { createServer as everythingServer } from "@modelcontextprotocol/server-everything/dist/server/index.js";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { reservePort } from "../bench/ports.ts";
import { testClock } from "../src/testing/clock.ts";
import { until } from "../src/testing/until.ts";
import { defineTool } from "../src/tools/define.ts";
import { moodyServer } from "./fixtures/moody-mcp.js";
import { folderWith, serve, toolboxFor, toolContext } from "./fixtures/tool-bench.ts";

const node = (...args) => ({ command: process.execPath, args });
const official = (name) =>
  resolve(`node_modules/@modelcontextprotocol/server-${name}/dist/index.js`);
const moody = node(resolve("test/fixtures/moody-mcp.js"));

/** Serves MCP over HTTP. The official server's own entry point would listen on every interface. */
async function overHttp(make, { port = 0, json = false } = {}) {
  const sessions = new Map();
  const requests = [];
  const host = await serve(async (request, response) => {
    requests.push(request);
    const id = request.headers["mcp-session-id"];
    if (id && !sessions.has(id)) return response.writeHead(404).end();
    const transport =
      sessions.get(id) ??
      new StreamableHTTPServerTransport({
        sessionIdGenerator: randomUUID,
        enableJsonResponse: json,
        onsessioninitialized: (id) => sessions.set(id, transport),
      });
    if (!id) await make(host).connect(transport);
    await transport.handleRequest(request, response);
  }, port);
  return { ...host, sessions, requests, url: `http://127.0.0.1:${host.port}/mcp` };
}

async function open(mcp, settings = {}, options = {}) {
  const agents = { a: { tools: Object.keys(mcp) } };
  const bench = await toolboxFor({ agents, mcp, ...settings }, options);
  await bench.toolbox.settled();
  return bench;
}

/** Moves the clock in small steps, so that backoffs pass long before any deadline does. */
function hurrying(clock, probe) {
  return until(() => {
    clock.advance(30);
    return probe();
  });
}

function quietEverything() {
  const { server, cleanup } = everythingServer();
  onTestFinished(() => cleanup());
  return server;
}

test("the official filesystem server reads and writes, and its writes are marked", async () => {
  const folder = realpathSync(folderWith({ "note.txt": "milk" }));
  const { call, tool } = await open({ files: node(official("filesystem"), ".") }, { folder });
  expect(await call("read_text_file", { path: join(folder, "note.txt") })).toBe("milk");
  await call("write_file", { path: join(folder, "new.txt"), content: "eggs" });
  expect(readFileSync(join(folder, "new.txt"), "utf8")).toBe("eggs");
  expect(tool("read_text_file")).toMatchObject({ effect: "read", server: "files" });
  expect(tool("write_file")).toMatchObject({ effect: "write", parameters: { type: "object" } });
  await expect(call("read_text_file", { path: join(folder, "none") })).rejects.toMatchObject({
    code: "tool_failed",
    message: expect.stringContaining("ENOENT"),
  });
});

test.each([
  ["stdio", async () => node(official("everything"), "stdio")],
  ["HTTP", async () => ({ url: (await overHttp(quietEverything)).url })],
])("the official everything server gives text, progress and files over %s", async (_, start) => {
  const { call } = await open({ all: await start() });
  const context = toolContext();
  expect(await call("get-sum", { a: 2, b: 3 })).toContain("5");
  await expect(call("get-sum", { a: "two" })).rejects.toMatchObject({ code: "tool_failed" });
  await call("trigger-long-running-operation", { duration: 0.3, steps: 3 }, context);
  expect(context.reports[0]).toBe("1 of 3");
  expect(await call("get-tiny-image", {}, context)).toContain("get-tiny-image-1.png");
  await call("get-resource-reference", { resourceType: "Blob", resourceId: 2 }, context);
  expect(context.files[0].bytes.toString("latin1", 1, 4)).toBe("PNG");
  expect(context.files[1].bytes.toString()).toContain("Resource 2");
  const echoes = Array.from({ length: 20 }, (_, at) => call("echo", { message: `n${at}` }));
  expect((await Promise.all(echoes))[19]).toContain("n19");
});

test("a server gets only the variables named for it, and those that find the command", async () => {
  vi.stubEnv("SLACK_BOT_TOKEN", "xoxb-not-for-servers");
  onTestFinished(() => vi.unstubAllEnvs());
  const { call } = await open({
    all: { ...node(official("everything"), "stdio"), env: { SHOP: "north" } },
  });
  const env = JSON.parse(await call("get-env"));
  expect(env.SHOP).toBe("north");
  const allowed = ["SHOP", "HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER"];
  expect(
    Object.keys(env).filter((name) => !allowed.includes(name) && !name.startsWith("__CF")),
  ).toEqual([]);
});

const moodyOverHttp = (folder, options) =>
  overHttp(
    (host) =>
      moodyServer({
        ledger: join(folder, "ledger"),
        crash: () => host.server.closeAllConnections(),
      }),
    options,
  );

describe.each([
  ["stdio", async () => moody],
  ["HTTP", async (folder) => ({ url: (await moodyOverHttp(folder)).url })],
])("a moody server over %s", (_, start) => {
  async function openMoody() {
    const folder = folderWith();
    const bench = await open({ shop: await start(folder) }, { folder });
    const recovered = () =>
      hurrying(bench.clock, () =>
        bench
          .tool("hello")
          ?.run({}, toolContext())
          .catch(() => false),
      );
    return { ...bench, folder, recovered };
  }

  test("a write whose connection broke has an unknown outcome and is not repeated", async () => {
    const { call, folder, recovered } = await openMoody();
    await expect(call("pay")).rejects.toMatchObject({ code: "unknown_outcome" });
    expect(await recovered()).toBe("hi");
    expect(readFileSync(join(folder, "ledger"), "utf8")).toBe("paid\n");
    await expect(call("peek")).rejects.toMatchObject({ code: "tool_unavailable" });
  });

  test("a 50 MB result fails that call alone", async () => {
    const { call, recovered } = await openMoody();
    await expect(call("flood")).rejects.toMatchObject({ code: "result_too_large" });
    expect(await recovered()).toBe("hi");
  });

  test("errors, hanging calls and new tools leave the connection as it is", async () => {
    const { call, tool, toolbox } = await openMoody();
    const before = toolbox.toolsOf("a");
    await expect(call("refuse")).rejects.toMatchObject({
      code: "tool_failed",
      message: "No such order",
    });
    const stop = new AbortController();
    const hanging = call("hang", {}, toolContext(stop.signal));
    expect(await call("hello")).toBe("hi");
    stop.abort(new Error("Stopped"));
    await expect(hanging).rejects.toThrow("Stopped");
    expect(await call("hello")).toBe("hi");
    expect(toolbox.toolsOf("a")).toBe(before);
    await call("grow");
    await until(() => tool("sprout"));
    expect(await call("sprout")).toBe("new");
  });
});

test("a 50 MB result as plain JSON is dropped too", async () => {
  const { url } = await moodyOverHttp(folderWith(), { json: true });
  const { call } = await open({ shop: { url } });
  await expect(call("flood")).rejects.toMatchObject({ code: "result_too_large" });
  expect(await call("hello")).toBe("hi");
});

test("servers that are missing, broken or locked cost only their own tools, and say why", async () => {
  const locked = await serve((_, response) => response.writeHead(401).end());
  const gone = await serve(() => {});
  const { url } = await moodyOverHttp(folderWith());
  gone.stop();
  const { toolbox, call, logged } = await open({
    gone: { url: `http://127.0.0.1:${gone.port}/` },
    missing: { command: join(folderWith(), "absent") },
    broken: {
      ...node("-e", "throw new Error('Bad key ' + process.env.KEY)"),
      env: { KEY: "sk-0123456789" },
    },
    locked: {
      url: `http://127.0.0.1:${locked.port}/`,
      headers: { Authorization: "Bearer abc-123456789" },
    },
    shop: { url },
  });
  expect(await call("hello")).toBe("hi");
  expect(toolbox.status().servers).toMatchObject([
    { up: false, problem: expect.stringContaining("start the server") },
    { up: false, problem: expect.stringContaining("was not found") },
    { up: false, problem: expect.stringContaining("Error: Bad key [redacted]") },
    { up: false, problem: expect.stringContaining("check its headers") },
    { up: true, tools: 9 },
  ]);
  expect(JSON.stringify(logged)).not.toContain("sk-0123456789");
});

test("start-up goes on without a server that hangs, and retries back off to a cap", async () => {
  const clock = testClock();
  const attempts = [];
  const { port } = await serve((_, response) => {
    if (attempts.push(clock.now()) > 1) response.writeHead(503).end();
  });
  const waits = [];
  const watched = {
    now: clock.now,
    after(ms, task) {
      waits.push(ms);
      return clock.after(ms, task);
    },
  };
  const mcp = { slow: { url: `http://127.0.0.1:${port}/` } };
  const opening = toolboxFor({ agents: { a: { tools: ["later"] } }, mcp }, { clock: watched });
  await until(() => attempts.length === 1);
  clock.advance(3000);
  const { toolbox } = await opening;
  expect(toolbox.status().findings).toMatchObject([{ level: "fault" }, { level: "warning" }]);
  await until(() => {
    clock.advance(5000);
    return attempts.length >= 10;
  });
  expect(waits).toEqual(expect.arrayContaining([1000, 2000, 4000, 8000, 16_000, 32_000]));
  expect(Math.max(...waits)).toBe(60_000);
});

test("a server that restarts loses its tools and gets them back, with its headers sent", async () => {
  const folder = folderWith();
  const port = await reservePort();
  const first = await moodyOverHttp(folder, { port });
  const { tool, names, call, clock } = await open({
    shop: { url: first.url, headers: { "X-Team": "north" } },
  });
  const pay = tool("pay");
  await until(() => first.requests.some(({ method }) => method === "GET"));
  first.stop();
  await until(() => names().length === 0);
  await expect(pay.run({}, toolContext())).rejects.toMatchObject({ code: "tool_unavailable" });
  const second = await moodyOverHttp(folder, { port });
  await hurrying(clock, () => tool("hello"));
  expect(await call("hello")).toBe("hi");
  expect(second.requests[0].headers["x-team"]).toBe("north");
});

test("a server that falls silent is found by the periodic check", async () => {
  const host = await moodyOverHttp(folderWith());
  const { toolbox, names, clock } = await open({ shop: { url: host.url } });
  host.server.removeAllListeners("request").on("request", () => {});
  await until(() => {
    clock.advance(5000);
    return names().length === 0;
  });
  expect(toolbox.status().servers[0].problem).toContain("did not answer");
  host.stop();
});

test("names are made valid, and those that collide get the server's prefix", async () => {
  const { url } = await moodyOverHttp(folderWith());
  const hello = defineTool({
    name: "hello",
    description: "",
    input: z.object({}),
    effect: "read",
    run: () => "ours",
  });
  const one = await open({ shop: { url } }, { tools: { shop_refuse: {} } }, { builtIn: [hello] });
  expect(one.names()).toEqual(
    expect.arrayContaining(["shop_hello", "orders_search", "shop_refuse", "pay"]),
  );
  expect(await one.call("orders_search")).toBe("found");
  const two = await open({ east: { url }, west: { url } });
  expect(two.names()).toEqual(expect.arrayContaining(["east_pay", "west_pay"]));
  expect(new Set(two.names()).size).toBe(18);
  for (const name of two.names()) expect(name).toMatch(/^[\w-]{1,64}$/);
});

test("a server that comes up late does not take over another's names", async () => {
  const folder = folderWith();
  const { url } = await moodyOverHttp(folder);
  const { tool, clock } = await open({ late: node("late.cjs"), shop: { url } }, { folder });
  const script = `process.argv[1] = ${JSON.stringify(moody.args[0])}; import(process.argv[1]);`;
  writeFileSync(join(folder, "late.cjs"), script);
  await hurrying(clock, () => tool("late_pay"));
  expect(tool("pay").server).toBe("shop");
});

test("a tool's own rule wins over its server's, and decides what a broken call means", async () => {
  const { url } = await moodyOverHttp(folderWith());
  const tools = {
    shop: { roles: ["admin"], approval: "requester" },
    peek: { effect: "write", approval: "none" },
  };
  const { tool, call } = await open({ shop: { url } }, { tools });
  expect(tool("pay")).toMatchObject({ roles: ["admin"], approval: "requester", effect: "write" });
  expect(tool("peek")).toMatchObject({ roles: ["admin"], approval: "none", effect: "write" });
  await expect(call("peek")).rejects.toMatchObject({ code: "unknown_outcome" });
});

test("closing ends the server's process", async () => {
  const folder = folderWith();
  const script = "require('fs').writeFileSync('pid', String(process.pid)); process.stdin.resume()";
  const clock = testClock();
  const opening = toolboxFor({ folder, mcp: { mute: node("-e", script) } }, { clock });
  const pid = await hurrying(clock, () => {
    try {
      return Number(readFileSync(join(folder, "pid"), "utf8")) || false;
    } catch {
      return false;
    }
  });
  clock.advance(3000);
  await (await opening).toolbox.close();
  expect(() => process.kill(pid, 0)).toThrow("ESRCH");
});
