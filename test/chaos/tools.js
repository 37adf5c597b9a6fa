// The tools of the chaos run's agents. Their writes go to the run's ledger, which outlives any node.
import { once } from "node:events";
import { get } from "node:http";
import { pathToFileURL } from "node:url";
import { z } from "zod";

// From the program under test, which spares each of its many starts the compiling of this file.
const { defineTool } = await import(new URL("index.js", pathToFileURL(process.argv[1])).href);
const input = z.object({ order: z.string() });

async function write({ order }) {
  const [response] = await once(
    get(`${process.env.LEDGER}/${order}`, { agent: false }),
    "response",
  );
  response.resume();
  return "Written.";
}

export const lookUp = defineTool({
  name: "look_up",
  description: "Looks an order up",
  input,
  effect: "read",
  run: () => `Shipped, and signed with ${process.env.VAULT_KEY}`,
});

export const pay = defineTool({
  name: "pay",
  description: "Pays for an order",
  input,
  effect: "write",
  approval: "none",
  run: write,
});

export const refund = defineTool({
  name: "refund",
  description: "Refunds an order",
  input,
  effect: "write",
  approval: "requester",
  run: write,
});
