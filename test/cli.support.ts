import { PassThrough } from "node:stream";
import { stripVTControlCharacters } from "node:util";
import { z } from "zod";
import { until } from "../src/testing/index.ts";
import { defineTool } from "../src/tools/define.ts";
import { cli } from "./support/program.ts";
import { world } from "./support/world.ts";

/** Sets the title, clears the screen, writes the clipboard, and goes back over a line. */
export const HOSTILE = "\x1b]0;owned\x07\x1b[2J\x1b]52;c;aGk=\x07\x9b31m\rsafe\b\u202e";
// biome-ignore lint/suspicious/noControlCharactersInRegex: these are what is looked for
export const CONTROL = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]/;

/** Runs a command to its end. */
export async function finished(around, args, input = "") {
  const run = cli(around, ...args);
  run.child.stdin.end(input);
  return { code: await run.exited, stdout: run.stdout, stderr: run.stderr };
}

/** A hub with a read and a write tool, and the command line in its folder. */
export async function desk({ config, ...options } = {}) {
  const refunds = [];
  const tools = [
    defineTool({
      name: "look_up",
      description: "Finds an order",
      input: z.object({ order: z.string() }),
      effect: "read",
      run({ order }, { progress }) {
        progress(`Searching for ${order}`);
        return "Shipped";
      },
    }),
    defineTool({
      name: "refund",
      description: "Refunds an order",
      input: z.object({ order: z.string() }),
      effect: "write",
      run: ({ order }) => `Refund ${refunds.push(order)}`,
    }),
  ];
  const agents = {
    assistant: { tools: ["look_up", "refund"] },
    billing: { instructions: "Bill." },
  };
  const it = await world({ tools, script: clerk, config: { agents, ...config }, ...options });
  it.env.PARTYLINE_PORT = new URL(it.hub.url).port;
  const run = (...args) => finished(it, args);
  return Object.assign(it, {
    refunds,
    run,
    pipe: (input, ...args) => finished(it, ["chat", ...args], input),
    json: async (...args) => JSON.parse((await run(...args, "--json")).stdout),
  });
}

/** Calls a tool for "look_up 7" or "refund 7", reports its result, and otherwise echoes. */
function clerk({ said, last }) {
  if (last.role === "tool") return `Result: ${/Shipped|Refund \d/.exec(last.text)}`;
  const [, name, order] = /(?:^|: )(look_up|refund) (.+)/.exec(said.split("\n")[0]) ?? [];
  return name ? { calls: [{ name, input: { order } }] } : `Echo: ${said.split("\n")[0]}`;
}

/** Stands in for a terminal: keys go in, and `shows` waits for what has not been waited for. */
export function fakeTerminal() {
  const input = new PassThrough();
  const output = Object.assign(new PassThrough(), { columns: 200, rows: 50 });
  let from = 0;
  const screen = {
    terminal: { input, output },
    raw: "",
    text: () => stripVTControlCharacters(screen.raw),
    type: (keys) => input.write(keys),
    async shows(wanted) {
      await until(() => screen.text().includes(wanted, from)).catch(() => {
        throw new Error(`No "${wanted}" in: ${screen.text().slice(from)}`);
      });
      from = screen.text().indexOf(wanted, from) + wanted.length;
    },
  };
  output.setEncoding("utf8").on("data", (text) => {
    screen.raw += text;
  });
  return screen;
}
