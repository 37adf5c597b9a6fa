import { symlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import { expect, test } from "vitest";
import { z } from "zod";
import { defineTool } from "../src/tools/define.ts";
import { folderWith, toolboxFor } from "./fixtures/tool-bench.ts";

const named = (name, input = z.object({})) =>
  defineTool({ name, description: name, input, effect: "read", run: () => name });
const builtIn = [named("remember"), named("recall")];

function project(files) {
  const folder = folderWith(files);
  symlinkSync(resolve("node_modules"), join(folder, "node_modules"), "junction");
  return { folder, toolModules: Object.keys(files).map((name) => `./${name}`) };
}

const define = JSON.stringify(resolve("src/tools/define.ts"));
const make = `(name) => defineTool({ name, description: "", input: z.object({}), effect: "read", run: () => name })`;
const head = `import { z } from "zod"; import { defineTool } from ${define}; const make = ${make};`;

test("each agent gets only its own tools, in an order that does not depend on its list", async () => {
  const agents = { a: {}, b: { tools: ["weather", "recall", "fetch_url"] }, c: { tools: [] } };
  const { names, toolbox } = await toolboxFor({ agents }, { builtIn, extra: [named("weather")] });
  expect(names("a")).toEqual(["recall", "remember"]);
  expect(names("b")).toEqual(["fetch_url", "recall", "weather"]);
  expect(names("c")).toEqual([]);
  expect(names("constructor")).toEqual([]);
  expect(toolbox.toolsOf("b")).toBe(toolbox.toolsOf("b"));
  expect(toolbox.status()).toEqual({ servers: [], findings: [] });
});

test("the config overrides a tool's rules and leaves the rest", async () => {
  const tools = { recall: { effect: "write", roles: ["admin"], timeoutSeconds: 5 } };
  const { tool, call } = await toolboxFor({ agents: { a: {} }, tools }, { builtIn });
  expect(tool("recall")).toMatchObject(tools.recall);
  expect(await call("recall")).toBe("recall");
  expect(builtIn[1].effect).toBe("read");
});

test("unknown names in agents, overrides and flows stop the start, all listed at once", async () => {
  const settings = {
    agents: { a: { tools: ["recal"] } },
    tools: { refnd: { approval: "admin" } },
    flows: { desk: { start: "open", states: { open: { lookup: "open" } } } },
  };
  const error = await toolboxFor(settings, { builtIn }).catch((error) => error);
  expect(error.code).toBe("invalid_config");
  expect(error.message).toContain(
    'agents.a.tools: there is no tool "recal"; choose from fetch_url, recall',
  );
  expect(error.message).toContain('tools: there is no tool "refnd"');
  expect(error.message).toContain('flows.desk.states.open: there is no tool "lookup"');
});

test.each([
  [named("recall"), "two tools have this name"],
  [named("look up"), "up to 64 letters"],
  [named("shop"), "an MCP server has the same name"],
  [named("plain", z.string()), "must be a z.object"],
])(
  "a tool that providers or people could not tell apart or call is refused (%#)",
  async (tool, fix) => {
    const mcp = { shop: { command: process.execPath, args: ["-e", ""] } };
    await expect(toolboxFor({ mcp }, { builtIn, extra: [tool] })).rejects.toThrow(fix);
  },
);

test("modules in TypeScript, ESM and CommonJS give every tool that they export", async () => {
  const settings = project({
    "one.ts": `${head} enum Unit { C } export const unit: Unit = Unit.C; export const t1 = make("t1"); export default [t1, make("t2")];`,
    "two.mjs": `${head} export default make("t3"); export const job = { name: "nightly", run() {} };`,
    "three.cjs": `const { z } = require("zod"); const { defineTool } = require(${define}); module.exports = { all: [(${make})("t4")] };`,
  });
  const tools = ["t1", "t2", "t3", "t4"];
  const { names, call } = await toolboxFor({ ...settings, agents: { a: { tools }, b: {} } });
  expect(names()).toEqual(tools);
  expect(names("b")).toEqual([]);
  expect(await call("t2")).toBe("t2");
});

test("every module that is missing, empty, half-made or throws is named", async () => {
  const { folder, toolModules } = project({
    "empty.ts": "export const answer = 42;",
    "throws.js": 'throw new Error("SHOP_URL is not set");',
    "syntax.ts": "export const = ;",
    "bare.ts": 'export default { name: "bare", description: "", run() {} };',
  });
  const { message } = await toolboxFor({
    folder,
    toolModules: [...toolModules, "./gone.ts"],
  }).catch((error) => error);
  expect(message).toContain("./empty.ts: it exports no tool");
  expect(message).toContain("./throws.js: it failed while loading: SHOP_URL is not set");
  expect(message).toContain("./syntax.ts: it failed while loading");
  expect(message).toContain('./bare.ts: make "bare" with defineTool');
  expect(message).toContain("./gone.ts: there is no file");
});
