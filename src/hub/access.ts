import type { Config } from "../config/schema.ts";
import {
  type Address,
  type Author,
  identityOf,
  type Role,
  splitIdentity,
} from "../protocol/index.ts";
import { type Channel, findChannel } from "../store/channels.ts";
import type { Queries } from "../store/db.ts";
import { getIdentity, type Identity, storedAdmins } from "../store/identities.ts";
import type { Request } from "../store/runs.ts";
import { getToken } from "../store/tokens.ts";
import type { Letter } from "./delivery/index.ts";

/** The id of the token that the hub is started with. */
export const ADMIN_TOKEN = "admin";

interface Known {
  identity: Identity | undefined;
  channel: Channel | undefined;
}

/** The role of someone in a place, or nothing for a stranger. */
export function roleIn(
  config: Config,
  author: Author,
  address: Address,
  known: Known,
): Role | undefined {
  const { identity, channel } = known;
  const listed = (id: string | null | undefined) =>
    config.allow.includes(`${address.platform}:${id}`);
  const open = [address.channel, address.thread, channel?.formerId, "*"].some(listed);
  const admitted = open || channel?.admitted === 1;
  const id = identityOf(author);

  if (identity?.standing === "anonymous") {
    return admitted && identity.role !== "blocked" ? "guest" : undefined;
  }
  if (config.admins.includes(id)) return "admin";
  if (identity?.role === "blocked") return undefined;
  if (author.bot) return isAllowedBot(config, author) ? (identity?.role ?? "member") : undefined;
  if (identity?.role) return identity.role;
  return admitted || identity?.standing || config.allow.includes(id) ? "member" : undefined;
}

/** By id, since any bot can take another's display name. */
export function isAllowedBot(config: Config, author: Author): boolean {
  return config.bots.includes(identityOf(author));
}

/** The role that someone has just now. Work that waited asks again before it acts. */
export async function roleOf(
  db: Queries,
  config: Config,
  author: Author,
  address: Address,
): Promise<Role | undefined> {
  if (author.platform === "api") {
    const [token = ""] = author.id.split("/");
    return token === ADMIN_TOKEN ? "admin" : (await getToken(db, token))?.role;
  }
  const identity = await getIdentity(db, identityOf(author));
  return (
    roleIn(config, author, address, { identity, channel: undefined }) ??
    roleIn(config, author, address, { identity, channel: await findChannel(db, address) })
  );
}

/** The role that a run has: its requester's where they spoke, and no more than its ceiling. */
export async function roleFor(db: Queries, config: Config, request: Request) {
  const { requester, origin, address, ceiling = "admin" } = request;
  const role = await roleOf(db, config, requester, origin?.address ?? address);
  return role && (role === "admin" || ceiling === "guest" ? ceiling : role);
}

/** The identities of all admins on the chat platforms. */
export async function admins(db: Queries, config: Config): Promise<string[]> {
  return [...new Set([...config.admins, ...(await storedAdmins(db))])];
}

/** Where a letter goes to reach an identity in private. */
export function dmOf(identity: string): Letter["to"] {
  const { platform, id } = splitIdentity(identity);
  return { platform, target: { user: id } };
}
