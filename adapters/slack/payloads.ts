import { z } from "zod";
import type { Inbound } from "../../src/protocol/index.ts";

// The fields of Slack's payloads that the adapter reads.

const text = z.string().optional();

/** A message, in an event or in history. */
export const messageSchema = z.object({
  ts: z.string(),
  subtype: text,
  thread_ts: text,
  parent_user_id: text,
  user: text,
  username: text,
  bot_id: text,
  text: z.string().catch(""),
  edited: z.unknown().optional(),
  files: z
    .array(
      z.object({
        id: z.string(),
        name: z.string().catch("file"),
        mimetype: text.catch(undefined),
        size: z.number().optional().catch(undefined),
        url_private: text.catch(undefined),
      }),
    )
    .default([])
    .catch([]),
  /** Forwarded messages and link previews, and often all that a bot says. */
  attachments: z
    .array(
      z.object({
        is_share: z.boolean().optional(),
        ts: z.coerce.string().optional(),
        author_id: text,
        author_name: text,
        text,
        fallback: text,
      }),
    )
    .default([])
    .catch([]),
});
export type Message = z.infer<typeof messageSchema>;

const messageEventSchema = messageSchema.extend({
  type: z.literal(["message", "app_mention"]),
  channel: z.string(),
  channel_type: text,
  message: messageSchema.optional(),
  previous_message: z
    .object({ text, thread_ts: text, user: text, bot_id: text })
    .optional()
    .catch(undefined),
  deleted_ts: text,
});
export type MessageEvent = z.infer<typeof messageEventSchema>;

const stopSchema = z.object({
  type: z.literal("agent_session_stopped"),
  channel: z.string(),
  thread_ts: text,
  user: z.string(),
  event_ts: z.string(),
});

const commandSchema = z.object({
  type: z.literal("slash_command"),
  command: z.string(),
  text: z.string().catch(""),
  channel_id: z.string(),
  user_id: z.string(),
  trigger_id: z.string(),
  response_url: text,
});

const clickSchema = z.object({
  type: z.literal("block_actions"),
  user: z.object({ id: z.string() }),
  channel: z.object({ id: z.string() }),
  container: z.object({ thread_ts: text }).optional(),
  message: z.object({ ts: text, thread_ts: text }).optional(),
  actions: z.tuple([z.object({ value: z.string(), action_ts: text })], z.unknown()),
  trigger_id: text,
  response_url: text,
});

const payloadSchema = z.discriminatedUnion("type", [
  messageEventSchema,
  stopSchema,
  commandSchema,
  clickSchema,
]);
export type Payload = z.infer<typeof payloadSchema>;

const envelopeSchema = z.object({
  event_id: text.catch(undefined),
  event: z.unknown().optional(),
});

/** Events that come with the manifest's features and ask nothing of us. */
const IRRELEVANT = /^(app_home_opened|app_context_changed|assistant_thread_|agent_session_title)/;

/** Reads what Slack delivered. What is known but irrelevant gives nothing. */
export function readPayload(
  body: unknown,
): Payload | Extract<Inbound, { type: "skipped" }> | undefined {
  const { event, event_id } = envelopeSchema.safeParse(body).data ?? {};
  const inner = event ?? body;
  const fields = typeof inner === "object" && inner !== null ? inner : {};
  const typed = "command" in fields ? { ...fields, type: "slash_command" } : fields;
  const { data } = payloadSchema.safeParse(typed);
  if (data) return data;
  const type = "type" in typed && typeof typed.type === "string" ? typed.type : "";
  if (IRRELEVANT.test(type)) return undefined;
  const name = /^\w{1,64}$/.test(type) ? type : "unnamed";
  const reason = `Unknown or incomplete Slack event: ${name}`;
  return { type: "skipped", id: event_id ?? crypto.randomUUID(), reason };
}
