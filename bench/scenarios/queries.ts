import type { Scenario } from "../scenario.ts";
import { rounded } from "../table.ts";

// These run the source, on the driver's Node. They load all of it, so only when they are asked for.

/** The slowest of the console's queries. `jiti bench/console.ts` times each, on a larger store. */
export const consoleQueries: Scenario = async function* ({ quick }) {
  const { timeConsole } = await import("../console.ts");
  for (const conversations of quick ? [100] : [1000, 20_000]) {
    const times = await timeConsole({ conversations, events: conversations / 2 });
    const other = Math.max(...times.map(({ ms }) => ms));
    const name = `The console, ${rounded(conversations)} conversations`;
    yield { name, figures: { other }, unit: `ms for the slowest of ${times.length} queries` };
  }
};

/** Prompts in a long conversation, and the two searches. `jiti bench/memory.ts` takes larger sizes. */
export const memory: Scenario = async function* ({ quick }) {
  const { measurePrompts, measureScale, measureVectors } = await import("../memory.ts");
  const [turns, messages, vectors] = quick ? [20, 2000, 500] : [200, 100_000, 10_000];

  const prompts = await measurePrompts(turns);
  const calls = prompts.callsPerTurn;
  yield {
    name: `One conversation of ${turns} turns`,
    figures: { calls, tokens: prompts.meanPromptTokens * calls, other: prompts.repeatedPercent },
    unit: "% of the prompts can be cached",
  };
  yield {
    name: `A search by words, ${rounded(messages)} messages`,
    figures: { other: (await measureScale(messages)).recallP95Ms },
    unit: "ms at p95",
  };
  yield {
    name: `A search by meaning, ${rounded(vectors)} vectors`,
    figures: { other: (await measureVectors(vectors)).vectorMs },
    unit: "ms",
  };
};
