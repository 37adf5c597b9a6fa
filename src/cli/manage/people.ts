import { Argument, type Command } from "commander";
import type { ListedIdentity } from "../../api/browse/shapes.ts";
import { roleSchema } from "../../protocol/index.ts";
import { hubCommand, path } from "./command.ts";
import { listCommand, when } from "./listing.ts";

export function addPeople(program: Command): void {
  const group = program.command("people").description("list people, set roles, export and erase");

  listCommand<ListedIdentity>(group, {
    what: "list identities with their roles",
    route: "/v1/identities",
    key: "identities",
    columns: {
      identity: (it) => it.id,
      name: (it) => it.name,
      role: (it) => it.role,
      from: (it) => it.source,
      seen: (it) => when(it.seenAt),
    },
  }).option("-q, --search <words>", "only those with this in their name or id");

  hubCommand<{ reason?: string }>(
    group,
    "role <identity>",
    "give an identity such as slack:U0123 a role, or with none take it back",
    async (hub, { reason }, identity, role) => {
      const body = { role: role === "none" ? null : role, reason };
      await hub.request("PUT", path`/v1/identities/${identity}/role`, { body });
      console.log(
        role === "none" ? `${identity} has no role of its own.` : `${identity} is now: ${role}.`,
      );
    },
  )
    .addArgument(new Argument("<role>").choices([...roleSchema.options, "blocked", "none"]))
    .option("--reason <text>", "kept in the audit trail");
}
