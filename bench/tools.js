// The tools of the benchmark's agent, made with the library of the program that is being measured.
import { pathToFileURL } from "node:url";
import { z } from "zod";

const { defineTool } = await import(new URL("index.js", pathToFileURL(process.argv[1])).href);
const refunded = new Set();

export const lookUp = defineTool({
  name: "look_up",
  description: "Looks an order up",
  input: z.object({ order: z.number(), characters: z.number() }),
  effect: "read",
  run: ({ order, characters }) => `Order ${order} has shipped.`.padEnd(characters, " It is fine."),
});

export const refund = defineTool({
  name: "refund",
  description: "Refunds an order",
  input: z.object({ order: z.number() }),
  effect: "write",
  approval: "requester",
  run({ order }) {
    if (refunded.has(order)) throw new Error("It was refunded twice.");
    refunded.add(order);
    return `Order ${order} is refunded.`;
  },
});
