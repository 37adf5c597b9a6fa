import { pipeline } from "node:stream/promises";
import type { Command } from "commander";
import type { z } from "zod";
import type { Approval, Client, RequestOptions } from "../../api/client.ts";
import type { auditEntrySchema } from "../../api/oversight.ts";
import { HubError } from "../../protocol/index.ts";
import { cardFor } from "../chat/transcript.ts";
import type { HubFlags } from "../connect.ts";
import { oneLine, spellOut, toJson } from "../terminal.ts";
import { hubCommand } from "./command.ts";
import { listCommand, when } from "./listing.ts";

export function addApprovals(program: Command): void {
  const group = program.command("approvals").description("list and decide waiting calls");

  listCommand<Approval>(group, {
    what: "list the calls that wait for a decision",
    route: "/v1/approvals",
    key: "approvals",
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
      const { approvals } = await hub.request<{ approvals: Approval[] }>("GET", "/v1/approvals");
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

  const list = listCommand<z.infer<typeof auditEntrySchema>>(group, {
    what: "list the audit trail, the newest first",
    route: "/v1/audit",
    key: "entries",
    columns: {
      at: (it) => when(it.at),
      action: (it) => it.action,
      by: (it) => it.actor,
      for: (it) => it.subject,
      why: (it) => it.why,
    },
  });
  const all = hubCommand(group, "export", "print it as JSON Lines, the oldest first", exportAudit);

  for (const command of [list, all]) {
    command
      .option("--action <name>", "only this action, such as approval.decided")
      .option("--identity <identity>", "only what was done by or for this identity")
      .option("--conversation <id>", "only this conversation's")
      .option("--since <time>", "from this ISO date or time")
      .option("--until <time>", "up to this ISO date or time");
  }

  listCommand<{ key: string; calls: number; tokens: number; cost: number }>(program, {
    name: "usage",
    what: "show model calls, tokens and cost, by default today's",
    route: "/v1/usage",
    key: "usage",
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

async function exportAudit(hub: Client, flags: RequestOptions["query"] & HubFlags) {
  const { url: _url, token: _token, ...query } = flags;
  const { body } = await hub.open("GET", "/v1/audit.jsonl", { query });
  if (!body) return;
  await pipeline(body.pipeThrough(new TextDecoderStream()), spelledOut, process.stdout, {
    end: false,
  }).catch(() => {
    throw new HubError("unreachable", "The export broke off, and is not whole. Run it again.");
  });
}

async function* spelledOut(pieces: AsyncIterable<string>) {
  for await (const piece of pieces) yield spellOut(piece);
}
