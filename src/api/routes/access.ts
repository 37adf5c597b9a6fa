import { z } from "zod";
import { changeAdmission, changeRole, decidePairing, grantSchema } from "../../hub/pairing.ts";
import { isAgent } from "../../hub/routes.ts";
import { HubError, roleSchema } from "../../protocol/index.ts";
import { audit } from "../../store/audit.ts";
import { listCodes } from "../../store/codes.ts";
import { createToken, listTokens, revokeToken } from "../../store/tokens.ts";
import { DONE, done, notFound, route } from "../route.ts";

const tokenSchema = z.object({
  id: z.string(),
  name: z.string().min(1).max(100),
  role: roleSchema.default("member").describe("Only an admin's token sees others' conversations"),
  agents: z.array(z.string()).min(1).optional().describe("The only agents that it may talk to"),
});

/** Who may speak: pairing requests, roles, channels and API tokens. */
export const accessRoutes = [
  route({
    method: "GET",
    path: "/v1/pairings",
    summary: "Strangers who have asked to be let in",
    answer: z.object({
      pairings: z.array(
        z.object({
          code: z.string(),
          identity: z.string(),
          name: z.string().nullable(),
          expiresAt: z.number(),
        }),
      ),
    }),
    async handle({ hub }) {
      const codes = await listCodes(hub.db, "pairing", hub.clock.now());
      return {
        pairings: codes.map(({ code, holder, name, expiresAt }) => ({
          code,
          identity: holder,
          name,
          expiresAt,
        })),
      };
    },
  }),

  route({
    method: "POST",
    path: "/v1/pairings/{code}",
    summary: "Let a stranger in, or block them",
    body: z.object({ role: grantSchema.default("member") }),
    answer: z.object({ identity: z.string() }),
    async handle({ hub, actor, body, param }) {
      const decision = { code: param("code"), role: body.role, by: actor };
      return { identity: await hub.db.transact((tx) => decidePairing(tx, hub, decision)) };
    },
  }),

  route({
    method: "PUT",
    path: "/v1/identities/{identity}/role",
    summary: "Give an identity such as slack:U0123 a role, or with null take it back",
    body: z.object({
      role: grantSchema.nullable(),
      reason: z.string().max(500).default("Set by an admin"),
    }),
    answer: done,
    async handle({ hub, actor, body, param }) {
      const identity = param("identity");
      if (!/^(?!api:)[a-z][\w-]*:[^\s*]{1,200}$/.test(identity)) {
        throw new HubError(
          "invalid_request",
          'Name a chat user as "platform:id". A token keeps its role.',
        );
      }
      if (hub.config.admins.includes(identity)) {
        throw new HubError("conflict", "PARTYLINE_ADMINS names this identity. Change it there.");
      }
      const change = { identity, role: body.role, by: actor, why: body.reason };
      await hub.db.transact((tx) => changeRole(tx, change));
      return DONE;
    },
  }),

  route({
    method: "PUT",
    path: "/v1/channels/{id}/admitted",
    summary: "Let everyone in a channel speak, or take that back",
    body: z.object({ admitted: z.boolean() }),
    answer: done,
    async handle({ hub, actor, body, param }) {
      await hub.db.transact((tx) => changeAdmission(tx, param("id"), body.admitted, actor));
      return DONE;
    },
  }),

  route({
    method: "GET",
    path: "/v1/tokens",
    summary: "The API tokens, without their secrets",
    answer: z.object({ tokens: z.array(tokenSchema) }),
    handle: async ({ hub }) => ({ tokens: await listTokens(hub.db) }),
  }),

  route({
    method: "POST",
    path: "/v1/tokens",
    summary: "Make an API token. Its secret is shown only here",
    body: tokenSchema.omit({ id: true }),
    answer: tokenSchema.extend({ secret: z.string() }),
    status: 201,
    async handle({ hub, actor, body }) {
      const unknown = body.agents?.find((agent) => !isAgent(hub.config, agent));
      if (unknown !== undefined)
        throw new HubError("invalid_request", `agents: there is no agent "${unknown}"`);
      if (body.agents && body.role === "admin") {
        throw new HubError(
          "invalid_request",
          "agents: an admin's token cannot be limited; use the role member",
        );
      }
      return hub.db.transact(async (tx) => {
        const made = await createToken(tx, body);
        await audit(tx, {
          action: "access.token",
          actor,
          subject: `api:${made.id}`,
          why: "Made",
          detail: body,
        });
        return made;
      });
    },
  }),

  route({
    method: "DELETE",
    path: "/v1/tokens/{id}",
    summary: "Revoke an API token",
    answer: done,
    async handle({ hub, streams, actor, param }) {
      const id = param("id");
      await hub.db.transact(async (tx) => {
        if (!(await revokeToken(tx, id))) throw notFound("token");
        await audit(tx, { action: "access.token", actor, subject: `api:${id}`, why: "Revoked" });
      });
      await streams.review();
      return DONE;
    },
  }),
];
