import { z } from "zod";
import { ADMIN_TOKEN } from "../../hub/access.ts";
import type { Hub } from "../../hub/hub.ts";
import { HubError } from "../../protocol/index.ts";
import { audit } from "../../store/audit.ts";
import { issuePass, type Pass, spendPass } from "../../store/passes.ts";
import { bearerOf, passKey, tokenNamed } from "../auth.ts";
import { DONE, done, type OpenCall, openRoute, route } from "../route.ts";

const LINK_MS = 3_600_000;
const SESSION_MS = 7 * 86_400_000;

/** The code stands in the fragment, which browsers send to no server, proxy or other site. */
export async function signInLink(hub: Hub, token = ADMIN_TOKEN) {
  const { secret, expiresAt } = await hub.db.transact((tx) =>
    issuePass(tx, { kind: "link", key: passKey(hub), token, lastsMs: LINK_MS }),
  );
  return { path: `/#code=${secret}`, expiresAt };
}

/** The link's code or the session that a request bears. */
function passOf(kind: Pass["kind"], { hub, http }: Pick<OpenCall, "hub" | "http">): Pass {
  return { kind, key: passKey(hub), secret: bearerOf(http.req.header("authorization")) ?? "" };
}

export const sessionRoutes = [
  route({
    method: "POST",
    path: "/v1/sign-in-links",
    summary: "Make a link that signs in to the console once, as this token, within an hour",
    answer: z.object({
      path: z.string().describe("Put the hub's base URL before it"),
      expiresAt: z.number(),
    }),
    status: 201,
    handle: ({ hub, token }) => signInLink(hub, token.id),
  }),

  openRoute({
    method: "POST",
    path: "/v1/sessions",
    summary: "Exchange a sign-in link for a console session",
    access: "a sign-in link's code",
    answer: z.object({ secret: z.string(), expiresAt: z.number() }),
    status: 201,
    handleOpenly: ({ hub, http }) =>
      hub.db.transact(async (tx) => {
        const id = await spendPass(tx, passOf("link", { hub, http }));
        if (!id || !(await tokenNamed(tx, id))) {
          throw new HubError("unauthorized", "This sign-in link has been used or has expired.");
        }
        const identity = `api:${id}`;
        const why = "Signed in to the console";
        await audit(tx, { action: "access.session", actor: identity, subject: identity, why });
        return issuePass(tx, {
          kind: "session",
          key: passKey(hub),
          token: id,
          lastsMs: SESSION_MS,
        });
      }),
  }),

  route({
    method: "DELETE",
    path: "/v1/sessions/current",
    summary: "Sign out of the console session that makes this request",
    answer: done,
    async handle({ hub, streams, http }) {
      const pass = passOf("session", { hub, http });
      if (!(await hub.db.transact((tx) => spendPass(tx, pass)))) {
        throw new HubError("invalid_request", "This is a token, not a session. Revoke it instead.");
      }
      await streams.review();
      return DONE;
    },
  }),
];
