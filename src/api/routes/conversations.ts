import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import { z } from "zod";
import type { Config } from "../../config/schema.ts";
import { stopConversation } from "../../hub/commands.ts";
import { isAgent } from "../../hub/routes.ts";
import { stateOf, stateSchema } from "../../hub/state.ts";
import { type Address, HubError, identityOf, messageSchema } from "../../protocol/index.ts";
import { getBlob } from "../../store/blobs.ts";
import { openChannel } from "../../store/channels.ts";
import {
  type Conversation,
  getConversation,
  lockConversation,
  openConversation,
} from "../../store/conversations.ts";
import type { Tx } from "../../store/db.ts";
import { messagesBefore } from "../../store/events.ts";
import { newId } from "../../store/ids.ts";
import type { Token } from "../../store/tokens.ts";
import { byNumber, pageOf } from "../paging.ts";
import { type Call, notFound, route } from "../route.ts";

export const CONVERSATION = "/v1/agents/{agent}/conversations/{id}";

/** The address of a conversation that is held through the API. Each identity has one DM channel. */
export function apiAddress(speaker: string, conversation: string): Address {
  return { platform: "api", account: "hub", channel: speaker, thread: conversation, dm: true };
}

/** Opens a conversation for a token, or for one of the users that its program serves. */
export async function openApiConversation(tx: Tx, token: Token, agent: string, user?: string) {
  const id = newId("conv", tx.now);
  const speaker = user === undefined ? token.id : `${token.id}/${user}`;
  const address = apiAddress(speaker, id);
  const channel = await openChannel(
    tx,
    address,
    identityOf({ platform: "api", id: speaker }),
    user ?? token.name,
  );
  return openConversation(tx, {
    id,
    channel: channel.id,
    address,
    firstAgent: agent,
    pinned: true,
    token: token.id,
  });
}

export function maySee(
  token: Token,
  conversation: Conversation | undefined,
): conversation is Conversation {
  return conversation !== undefined && (token.role === "admin" || conversation.token === token.id);
}

/** The agents that a token may talk to, in the config's order. */
export function agentsFor(token: Token, config: Config): string[] {
  return Object.keys(config.agents).filter((name) => token.agents?.includes(name) ?? true);
}

export function unknownAgent(agent: string, known: string[]): HubError {
  return new HubError(
    "unknown_agent",
    `There is no agent "${agent}". There is: ${known.join(", ")}.`,
  );
}

function agentOf({ hub, token, param }: Call): string {
  const agent = param("agent");
  if (token.agents && !token.agents.includes(agent)) {
    throw new HubError("forbidden", `This token may talk only to: ${token.agents.join(", ")}.`);
  }
  if (isAgent(hub.config, agent)) return agent;
  throw unknownAgent(agent, agentsFor(token, hub.config));
}

/** The conversation that the path names. To a token that may not see it, it does not exist. */
export async function conversationOf(call: Call): Promise<Conversation> {
  const conversation = await getConversation(call.hub.db, call.param("id"));
  if (maySee(call.token, conversation) && conversation.firstAgent === call.param("agent"))
    return conversation;
  // A wrong agent is the likelier slip, and has the better message.
  agentOf(call);
  throw notFound("conversation");
}

const historySchema = z.object({
  messages: z.array(
    messageSchema.extend({ seq: z.number(), at: z.number(), run: z.string().optional() }),
  ),
  next: z.number().optional().describe("Pass it as `before` for the earlier messages"),
});

export const conversationRoutes = [
  route({
    method: "GET",
    path: "/v1/agents",
    summary: "The agents that the token may talk to; the first is the default",
    access: "any token",
    answer: z.object({
      agents: z.array(z.object({ name: z.string(), description: z.string().optional() })),
    }),
    handle: async ({ hub, token }) => ({
      agents: agentsFor(token, hub.config).map((name) => ({
        name,
        description: hub.config.agents[name]?.description,
      })),
    }),
  }),

  route({
    method: "POST",
    path: "/v1/agents/{agent}/conversations",
    summary: "Start a conversation",
    access: "any token",
    body: z.object({
      user: z
        .string()
        .regex(/^[\w.@+-]{1,100}$/)
        .optional()
        .describe("Keeps apart the memory of a program's users"),
    }),
    answer: z.object({ id: z.string() }),
    status: 201,
    async handle(call) {
      const { hub, token, body } = call;
      const agent = agentOf(call);
      return {
        id: await hub.db.transact((tx) => openApiConversation(tx, token, agent, body.user)),
      };
    },
  }),

  route({
    method: "GET",
    path: `${CONVERSATION}/history`,
    summary: "The latest messages, oldest first",
    access: "any token",
    query: byNumber,
    answer: historySchema,
    async handle(call) {
      const { id, version } = await conversationOf(call);
      const { rows, next } = await pageOf(
        call.query.limit,
        (limit) => messagesBefore(call.hub.db, id, call.query.before ?? version + 1, limit),
        (earliest) => earliest.seq,
      );
      const messages = rows
        .reverse()
        .flatMap((event) =>
          event.type === "agent.message.created" && event.message.content.length > 0
            ? { ...event.message, seq: event.seq, at: event.at, run: event.run }
            : [],
        );
      return { messages, next };
    },
  }),

  route({
    method: "GET",
    path: `${CONVERSATION}/events`,
    summary: "The log as server-sent events, from the start or after Last-Event-ID",
    access: "any token",
    headers: ["Last-Event-ID"],
    query: z.object({ after: z.string().optional().describe("In place of Last-Event-ID") }),
    answer: "text/event-stream",
    async handle(call) {
      const { id, version } = await conversationOf(call);
      const after = call.http.req.header("last-event-id") || call.query.after || "0";
      if (!/^\d+$/.test(after) || Number(after) > version) {
        throw new HubError(
          "invalid_request",
          `Last-Event-ID must be a number from 0 to ${version}.`,
        );
      }
      call.feeds.open(call.http.env.outgoing, { conversation: id, after: Number(after) });
      return RESPONSE_ALREADY_SENT;
    },
  }),

  route({
    method: "GET",
    path: `${CONVERSATION}/state`,
    summary: "The active agent, summary, task and waiting approvals",
    access: "any token",
    answer: stateSchema,
    handle: async (call) => stateOf(call.hub.db, call.hub.config, await conversationOf(call)),
  }),

  route({
    method: "POST",
    path: `${CONVERSATION}/stop`,
    summary: "End the running turn",
    access: "any token",
    answer: z.object({ stopped: z.boolean() }),
    async handle(call) {
      const { id } = await conversationOf(call);
      return call.hub.db.transact(async (tx) => {
        const conversation = await lockConversation(tx, id);
        const found = conversation && (await stopConversation(tx, call.hub, conversation));
        return { stopped: Boolean(found?.running || found?.handedOn) };
      });
    },
  }),

  route({
    method: "GET",
    path: `${CONVERSATION}/files/{blob}`,
    summary: "The bytes of an image, a file or a long tool result",
    access: "any token",
    answer: "application/octet-stream",
    async handle(call) {
      const { id } = await conversationOf(call);
      // Instructions and what was remembered are texts of the hub's own.
      const hidden = call.param("blob").startsWith("text_") && call.token.role !== "admin";
      const bytes = hidden ? undefined : await getBlob(call.hub.db, id, call.param("blob"));
      if (!bytes) throw notFound("file");
      const headers = {
        "content-type": "application/octet-stream",
        "x-content-type-options": "nosniff",
      };
      return new Response(bytes, { headers });
    },
  }),
];
