import { defineTool, HubError, z } from "partyline";

// Made-up orders, kept in memory. A real desk would call the shop's API.
const orders = new Map([
  ["A-100", { item: "Desk lamp", paid: 40, refundedWith: "" }],
  ["A-101", { item: "Office chair", paid: 180, refundedWith: "" }],
]);

const order = z.string().regex(/^A-\d+$/, "must look like A-100");

function find(id: string) {
  const found = orders.get(id);
  if (!found) throw new HubError("not_found", `There is no order ${id}. Ask for the number again.`);
  return found;
}

export const findOrder = defineTool({
  name: "find_order",
  description: "Looks up an order",
  input: z.object({ order }),
  effect: "read",
  run({ order }) {
    const { item, paid, refundedWith } = find(order);
    return { item, paid, refunded: refundedWith !== "" };
  },
});

export const quoteRefund = defineTool({
  name: "quote_refund",
  description: "The most that can be refunded for an order",
  input: z.object({ order }),
  effect: "read",
  run: ({ order }) => ({ amount: find(order).refundedWith ? 0 : find(order).paid }),
});

export const refund = defineTool({
  name: "refund",
  description: "Pays an amount back to the customer",
  input: z.object({ order, amount: z.number().positive() }),
  effect: "write",
  idempotent: true,
  run({ order, amount }, { idempotencyKey }) {
    const found = find(order);
    if (amount > found.paid) throw new HubError("too_much", `Only ${found.paid} was paid.`);
    found.refundedWith ||= idempotencyKey;
    if (found.refundedWith !== idempotencyKey) {
      throw new HubError("already_refunded", "This order has been refunded already.");
    }
    return `Refunded ${amount} for ${order}.`;
  },
});
