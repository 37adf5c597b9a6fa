import { z } from "zod";
import { defineTool } from "../../src/index.ts";

/** A tool that takes any object, and notes each input in `ran`. */
export function tool(name, run = () => `${name} ran`, more = {}) {
  const ran = [];
  const made = defineTool({
    name,
    description: `The ${name} tool`,
    input: z.looseObject({}),
    effect: "read",
    run(input, context) {
      ran.push(input);
      return run(input, context);
    },
    ...more,
  });
  return Object.assign(made, { ran });
}

/** Options for `world` that give the one agent these tools. */
export function using(tools, config = {}) {
  const agents = { assistant: { tools: tools.map(({ name }) => name) } };
  return { tools, config: { agents, ...config } };
}

/** A script that makes these calls, each `[name, input]`, and then tells their results. */
export function calling(...calls) {
  return ({ results }) =>
    results.length > 0
      ? `Results: ${results.join(" | ")}`
      : { calls: calls.map(([name, input = {}]) => ({ name, input })) };
}

export const never = () => new Promise(() => {});
