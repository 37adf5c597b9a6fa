import { localDay } from "../agent/time.ts";
import { HubError, identityOf, type Usage } from "../protocol/index.ts";
import type { Tx } from "../store/db.ts";
import { addToUsage, type Payer, type Scope, type Spent, spentBy } from "../store/usage.ts";
import { admins, dmOf } from "./access.ts";
import type { Command, Run, Services } from "./hub.ts";
import { literal } from "./markup.ts";
import { activeAgent, placeAt } from "./routes.ts";

const SCOPES: Scope[] = ["person", "channel", "agent"];
const WHOSE = { person: "Your", channel: "This channel's", agent: "This agent's" };

export function payerOf({ request, conversation, agent }: Run): Payer {
  const channel = request.origin?.channel ?? conversation.channel;
  return { identity: identityOf(request.requester), channel, agent };
}

export function today({ clock, config }: Pick<Services, "clock" | "config">): string {
  return localDay(clock.now(), config.timezone);
}

/** Counts a model call. Every call is counted, whatever made it. */
export function charge(tx: Tx, services: Services, payer: Payer, usage: Usage): Promise<void> {
  return addToUsage(tx, today(services), payer, usage);
}

/** Throws `over_budget` if one more call like today's others would pass a cap. Call it before each. */
export async function checkBudget(services: Services, payer: Payer): Promise<void> {
  const { db, config } = services;
  for (const scope of SCOPES) {
    const { tokens = Infinity, cost = Infinity } = config.budgets[scope];
    if (tokens === Infinity && cost === Infinity) continue;
    const spent = await spentBy(db, today(services), scope, payer);
    const growth = 1 + 1 / (spent.calls || 1);
    if (spent.tokens * growth <= tokens && spent.cost * growth <= cost + 1e-9) continue;
    await alertAdmins(services, scope, payer, spent);
    const renewal = `It starts again at midnight (${config.timezone}).`;
    throw new HubError("over_budget", `${WHOSE[scope]} budget for today is used up. ${renewal}`);
  }
}

/** The letter's id makes it one alert a day, across restarts and nodes. */
function alertAdmins(services: Services, scope: Scope, payer: Payer, spent: Spent) {
  const who = payer[scope === "person" ? "identity" : scope];
  const used = describe(spent, services.config.budgets[scope]);
  const text = `The ${scope} ${literal(who)} has reached the daily budget: ${used}. To raise it, set \`budgets.${scope}\` in the config.`;
  return services.db.transact(async (tx) => {
    for (const admin of await admins(tx, services.config)) {
      const id = `budget ${today(services)} ${scope} ${who} ${admin}`;
      await services.delivery.post(tx, { id, to: dmOf(admin), text });
    }
  });
}

function describe(spent: Spent, cap: { tokens?: number; cost?: number }): string {
  const count = (tokens: number) => tokens.toLocaleString("en");
  const tokens = `${count(spent.tokens)}${cap.tokens ? ` of ${count(cap.tokens)}` : ""} tokens`;
  if (!spent.cost && !cap.cost) return tokens;
  return `${tokens}, costing ${spent.cost.toFixed(2)}${cap.cost ? ` of ${cap.cost.toFixed(2)}` : ""}`;
}

export const usage: Command = {
  name: "usage",
  description: "What you have used of today's budget",
  async run({ tx, hub, author, address, channel, conversation }) {
    const { config } = hub;
    const agent = activeAgent(config, conversation ?? placeAt(address));
    const payer = { identity: identityOf(author), channel, agent };
    const lines: string[] = [];
    for (const scope of SCOPES) {
      const cap = config.budgets[scope];
      if (!cap.tokens && !cap.cost) continue;
      const spent = await spentBy(tx, today(hub), scope, payer);
      lines.push(`${WHOSE[scope]} use today: ${describe(spent, cap)}.`);
    }
    return lines.join("\n");
  },
};
