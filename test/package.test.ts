import { execFile } from "node:child_process";
import { cpSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { describe, expect, it, onTestFinished } from "vitest";
import { startTestHub } from "../src/testing/index.ts";
import { install } from "./support/package.ts";
import { program } from "./support/program.ts";
import { surroundings } from "./support/world.ts";

const own = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));

/** Runs a file in a folder with the built package in it. */
async function runIn({ folder, env }, file) {
  const options = { cwd: folder, env: { PATH: install(folder), ...env } };
  return (await promisify(execFile)(own("node_modules/.bin/jiti"), [file], options)).stdout;
}

const uses =
  (name, input) =>
  ({ results }) =>
    results.at(-1) ?? { calls: [{ name, input }] };

describe("the package", () => {
  it("runs the library example", async () => {
    const around = await surroundings({
      script: uses("days_until", { date: "2999-01-01" }),
    });
    cpSync(own("examples/library"), around.folder, { recursive: true });
    expect(await runIn(around, "main.ts")).toMatch(/^Calling days_until\n.*\n\d+\n$/);
  });

  it("takes a tool made with another copy of zod than the bundled one", async () => {
    const calls = [{ n: "x" }, { n: 7 }].map((input) => ({ name: "twice", input }));
    const around = await surroundings({
      script: ({ results }) => (results.length > 0 ? results.join("\n") : { calls }),
    });
    mkdirSync(join(around.folder, "node_modules"));
    symlinkSync(own("node_modules/zod"), join(around.folder, "node_modules/zod"));
    writeFileSync(
      join(around.folder, "main.mjs"),
      `import { createClient, createHub, defineTool, loadConfig, z as bundled } from "partyline";
      import { z } from "zod";
      if (z.object === bundled.object) throw new Error("One copy");
      const twice = defineTool({ name: "twice", description: "Doubles", effect: "read",
        input: z.object({ n: z.number("give a number").describe("Any"), by: z.number().default(2) }),
        run: ({ n, by }) => "It is " + n * by });
      const config = await loadConfig({ env: process.env, cwd: process.cwd() });
      const agents = { sums: { tools: ["twice"] } };
      const hub = await createHub({ config: { ...config, agents }, tools: [twice] });
      const client = createClient(hub);
      const conversation = await client.start("sums");
      await client.send(conversation, "Go");
      for await (const { type } of client.events(conversation)) if (type === "agent.run.finished") break;
      console.log(JSON.stringify(twice.parameters), (await client.history(conversation)).messages.at(-1).content);
      await hub.stop();`,
    );
    const printed = await runIn(around, "main.mjs");
    expect(printed).toMatch(/"description":"Any".*"required":\["n"\].*give a number.*It is 14/s);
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
