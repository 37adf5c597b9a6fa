import type { Usage } from "../protocol/index.ts";
import type { Queries, Tx } from "./db.ts";

/** Whose budgets a model call counts against. */
export interface Payer {
  identity: string;
  channel: string;
  agent: string;
}

export type Scope = "person" | "channel" | "agent";

export interface Spent {
  calls: number;
  tokens: number;
  cost: number;
}

export async function addToUsage(tx: Tx, day: string, payer: Payer, usage: Usage): Promise<void> {
  await tx.run(
    `INSERT INTO usage (day, identity, channel, agent, calls, input, cached, output, cost)
     VALUES (?, ?, ?, ?, 1, ?, ?, ?, ?)
     ON CONFLICT (day, identity, channel, agent) DO UPDATE SET calls = usage.calls + 1,
       input = usage.input + excluded.input, cached = usage.cached + excluded.cached,
       output = usage.output + excluded.output, cost = usage.cost + excluded.cost`,
    day,
    payer.identity,
    payer.channel,
    payer.agent,
    usage.input,
    usage.cached,
    usage.output,
    usage.cost,
  );
}

const TOTALS = `coalesce(sum(calls), 0) AS calls, coalesce(sum(input + output), 0) AS tokens,
  coalesce(sum(cost), 0) AS cost`;

const SPENT: Record<Scope, string> = {
  person: `SELECT ${TOTALS} FROM usage WHERE day = ? AND identity IN (
    SELECT linked.id FROM identities own JOIN identities linked ON linked.person = own.person
    WHERE own.id = ?)`,
  channel: `SELECT ${TOTALS} FROM usage WHERE day = ? AND channel = ?`,
  agent: `SELECT ${TOTALS} FROM usage WHERE day = ? AND agent = ?`,
};

/** What the payer's person (on all linked identities), channel or agent has used in a day. */
export async function spentBy(db: Queries, day: string, scope: Scope, payer: Payer) {
  const spent = await db.get<Spent>(
    SPENT[scope],
    day,
    payer[scope === "person" ? "identity" : scope],
  );
  return spent ?? { calls: 0, tokens: 0, cost: 0 };
}

/** Totals from one day to another, the largest first, or by date when grouped by day. */
export function usageTotals(db: Queries, by: "day" | keyof Payer, from: string, to: string) {
  return db.all<Spent & { key: string }>(
    `SELECT ${by} AS key, ${TOTALS} FROM usage WHERE day >= ? AND day <= ?
     GROUP BY ${by} ORDER BY ${by === "day" ? "day" : "tokens DESC"} LIMIT 1000`,
    from,
    to,
  );
}
