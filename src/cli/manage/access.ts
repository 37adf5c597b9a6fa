import { type Command, Option } from "commander";
import { type Role, roleSchema } from "../../protocol/index.ts";
import { toJson } from "../../protocol/readable.ts";
import { oneLine } from "../terminal.ts";
import { hubCommand, JSON_FLAG } from "./command.ts";
import { listCommand, when } from "./listing.ts";

const roleOption = () =>
  new Option("--role <role>", "the role to give").choices(roleSchema.options).default("member");

export function addPairings(program: Command): void {
  const group = program.command("pairings").description("let strangers in, or block them");

  listCommand(group, {
    what: "list the strangers who have asked to be let in",
    route: "/v1/pairings",
    rows: (answer) => answer.pairings,
    columns: {
      code: (it) => it.code,
      identity: (it) => it.identity,
      name: (it) => it.name,
      expires: (it) => when(it.expiresAt),
    },
  });

  const decide = (usage: string, what: string) =>
    hubCommand<{ role?: Role | "blocked" }>(
      group,
      usage,
      what,
      async (hub, { role = "blocked" }, code) => {
        const { identity } = await hub.request("POST", "/v1/pairings/{code}", {
          params: { code },
          body: { role },
        });
        console.log(`${oneLine(identity)} is now: ${role}.`);
      },
    );
  decide("approve <code>", "let the holder of a code in").addOption(roleOption());
  decide("block <code>", "block the holder of a code");
}

export function addChannels(program: Command): void {
  const group = program.command("channels").description("open channels to everyone in them");

  listCommand(group, {
    what: "list the channels that the bot has met",
    route: "/v1/channels",
    rows: (answer) => answer.channels,
    columns: {
      id: (it) => it.id,
      on: (it) => `${it.platform}:${it.platformId}`,
      name: (it) => it.name,
      agent: (it) => it.agent,
      open: (it) => (it.admitted || it.allowed ? "yes" : "no"),
    },
  });

  const admit = (usage: string, what: string, admitted: boolean) =>
    hubCommand(group, usage, what, async (hub, _, id) => {
      await hub.request("PUT", "/v1/channels/{id}/admitted", {
        params: { id },
        body: { admitted },
      });
      console.log(admitted ? "Everyone in it may speak." : "It is closed to strangers.");
    });
  admit("open <id>", "let everyone in a channel speak", true);
  admit("close <id>", "take that back", false);
}

export function addTokens(program: Command): void {
  const group = program.command("tokens").description("make and revoke API tokens");

  listCommand(group, {
    what: "list the API tokens",
    route: "/v1/tokens",
    rows: (answer) => answer.tokens,
    columns: {
      id: (it) => it.id,
      name: (it) => it.name,
      role: (it) => it.role,
      agents: (it) => it.agents?.join(",") ?? "all",
    },
  });

  hubCommand<{ role: Role; agents?: string[]; json?: boolean }>(
    group,
    "create <name>",
    "make a token, and print its secret",
    async (hub, { role, agents, json }, name) => {
      const body = { name, role, agents };
      const made = await hub.request("POST", "/v1/tokens", { body });
      console.log(json ? toJson(made) : made.secret);
      if (!json) console.error(`That is the secret of ${made.id}. It is not shown again.`);
    },
  )
    .addOption(roleOption())
    .option("--agents <names>", "the only agents it may talk to, with commas", (it) =>
      it.split(/[\s,]+/).filter(Boolean),
    )
    .option(...JSON_FLAG);

  hubCommand(group, "revoke <id>", "revoke a token", async (hub, _, id) => {
    await hub.request("DELETE", "/v1/tokens/{id}", { params: { id } });
    console.log("Revoked.");
  });
}

export function addConsole(program: Command): void {
  hubCommand(program, "console", "print a link that signs in to the console once", async (hub) => {
    const link = await hub.request("POST", "/v1/sign-in-links");
    console.log(oneLine(hub.url + link.path, 1000));
  });
}
