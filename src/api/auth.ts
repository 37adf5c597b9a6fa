import { hash, timingSafeEqual } from "node:crypto";
import { ADMIN_TOKEN } from "../hub/access.ts";
import type { Hub } from "../hub/hub.ts";
import { HubError } from "../protocol/index.ts";
import { type Token, tokenBySecret } from "../store/tokens.ts";

const digest = (secret: string) => hash("sha256", secret, "buffer");

/** Gives the function that finds the token of an `Authorization` header, and counts its request. */
export function authenticator({ config, db, clock }: Hub) {
  const own = config.token === undefined ? undefined : digest(config.token);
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
    const secret = /^Bearer +(\S+)$/i.exec(header ?? "")?.[1];
    if (!secret) return undefined;
    if (own && timingSafeEqual(own, digest(secret))) {
      return { id: ADMIN_TOKEN, name: "Admin", role: "admin" };
    }
    const token = await tokenBySecret(db, secret);
    if (token && token.role !== "admin") count(token);
    return token;
  };
}
