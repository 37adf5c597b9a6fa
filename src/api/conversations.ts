import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import { z } from "zod";
import { stepsOf } from "../agent/progress.ts";
import { stopConversation } from "../hub/commands.ts";
import { isAgent } from "../hub/routes.ts";
import { stateOf, stateSchema, taskStepSchema, taskSteps } from "../hub/state.ts";
import {
  type Address,
  addressSchema,
  addUsage,
  authorSchema,
  endingSchema,
  eventSchema,
  HubError,
  identityOf,
  messageSchema,
  NO_USAGE,
  snapshotSchema,
  usageSchema,
} from "../protocol/index.ts";
import { getBlob } from "../store/blobs.ts";
import { openChannel } from "../store/channels.ts";
import {
  type Conversation,
  getConversation,
  lockConversation,
  openConversation,
} from "../store/conversations.ts";
import type { Tx } from "../store/db.ts";
import { eventsAfter, messagesBefore } from "../store/events.ts";
import { newId } from "../store/ids.ts";
import { getRun } from "../store/runs.ts";
import type { Token } from "../store/tokens.ts";
import { showEvent } from "./feeds.ts";
import { type Call, notFound, pageSchema, route } from "./route.ts";

export const CONVERSATION = "/v1/agents/{agent}/conversations/{id}";
/** The most events of one run that are shown. */
const RUN_EVENTS = 5000;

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

function agentOf({ hub, token, param }: Call): string {
  const agent = param("agent");
  if (token.agents && !token.agents.includes(agent)) {
    throw new HubError("forbidden", `This token may talk only to: ${token.agents.join(", ")}.`);
  }
  if (isAgent(hub.config, agent)) return agent;
  const known = (token.agents ?? Object.keys(hub.config.agents)).join(", ");
  throw new HubError("unknown_agent", `There is no agent "${agent}". There is: ${known}.`);
}

/** The conversation that the path names. To a token that may not see it, it does not exist. */
export async function conversationOf(call: Call): Promise<Conversation> {
  const conversation = await getConversation(call.hub.db, call.param("id"));
  if (maySee(call.token, conversation) && conversation.firstAgent === call.param("agent"))
    return conversation;
  agentOf(call);
  throw notFound("conversation");
}

const historySchema = z.object({
  messages: z.array(
    messageSchema.extend({ seq: z.number(), at: z.number(), run: z.string().optional() }),
  ),
  next: z.number().optional().describe("Pass it as `before` for the earlier messages"),
});

const runSchema = z.object({
  id: z.string(),
  conversation: z.string(),
  parent: z.string().optional(),
  requester: authorSchema,
  address: addressSchema,
  ending: endingSchema.nullable(),
  startedAt: z.number(),
  finishedAt: z.number().nullable(),
  usage: usageSchema,
  snapshot: snapshotSchema.optional(),
  steps: z.array(taskStepSchema),
  events: z.array(eventSchema),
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
      agents: Object.entries(hub.config.agents)
        .filter(([name]) => token.agents?.includes(name) ?? true)
        .map(([name, { description }]) => ({ name, description })),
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
      const agent = agentOf(call);
      return {
        id: await call.hub.db.transact((tx) =>
          openApiConversation(tx, call.token, agent, call.body.user),
        ),
      };
    },
  }),

  route({
    method: "GET",
    path: `${CONVERSATION}/history`,
    summary: "The latest messages, oldest first",
    access: "any token",
    query: pageSchema,
    answer: historySchema,
    async handle(call) {
      const { id, version } = await conversationOf(call);
      const { before = version + 1, limit } = call.query;
      const events = await messagesBefore(call.hub.db, id, before, limit + 1);
      const page = events.slice(0, limit).reverse();
      const messages = page.flatMap((event) =>
        event.type === "agent.message.created" && event.message.content.length > 0
          ? { ...event.message, seq: event.seq, at: event.at, run: event.run }
          : [],
      );
      return { messages, next: events.length > limit ? page[0]?.seq : undefined };
    },
  }),

  route({
    method: "GET",
    path: `${CONVERSATION}/events`,
    summary: "The log as server-sent events, from the start or after Last-Event-ID",
    access: "any token",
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
      call.feeds.open(call.http.env.outgoing, {
        conversation: id,
        after: Number(after),
        token: call.token.id,
      });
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

  route({
    method: "GET",
    path: "/v1/runs/{id}",
    summary: "A run's snapshot, steps and usage",
    access: "any token",
    answer: runSchema,
    async handle({ hub: { db }, token, param }) {
      const run = await getRun(db, param("id"));
      if (!run || !maySee(token, await getConversation(db, run.conversation)))
        throw notFound("run");
      const { id, conversation, request, ending, startedAt, finishedAt, firstSeq, lastSeq } = run;
      const count = Math.min(RUN_EVENTS, (lastSeq ?? Infinity) - firstSeq + 1);
      const events = (await eventsAfter(db, conversation, firstSeq - 1, count)).filter(
        (it) => it.run === id,
      );
      const steps = stepsOf(events, id);
      return {
        id,
        conversation,
        parent: request.parent,
        requester: request.requester,
        address: request.address,
        ending,
        startedAt,
        finishedAt,
        usage: steps.map((step) => step.usage).reduce(addUsage, NO_USAGE),
        snapshot: steps.at(-1)?.snapshot,
        steps: taskSteps(events),
        events: events.map(showEvent),
      };
    },
  }),
];
