import { execFile } from "node:child_process";
import { copyFileSync, cpSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { describe, expect, inject, it, onTestFinished } from "vitest";
import { startTestHub } from "../src/testing/index.ts";
import { program } from "./support/program.ts";
import { surroundings, TOKEN, world } from "./support/world.ts";

const own = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));
const read = (path) => readFileSync(own(path), "utf8");

const blocksIn = (doc, language) =>
  [...read(doc).matchAll(new RegExp(`^\`\`\`${language}\\n(.*?)^\`\`\``, "gms"))].map(
    (it) => it[1],
  );

async function run({ folder, env }, command, ...args) {
  const options = { cwd: folder, env: { PATH: process.env.PATH, ...env } };
  return (await promisify(execFile)(command, args, options)).stdout;
}

/** A folder with the built package in it. scripts/check-package.js tries real installs. */
async function installed(options) {
  const around = await surroundings(options);
  const home = join(around.folder, "node_modules/partyline");
  mkdirSync(home, { recursive: true });
  copyFileSync(own("package.json"), join(home, "package.json"));
  symlinkSync(dirname(inject("cli")), join(home, "dist"));
  return { ...around, jiti: (file) => run(around, own("node_modules/.bin/jiti"), file) };
}

const uses =
  (name, input) =>
  ({ results }) =>
    results.at(-1) ?? { calls: [{ name, input }] };

describe("the package", () => {
  it("runs the library example", async () => {
    const { folder, jiti } = await installed({
      script: uses("days_until", { date: "2999-01-01" }),
    });
    cpSync(own("examples/library"), folder, { recursive: true });
    expect(await jiti("main.ts")).toMatch(/^Calling days_until\n.*\n\d+\n$/);
  });

  it.each(["tools.ts", "tools.mjs", "tools.js"])(
    "lends partyline and zod to %s, where nothing is installed",
    async (file) => {
      const config = { agents: { assistant: { tools: ["refuse"] } }, toolModules: [file] };
      const around = await surroundings({ config, script: uses("refuse", { n: 7 }) });
      writeFileSync(
        join(around.folder, file),
        `import { defineTool, HubError } from "partyline";
        import { z } from "zod";
        export const refuse = defineTool({ name: "refuse", description: "Refuses", effect: "read",
          input: z.object({ n: z.number() }), run({ n }) { throw new HubError("no", "Not " + n); } });`,
      );
      const { api } = await program(around);
      expect((await (await api.open()).ask("Go")).content).toContain("no: Not 7");
    },
  );

  it("keeps a test hub away from the models that a config names", async () => {
    const models = { big: { baseUrl: "http://127.0.0.1:1/v1", apiKey: "real-key" } };
    const config = { models, agents: { desk: { model: "big" } } };
    const { chat, admin, model, sees, stop } = await startTestHub({ config });
    onTestFinished(stop);
    await sees(chat.say(admin, chat.dm(admin), "Hello").place, /Scripted answer/);
    expect(model.requests[0].model).toBe("big");
  });
});

describe("the docs", () => {
  it("have library examples that run", async () => {
    const { folder, jiti } = await installed({ script: uses("roll", { sides: 6 }) });
    const printed = [];
    for (const code of blocksIn("docs/library.md", "ts")) {
      writeFileSync(join(folder, "example.mts"), code);
      printed.push(await jiti("example.mts"));
    }
    expect(printed).toEqual([expect.stringMatching(/\n[1-6]\n$/), ""]);
  });

  it("have requests that work, and name every metric", async () => {
    const { api, folder } = await world();
    const { run: RUN } = await (await api.open()).ask("Hello");
    const shell = { folder, env: { HUB: api.url, TOKEN, RUN } };
    const blocks = ["replay", "observability"].flatMap((doc) => blocksIn(`docs/${doc}.md`, "sh"));
    expect(blocks).toHaveLength(6);
    for (const block of blocks) expect(await run(shell, "sh", "-ec", block)).not.toBe("");

    const served = (await api.get("/metrics")).match(/(?<=^# TYPE )\w+/gm);
    const named = read("docs/observability.md").match(/(?<=^\| `)(partyline|process)_\w+/gm);
    expect(named.toSorted()).toEqual(served.toSorted());
  });
});
