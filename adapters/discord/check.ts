import { ApplicationFlags, PermissionFlagsBits, Routes } from "discord-api-types/v10";
import { z } from "zod";
import { type Finding, reasonOf } from "../../src/protocol/index.ts";
import { INTENT_IS_OFF } from "./connect.ts";
import type { Parts } from "./index.ts";

/** The permissions that the bot needs, each with its bit. */
const PERMISSIONS = {
  "View Channels": 10n,
  "Send Messages": 11n,
  "Embed Links": 14n,
  "Attach Files": 15n,
  "Read Message History": 16n,
  "Create Public Threads": 35n,
  "Send Messages in Threads": 38n,
};

const READS_CONTENT =
  ApplicationFlags.GatewayMessageContent | ApplicationFlags.GatewayMessageContentLimited;

const applicationSchema = z.object({
  id: z.string(),
  name: z.string(),
  flags: z.number().default(0),
  interactions_endpoint_url: z.string().nullish(),
});

const guildsSchema = z.array(z.object({ name: z.string(), permissions: z.coerce.bigint() }));

/** Checks the token, the intent, where interactions go, and the permissions in each server. */
export async function check({ client }: Parts): Promise<Finding[]> {
  const findings: Finding[] = [];
  const note = (level: Finding["level"], message: string) => findings.push({ level, message });
  try {
    const application = applicationSchema.parse(await client.get(Routes.currentApplication()));
    note("ok", `The Discord token belongs to ${application.name}.`);
    if (application.flags & READS_CONTENT) note("ok", "The Message Content intent is on.");
    else note("fault", INTENT_IS_OFF);
    if (application.interactions_endpoint_url) {
      note(
        "fault",
        "Commands and clicks go to another server. Clear Interactions Endpoint URL in the developer portal.",
      );
    }
    note("ok", `Invite the bot to a server with ${inviteLink(application.id)}`);

    const guilds = guildsSchema.parse(await client.get(Routes.userGuilds()));
    if (guilds.length === 0) note("warning", "The bot is in no server yet. Open its invite link.");
    for (const { name, permissions } of guilds) {
      if (permissions & PermissionFlagsBits.Administrator) continue;
      const lacking = Object.entries(PERMISSIONS).filter(([, bit]) => !((permissions >> bit) & 1n));
      const names = lacking.map(([permission]) => permission).join(", ");
      if (names) note("warning", `In ${name} the bot lacks ${names}. Open its invite link again.`);
    }
  } catch (error) {
    const strange = "The answer was not Discord's. Check DISCORD_API_URL.";
    note("fault", error instanceof z.ZodError ? strange : reasonOf(error));
  }
  return findings;
}

/** The page on which a server's admin adds the bot, with its commands and permissions. */
function inviteLink(applicationId: string): string {
  const permissions = Object.values(PERMISSIONS).reduce((all, bit) => all | (1n << bit), 0n);
  const query = new URLSearchParams({
    client_id: applicationId,
    scope: "bot applications.commands",
    permissions: String(permissions),
  });
  return `https://discord.com/oauth2/authorize?${query}`;
}
