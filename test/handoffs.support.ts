import { z } from "zod";
import { defineTool } from "../src/index.ts";

export const call = (name, input) => ({ calls: [{ name, input }] });

/** Agents whose instructions give away who is being asked. */
export function agents(byName) {
  return Object.fromEntries(
    Object.entries(byName).map(([name, agent]) => [
      name,
      { instructions: `I am ${name}.`, ...agent },
    ]),
  );
}

export const whoIs = (asked) => /I am ([\w-]+)\./.exec(asked.messages[0].text)[1];

/** A script with a part for each agent. */
export const parts = (byName) => (asked) => byName[whoIs(asked)](asked);

/** A write that records who it ran for. */
export function refundTool(rules) {
  const ran = [];
  const tool = defineTool({
    name: "refund",
    description: "Refunds",
    input: z.object({}),
    effect: "write",
    ...rules,
    run(_, { requester }) {
      ran.push(requester);
      return "Money sent";
    },
  });
  return { tool, ran };
}

export const postsWith = (chat, words) => chat.posts().filter(({ text }) => text.includes(words));

/** The audit trail's handoffs, oldest first, as "kind status". */
export async function audited(api) {
  const { entries } = await api.get("/v1/audit?action=handoff");
  return entries.map(({ detail }) => `${detail.kind} ${detail.status}`).reverse();
}
