import { hash, timingSafeEqual } from "node:crypto";
import { ADMIN_TOKEN } from "../hub/access.ts";
import type { Hub } from "../hub/hub.ts";
import { HubError } from "../protocol/index.ts";
import type { Queries } from "../store/db.ts";
import { checkPass } from "../store/passes.ts";
import { getToken, type Token, tokenBySecret } from "../store/tokens.ts";

const OWN: Token = { id: ADMIN_TOKEN, name: "Admin", role: "admin" };

const digest = (secret: string) => hash("sha256", secret, "buffer");

export const bearerOf = (header: string | undefined) => /^Bearer +(\S+)$/i.exec(header ?? "")?.[1];

export const passKey = ({ config }: Hub) => config.token ?? "";

export async function tokenNamed(db: Queries, id: string): Promise<Token | undefined> {
  return id === ADMIN_TOKEN ? OWN : getToken(db, id);
}

/**
 * The token of an `Authorization` header. A console session counts as the token that made its link,
 * so its chats and memory outlast it, and it ends with that token.
 */
export async function identify(hub: Hub, header: string | undefined): Promise<Token | undefined> {
  const { config, db, clock } = hub;
  const secret = bearerOf(header);
  if (!secret) return undefined;
  if (config.token && timingSafeEqual(digest(config.token), digest(secret))) return OWN;
  const token = await tokenBySecret(db, secret);
  if (token) return token;
  const id = await checkPass(db, { kind: "session", key: passKey(hub), secret }, clock.now());
  return id === undefined ? undefined : tokenNamed(db, id);
}

/** Gives the function that demands a good token, and counts each request against its limit. */
export function authenticator(hub: Hub) {
  const { config, clock } = hub;
  const requests = new Map<string, number>();
  let minute = 0;

  function count({ id }: Token) {
    const now = Math.floor(clock.now() / 60_000);
    if (now !== minute) requests.clear();
    minute = now;
    const made = (requests.get(id) ?? 0) + 1;
    requests.set(id, made);
    const { requestsPerMinute } = config.limits;
    if (made > requestsPerMinute) {
      throw new HubError(
        "rate_limited",
        `A token may make ${requestsPerMinute} requests a minute.`,
      );
    }
  }

  return async (header: string | undefined): Promise<Token> => {
    const token = await identify(hub, header);
    if (!token)
      throw new HubError("unauthorized", "Send a valid token as Authorization: Bearer TOKEN.");
    if (token.role !== "admin") count(token);
    return token;
  };
}
