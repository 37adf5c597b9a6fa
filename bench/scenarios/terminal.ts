import { on } from "node:events";
import { createInterface } from "node:readline";
import { type Ask, converse, measureAlone } from "../load.ts";
import { type Rig, withRig } from "../rig.ts";
import type { Scenario } from "../scenario.ts";
import { rounded } from "../table.ts";

/** `partyline chat` on pipes, one line at a time. CPU and memory are the client's and the hub's. */
export const terminal: Scenario = async function* (settings) {
  for (const [tokens, turns] of [
    [40, 200],
    [4000, 20],
  ] as const) {
    const figures = await withRig(settings, {}, async (rig) => {
      const { url } = await rig.startHub();
      const began = performance.now();
      const ask = openTerminal(rig, url);
      await rig.watch(converse(rig, ask, 1));
      const start = performance.now() - began;
      return { start, ...(await measureAlone(rig, ask, settings.quick ? 3 : turns, tokens)) };
    });
    yield { name: `The terminal, answers of ${rounded(tokens)} tokens`, figures };
  }
};

function openTerminal(rig: Rig, url: string): Ask {
  const { node, cli } = rig.settings;
  const { stdin, stdout } = rig.run([node, cli, "chat", "--url", url]).child;
  const lines = on(createInterface(stdout), "line");
  return async ({ question, answer }) => {
    stdin.write(`${question}\n`);
    const [line] = (await lines.next()).value;
    if (line !== answer) throw new Error(`The terminal printed "${line}" for "${question}"`);
  };
}
