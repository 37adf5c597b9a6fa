import { z } from "zod";
import { roleIn, roleOf } from "../../hub/access.ts";
import type { Hub } from "../../hub/hub.ts";
import { activeAgent } from "../../hub/routes.ts";
import { roleSchema, splitIdentity } from "../../protocol/index.ts";
import { type IdentityRow, listChannels, listIdentities } from "../../store/browse.ts";
import { byId, byTime, markOf, pageOf, words } from "../paging.ts";
import { route } from "../route.ts";

const listedIdentitySchema = z.object({
  id: z.string(),
  name: z.string(),
  person: z.string().describe("The same for linked identities"),
  role: z.enum([...roleSchema.options, "blocked", "stranger"]).describe("What they are in a DM"),
  source: z.enum(["config", "admin", "token", "default"]).describe("Where the role comes from"),
  seenAt: z.number().nullable().describe("The minute in which they last wrote"),
});
export type ListedIdentity = z.infer<typeof listedIdentitySchema>;

const listedChannelSchema = z.object({
  id: z.string(),
  platform: z.string(),
  platformId: z.string(),
  name: z.string(),
  dmWith: z.string().nullable(),
  agent: z.string(),
  admitted: z.boolean().describe("An admin has let everyone in it speak"),
  allowed: z.boolean().describe("PARTYLINE_ALLOW lets everyone in it speak"),
});
export type ListedChannel = z.infer<typeof listedChannelSchema>;

async function showIdentity({ config, db }: Hub, identity: IdentityRow): Promise<ListedIdentity> {
  const { id, name, person, minute } = identity;
  const author = { ...splitIdentity(id), name };
  const dm = { platform: author.platform, account: "", channel: author.id, dm: true };
  const shown = { id, name, person, seenAt: minute > 0 ? minute * 60_000 : null };
  if (author.platform === "api") {
    return {
      ...shown,
      role: (await roleOf(db, config, author, dm)) ?? "stranger",
      source: "token",
    };
  }
  const role = roleIn(config, author, dm, { identity, channel: undefined });
  const given = identity.role ? "admin" : "default";
  return {
    ...shown,
    role: role ?? (identity.role === "blocked" ? "blocked" : "stranger"),
    source: config.admins.includes(id) ? "config" : given,
  };
}

const q = words.describe("Part of a name or an id");

/** Whom the hub has met, and where. */
export const directoryRoutes = [
  route({
    method: "GET",
    path: "/v1/identities",
    summary: "Everyone who has written or been given a role, the latest to write first",
    query: byTime.extend({ q }),
    answer: z.object({ identities: z.array(listedIdentitySchema), next: z.string().optional() }),
    async handle({ hub, query }) {
      const { rows, next } = await pageOf(
        query.limit,
        (limit) => listIdentities(hub.db, { ...query, limit }),
        (last) => markOf(last.minute, last.id),
      );
      return { identities: await Promise.all(rows.map((row) => showIdentity(hub, row))), next };
    },
  }),

  route({
    method: "GET",
    path: "/v1/channels",
    summary: "The channels in which the bot has been addressed, the newest first",
    query: byId.extend({ q, dm: z.stringbool().optional().describe("Only DMs, or none") }),
    answer: z.object({ channels: z.array(listedChannelSchema), next: z.string().optional() }),
    async handle({ hub: { db, config }, query }) {
      const { rows, next } = await pageOf(
        query.limit,
        (limit) => listChannels(db, { ...query, limit }),
        (last) => last.id,
      );
      const channels = rows.map((row) => {
        const { id, platform, platformId, formerId, dmWith } = row;
        return {
          id,
          platform,
          platformId,
          name: row.name ?? platformId,
          dmWith,
          agent: activeAgent(config, { ...row, thread: "" }),
          admitted: row.admitted === 1,
          allowed: [platformId, formerId, "*"].some((it) =>
            config.allow.includes(`${platform}:${it}`),
          ),
        };
      });
      return { channels, next };
    },
  }),
];
