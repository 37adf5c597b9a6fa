import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import { z } from "zod";
import { activeAgent } from "../../hub/routes.ts";
import { parse, plainText } from "../../markdown/index.ts";
import {
  endingSchema,
  eventSchema,
  type Message,
  textOf,
  withoutReasoning,
} from "../../protocol/index.ts";
import { listConversations } from "../../store/browse.ts";
import { findChannel } from "../../store/channels.ts";
import { getConversation } from "../../store/conversations.ts";
import type { Db } from "../../store/db.ts";
import { eventsAfter } from "../../store/events.ts";
import { searchEverything } from "../../store/recall.ts";
import { byNumber, byTime, markOf, pageOf, words } from "../paging.ts";
import { type Call, notFound, route } from "../route.ts";
import { apiAddress, maySee } from "./conversations.ts";

const EXCERPT = 160;

const listedConversationSchema = z.object({
  id: z.string(),
  firstAgent: z.string().describe("The agent in the conversation's URL"),
  agent: z.string().describe("The active agent"),
  platform: z.string(),
  channel: z.string(),
  channelName: z.string().describe("For a DM, the person's name; the platform's id if unknown"),
  dmWith: z.string().nullable(),
  thread: z.string().optional(),
  mine: z.boolean().describe("This token began it, and so can write in it"),
  title: z.string().describe("The start of the first message"),
  last: z.object({ speaker: z.string(), text: z.string() }).optional(),
  run: z.string().nullable().describe("The run in progress"),
  ending: endingSchema.optional().describe("How the last finished run ended"),
  version: z.number(),
  createdAt: z.number(),
  updatedAt: z.number(),
});
export type ListedConversation = z.infer<typeof listedConversationSchema>;

function excerpt(message: Message | undefined): string {
  const start = textOf(message ?? { content: "" }).slice(0, EXCERPT * 4);
  const said = message?.role === "assistant" ? plainText(parse(start)) : start;
  const characters = [...said.replace(/\s+/g, " ").trim()];
  return characters.slice(0, EXCERPT).join("") + (characters.length > EXCERPT ? "…" : "");
}

type Row = Awaited<ReturnType<typeof listConversations>>[number];

function show({ hub, token }: Call, row: Row): ListedConversation {
  const { id, firstAgent, platform, channel, dmWith, run, version, createdAt, updatedAt } = row;
  const agent = activeAgent(hub.config, row);
  return {
    id,
    firstAgent,
    agent,
    platform,
    channel,
    channelName: row.channelName ?? row.platformId,
    dmWith,
    thread: row.thread || undefined,
    mine: row.token === token.id,
    title: excerpt(row.first),
    last: row.last && {
      speaker: row.last.author?.name ?? row.last.agent ?? "hub",
      text: excerpt(row.last),
    },
    run,
    ending: row.finished?.reason,
    version,
    createdAt,
    updatedAt,
  };
}

/** Recall settles for any of the words. A search wants them all. */
async function mentioning(db: Db, query: string): Promise<string[]> {
  const matches = await searchEverything(db, query);
  return matches.filter(({ share }) => share > 0.999).map(({ conversation }) => conversation);
}

async function visible({ hub, token, param }: Call) {
  const conversation = await getConversation(hub.db, param("id"));
  if (!maySee(token, conversation)) throw notFound("conversation");
  return conversation;
}

/** Conversations, across agents and platforms. */
export const listingRoutes = [
  route({
    method: "GET",
    path: "/v1/conversations",
    summary: "Conversations from every platform, the latest activity first",
    query: byTime.extend({
      q: words.describe("Words that were said, or part of a channel's or person's name"),
      platform: words,
      channel: words.describe("Our id for a channel"),
      running: z.stringbool().optional().describe("Only those with a run in progress"),
      mine: z.stringbool().optional().describe("Only those that this token began for itself"),
    }),
    answer: z.object({
      conversations: z.array(listedConversationSchema),
      next: z.string().optional(),
    }),
    async handle(call) {
      const { db } = call.hub;
      const { q, mine, ...filter } = call.query;
      if (mine) {
        filter.channel = (await findChannel(db, apiAddress(call.token.id, "")))?.id;
        if (!filter.channel) return { conversations: [] };
      }
      const search = q ? { text: q, ids: await mentioning(db, q) } : undefined;
      const { rows, next } = await pageOf(
        filter.limit,
        (limit) => listConversations(db, { ...filter, search, limit }),
        (last) => markOf(last.updatedAt, last.id),
      );
      return { conversations: rows.map((row) => show(call, row)), next };
    },
  }),

  route({
    method: "GET",
    path: "/v1/conversations/{id}",
    summary: "One conversation, whichever agent it began with",
    access: "any token",
    answer: listedConversationSchema,
    async handle(call) {
      const { id } = await visible(call);
      const [row] = await listConversations(call.hub.db, { id, limit: 1 });
      if (!row) throw notFound("conversation");
      return show(call, row);
    },
  }),

  route({
    method: "GET",
    path: "/v1/conversations/{id}/events",
    summary: "A page of the log, oldest first. Pages go from the end back",
    access: "any token",
    query: byNumber,
    answer: z.object({ events: z.array(eventSchema), next: z.number().optional() }),
    async handle(call) {
      const { id, version } = await visible(call);
      const last = Math.min(version, (call.query.before ?? Infinity) - 1);
      const after = Math.max(0, last - call.query.limit);
      const events = await eventsAfter(call.hub.db, id, after, last - after);
      // Where retention has cut the log's start off, the read runs on into the later page.
      const page = events.filter(({ seq }) => seq <= last).map(withoutReasoning);
      return {
        events: page,
        next: after > 0 && page[0]?.seq === after + 1 ? after + 1 : undefined,
      };
    },
  }),

  route({
    method: "GET",
    path: "/v1/changes",
    summary: "Server-sent `changed` events, each with the ids of conversations whose logs grew",
    answer: "text/event-stream",
    async handle({ changes, http }) {
      changes.open(http.env.outgoing);
      return RESPONSE_ALREADY_SENT;
    },
  }),
];
