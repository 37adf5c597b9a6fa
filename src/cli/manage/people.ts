import { Argument, type Command } from "commander";
import { roleSchema } from "../../protocol/index.ts";
import { meanwhile, oneLine } from "../terminal.ts";
import { hubCommand, makeSure, printStream } from "./command.ts";
import { listCommand, when } from "./listing.ts";

/** An erasure can take long in a large store. */
const ERASURE_MS = 3_600_000;

export function addPeople(program: Command): void {
  const group = program.command("people").description("list people, set roles, export and erase");

  listCommand(group, {
    what: "list identities with their roles",
    route: "/v1/identities",
    rows: (answer) => answer.identities,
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
      await hub.request("PUT", "/v1/identities/{identity}/role", { params: { identity }, body });
      console.log(
        role === "none" ? `${identity} has no role of its own.` : `${identity} is now: ${role}.`,
      );
    },
  )
    .addArgument(new Argument("<role>").choices([...roleSchema.options, "blocked", "none"]))
    .option("--reason <text>", "kept in the audit trail");

  hubCommand(
    group,
    "export <identity>",
    "print all that is kept of a person, as JSON",
    async (hub, _, identity) =>
      printStream(await hub.open("GET", "/v1/people/{identity}/export", { params: { identity } })),
  );

  hubCommand<{ yes?: boolean }>(
    group,
    "erase <identity>",
    "erase what a person said and what was learned from them, on all their identities",
    async (hub, flags, identity) => {
      await makeSure(
        `Erase the data of ${identity} and of every linked identity, for good?`,
        flags,
      );
      const options = { params: { identity }, timeoutMs: ERASURE_MS };
      const { identities } = await meanwhile(
        "Erasing",
        hub.request("DELETE", "/v1/people/{identity}", options),
      );
      console.log(`Erased ${oneLine(identities.join(", "), 1000)}. Backups still hold the data.`);
    },
  ).option("-y, --yes", "do not ask first");
}
