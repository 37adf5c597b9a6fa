import { mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { until } from "../src/testing/index.ts";
import { calling } from "./support/tools.ts";
import { world } from "./support/world.ts";

const official = (name, ...args) => ({
  command: process.execPath,
  args: [
    createRequire(import.meta.url).resolve(`@modelcontextprotocol/server-${name}/dist/index.js`),
    ...args,
  ],
});

test("the official MCP servers work from a chat message, and a write needs approval", async () => {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "partyline-files-")));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, "todo.txt"), "buy milk");
  const config = {
    agents: { assistant: { tools: ["files", "everything"] } },
    mcp: { files: official("filesystem", folder), everything: official("everything", "stdio") },
  };
  const { chat, model, api } = await world({ platforms: ["slack"], config });
  await until(async () => (await api.get("/healthz")).tools.every(({ up }) => up));
  const dm = chat.dm(chat.admin);

  model.script(
    calling(["read_text_file", { path: join(folder, "todo.txt") }], ["echo", { message: "ping" }]),
  );
  chat.say(chat.admin, dm, "read my list");
  await chat.sees(dm, /buy milk.*Echo: ping/s);

  const path = join(folder, "done.txt");
  model.script(calling(["write_file", { path, content: "bought" }]));
  chat.say(chat.admin, dm, "write it down");
  const card = await chat.sees(dm, "write_file needs approval");
  expect(() => readFileSync(path)).toThrow("ENOENT");
  chat.click(chat.admin, card, "Approve");
  await chat.sees(dm, "Successfully wrote");
  expect(readFileSync(path, "utf8")).toBe("bought");
});
