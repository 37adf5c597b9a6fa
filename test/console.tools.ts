import { z } from "zod";
import { defineTool } from "../src/tools/define.ts";

export const findOrder = defineTool({
  name: "find_order",
  description: "An order's state and payments",
  input: z.object({ order: z.string() }),
  effect: "read",
  run: ({ order }) => ({ order, state: "shipped", charges: [{ eur: 84 }, { eur: 84 }] }),
});

export const refund = defineTool({
  name: "refund",
  description: "Pays a charge back",
  input: z.object({ order: z.string(), eur: z.number() }),
  effect: "write",
  run: ({ order, eur }) => `Refunded ${eur} EUR on ${order}`,
});

export const stocktake = defineTool({
  name: "stocktake",
  description: "Counts the stock, until it is stopped",
  input: z.object({}),
  effect: "read",
  run(_input, { progress, signal }) {
    progress("Counting aisle 3");
    return new Promise((resolve) => signal.addEventListener("abort", resolve));
  },
});
