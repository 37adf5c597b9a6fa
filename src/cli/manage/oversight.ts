import type { Command } from "commander";
import { HubError } from "../../protocol/index.ts";
import { toJson } from "../../protocol/readable.ts";
import { cardFor } from "../chat/transcript.ts";
import { oneLine } from "../terminal.ts";
import { hubCommand, printStream } from "./command.ts";
import { listCommand, when } from "./listing.ts";

export function addApprovals(program: Command): void {
  const group = program.command("approvals").description("list and decide waiting calls");

  listCommand(group, {
    what: "list the calls that wait for a decision",
    route: "/v1/approvals",
    rows: (answer) => answer.approvals,
    columns: {
      id: (it) => it.id,
      expires: (it) => when(it.expiresAt),
      for: (it) => it.requester.name,
      tool: (it) => it.tool,
      input: (it) => toJson(it.input, 0),
    },
  });

  hubCommand(
    group,
    "show <id>",
    "show a waiting call with all of its input",
    async (hub, _, id) => {
      const { approvals } = await hub.request("GET", "/v1/approvals");
      const approval = approvals.find((it) => it.id === id);
      if (!approval) throw new HubError("not_found", "No such call is waiting.");
      const { requester, conversation } = approval;
      console.log(`${cardFor(approval)}\nAsked by ${oneLine(requester.name)} in ${conversation}`);
    },
  );

  for (const decision of ["approve", "deny"] as const) {
    hubCommand<{ reason?: string }>(
      group,
      `${decision} <id>`,
      `${decision} a call`,
      async (hub, { reason }, id) => {
        const { tool } = await hub.decide(id, decision, reason);
        console.log(`${decision === "approve" ? "Approved" : "Denied"} ${oneLine(tool)}.`);
      },
    ).option("--reason <text>", "told to the agent, and kept in the audit trail");
  }
}

export function addAudit(program: Command): void {
  const group = program.command("audit").description("list and export the audit trail");

  const list = listCommand(group, {
    what: "list the audit trail, the newest first",
    route: "/v1/audit",
    rows: (answer) => answer.entries,
    columns: {
      at: (it) => when(it.at),
      action: (it) => it.action,
      by: (it) => it.actor,
      for: (it) => it.subject,
      why: (it) => it.why,
    },
  });
  const all = hubCommand(
    group,
    "export",
    "print it as JSON Lines, the oldest first",
    async (hub, query) => printStream(await hub.open("GET", "/v1/audit.jsonl", { query })),
  );

  for (const command of [list, all]) {
    command
      .option("--action <name>", "only this action, such as approval.decided")
      .option("--identity <identity>", "only what was done by or for this identity")
      .option("--conversation <id>", "only this conversation's")
      .option("--since <time>", "from this ISO time, or the start of this date in UTC")
      .option("--until <time>", "before this ISO time, or the start of this date in UTC");
  }
}

export function addUsage(program: Command): void {
  listCommand(program, {
    name: "usage",
    what: "show model calls, tokens and cost, by default today's",
    route: "/v1/usage",
    rows: (answer) => answer.usage,
    columns: {
      of: (it) => it.key,
      calls: (it) => it.calls,
      tokens: (it) => it.tokens,
      cost: (it) => it.cost.toFixed(4),
    },
  })
    .option("--by <what>", "day, identity, channel or agent")
    .option("--from <date>", "the first day")
    .option("--to <date>", "the last day");
}
