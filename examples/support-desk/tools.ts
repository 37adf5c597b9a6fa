// A made-up shop. Put calls to your own systems in place of its data.
import { defineTool, HubError, z } from "partyline";

const ORDERS = new Map([["1042", { item: "Desk lamp", price: 49, charges: [49, 49] }]]);
const INCIDENTS = [{ id: "INC-7", title: "Payment retries charge twice", fix: "unconfirmed" }];

function orderNamed(order: string) {
  const found = ORDERS.get(order);
  if (!found) throw new HubError("not_found", `There is no order ${order}. Check the number.`);
  return found;
}

export const findOrder = defineTool({
  name: "find_order",
  description: "An order's item, price and charges, in euros",
  input: z.object({ order: z.string() }),
  effect: "read",
  run: ({ order }) => orderNamed(order),
});

export const refund = defineTool({
  name: "refund",
  description: "Pays back euros that were charged for an order",
  input: z.object({ order: z.string(), amount: z.number().positive() }),
  effect: "write",
  run: ({ order, amount }) => `Refunded ${amount} euros for the ${orderNamed(order).item}.`,
});

export const listIncidents = defineTool({
  name: "list_incidents",
  description: "Today's incidents",
  input: z.object({}),
  effect: "read",
  run: () => INCIDENTS,
});
