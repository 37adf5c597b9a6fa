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
 * Gives the function that finds the token of an `Authorization` header. A console session counts as
 * the token that made its link, so its chats and memory outlast it, and it ends with that token.
 */
export function identifier(hub: Hub) {
  const { config, db, clock } = hub;
  const own = config.token === undefined ? undefined : digest(config.token);
  return async (header: string | undefined): Promise<Token | undefined> => {
    const secret = bearerOf(header);
    if (!secret) return undefined;
    if (own && timingSafeEqual(own, digest(secret))) return OWN;
    const token = await tokenBySecret(db, secret);
    if (token) return token;
    const id = await checkPass(db, { kind: "session", key: passKey(hub), secret }, clock.now());
    return id === undefined ? undefined : tokenNamed(db, id);
  };
}

/** Like `identifier`, and it counts each request against its token's limit. */
export function authenticator(hub: Hub) {
  const { config, clock } = hub;
  const identify = identifier(hub);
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

  return async (header: string | undefined): Promise<Token | undefined> => {
    const token = await identify(header);
    if (token && token.role !== "admin") count(token);
    return token;
  };
}
