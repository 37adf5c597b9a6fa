import { z } from "zod";
import {
  authorSchema,
  endingSchema,
  errorSchema,
  roleSchema,
  usageSchema,
} from "../../protocol/index.ts";

export const listedConversationSchema = z.object({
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

export const listedRunSchema = z.object({
  id: z.string(),
  conversation: z.string(),
  parent: z.string().optional(),
  agent: z.string().optional().describe("The agent that it began with"),
  requester: authorSchema,
  ending: endingSchema.nullable(),
  error: errorSchema.optional(),
  usage: usageSchema.optional(),
  startedAt: z.number(),
  finishedAt: z.number().nullable(),
});
export type ListedRun = z.infer<typeof listedRunSchema>;

export const listedIdentitySchema = z.object({
  id: z.string(),
  name: z.string(),
  person: z.string().describe("The same for linked identities"),
  role: z.enum([...roleSchema.options, "blocked", "stranger"]).describe("What they are in a DM"),
  source: z.enum(["config", "admin", "token", "default"]).describe("Where the role comes from"),
  seenAt: z.number().nullable().describe("The minute in which they last wrote"),
});
export type ListedIdentity = z.infer<typeof listedIdentitySchema>;

export const listedChannelSchema = z.object({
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

export const ignoredSchema = z.object({
  position: z.number(),
  at: z.number(),
  reason: z.string(),
  platform: z.string(),
  platformId: z.string().optional().describe("The platform's id of the channel"),
  conversation: z.string().nullable(),
  identity: z.string().nullable(),
  name: z.string().nullable(),
});
export type Ignored = z.infer<typeof ignoredSchema>;

export const deliverySchema = z.object({
  position: z.number(),
  id: z.string(),
  conversation: z.string().nullable(),
  run: z.string().nullable(),
  platform: z.string(),
  state: z.enum(["pending", "delivered", "failed"]),
  error: z.string().nullable(),
  at: z.number(),
  settledAt: z.number().nullable(),
});
export type ListedDelivery = z.infer<typeof deliverySchema>;

export const overviewSchema = z.object({
  adapters: z.array(
    z.object({
      platform: z.string(),
      state: z.enum(["connecting", "up", "down", "failed"]),
      since: z.number(),
      problem: z.string().optional(),
    }),
  ),
  load: z.object({ running: z.number(), queued: z.number() }).describe("On this node"),
  waiting: z.object({ approvals: z.number(), pairings: z.number(), undelivered: z.number() }),
  setup: z.array(
    z.object({
      step: z.enum(["model", "platform", "admin", "answer"]),
      done: z.boolean(),
      how: z.string().optional().describe("What to do, while it is not done"),
    }),
  ),
  traffic: z
    .array(
      z.object({
        at: z.number(),
        runs: z.number(),
        failed: z.number().describe("Runs that failed or met a limit"),
        medianMs: z.number().nullable().describe("Of the period's latest 500 runs"),
        p95Ms: z.number().nullable(),
      }),
    )
    .optional(),
  spend: z.array(z.object({ day: z.string(), tokens: z.number(), cost: z.number() })).optional(),
});
export type Overview = z.infer<typeof overviewSchema>;
