import { z } from "zod";
import { errorSchema } from "./errors.ts";
import { authorSchema, messageSchema } from "./message.ts";
import { usageSchema, vendorSchema } from "./model.ts";

/** Why a run ended. */
export const endingSchema = z.enum([
  "answered",
  "waiting",
  "stopped",
  "step_limit",
  "repeating",
  "timed_out",
  "over_budget",
  "failed",
]);
export type Ending = z.infer<typeof endingSchema>;

/** What a tool call gave. A failure is a result too. */
export const resultSchema = z.discriminatedUnion("status", [
  z.object({
    status: z.literal("done"),
    output: z.string(),
    whole: z
      .object({ blob: z.string(), length: z.number() })
      .optional()
      .describe("Where the whole output is kept, if `output` is only its head"),
  }),
  z.object({ status: z.literal("pending"), output: z.string() }),
  z.object({ status: z.literal("failed"), error: errorSchema }),
]);
export type Result = z.infer<typeof resultSchema>;

/** With the log, this is enough to build a model request again. Texts are named by blob id. */
export const snapshotSchema = z.object({
  agent: z.string(),
  from: z.number().describe("The first event in the prompt"),
  to: z.number().describe("The last event in the prompt"),
  at: z.number().describe("The time that the model was told"),
  timezone: z.string(),
  tokens: z.number().describe("The budget that the prompt was cut to"),
  closing: z.boolean().optional().describe("The model was told that this step is its last"),
  instructions: z.string(),
  tools: z.string(),
  background: z.string().optional().describe("The summary and facts, ahead of the messages"),
  aside: z.string().optional().describe("What was recalled for this message, after it"),
});
export type Snapshot = z.infer<typeof snapshotSchema>;

/** One model call. */
export const stepSchema = z.object({
  model: z.string(),
  usage: usageSchema,
  ms: z.number(),
  snapshot: snapshotSchema,
  vendor: vendorSchema.optional(),
});
export type Step = z.infer<typeof stepSchema>;

function event<Type extends string, Shape extends z.ZodRawShape>(type: Type, shape: Shape) {
  return z.object({ type: z.literal(type), ...shape });
}

const call = { call: z.string(), tool: z.string() };

/** Everything that a conversation's log can hold. */
export const eventBodySchema = z.discriminatedUnion("type", [
  event("agent.message.created", {
    message: messageSchema,
    step: stepSchema.optional(),
    hidden: z.literal(true).optional().describe("Deleted or erased: it has left the history"),
  }),
  event("agent.message.updated", { message: z.string(), deleted: z.boolean() }),
  event("agent.run.started", {
    agent: z.string(),
    requester: authorSchema,
    parent: z.string().optional(),
  }),
  event("agent.tool.started", { ...call, effect: z.enum(["read", "write"]), input: z.unknown() }),
  event("agent.tool.progress", { ...call, text: z.string() }),
  event("agent.tool.finished", { ...call, result: resultSchema, ms: z.number() }),
  event("agent.file.sent", { blob: z.string(), name: z.string(), mime: z.string() }),
  event("agent.flow.moved", { flow: z.string(), state: z.string() }),
  event("agent.memory.updated", {
    change: z.enum(["remembered", "forgotten", "summarised", "reset", "erased"]),
    key: z.string().optional(),
  }),
  event("agent.handoff", {
    kind: z.enum(["agent", "ask", "channel", "person"]),
    status: z.enum(["opened", "resolved", "failed", "timed_out", "stopped"]),
    from: z.string(),
    to: z.string(),
    reason: z.string(),
    handoff: z.string().optional(),
  }),
  event("agent.approval.requested", {
    approval: z.string(),
    ...call,
    input: z.unknown(),
    why: z.string(),
    expiresAt: z.number(),
  }),
  event("agent.approval.decided", {
    approval: z.string(),
    decision: z.enum(["approve", "deny", "expire"]),
    by: authorSchema.optional(),
    reason: z.string().optional(),
  }),
  event("agent.state.snapshotted", { agent: z.string(), snapshot: snapshotSchema.optional() }),
  event("agent.run.finished", {
    reason: endingSchema,
    usage: usageSchema,
    error: errorSchema.optional(),
  }),
]);
export type EventBody = z.infer<typeof eventBodySchema>;

/** An event as the log holds it. `seq` counts from 1 in each conversation, without gaps. */
export const eventSchema = z.intersection(
  z.object({ seq: z.number(), at: z.number(), run: z.string().optional() }),
  eventBodySchema,
);
export type Event = z.infer<typeof eventSchema>;
export type EventOf<Type extends Event["type"]> = Extract<Event, { type: Type }>;

/** An event without the provider's own data, which clients never see and which may repeat any text. */
export function withoutReasoning(event: Event): Event {
  if (event.type !== "agent.message.created" || !event.step?.vendor) return event;
  return { ...event, step: { ...event.step, vendor: undefined } };
}

/** Text as the model writes it. It is live only, and the stored message supersedes it. */
export const deltaSchema = event("agent.message.delta", {
  run: z.string(),
  text: z.string(),
  offset: z.number().describe("Where `text` starts in the message; 0 voids what came before"),
});
export type Delta = z.infer<typeof deltaSchema>;
