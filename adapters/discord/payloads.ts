import { z } from "zod";

// The fields of Discord's payloads that the adapter reads.

const id = z.string().min(1);
const list = <T extends z.ZodType>(item: T) => z.array(item).default([]);

export const identifiedSchema = z.object({ id });

const user = z.object({
  id,
  username: z.string().default("unknown"),
  global_name: z.string().nullish(),
  bot: z.boolean().optional(),
});
export type User = z.infer<typeof user>;

export const channelSchema = z.object({
  id,
  type: z.number(),
  name: z.string().nullish(),
  guild_id: id.nullish(),
  parent_id: id.nullish(),
  last_message_id: id.nullish(),
});
export type Channel = z.infer<typeof channelSchema>;

export const rolesSchema = z.array(
  z.object({ id, name: z.string(), tags: z.object({ bot_id: id.optional() }).nullish() }),
);
export type Role = z.infer<typeof rolesSchema>[number];

export const guildSchema = z.object({
  id,
  channels: list(channelSchema),
  threads: list(channelSchema),
  roles: rolesSchema.optional(),
});

const attachments = list(
  z.object({
    id,
    url: z.string(),
    filename: z.string(),
    content_type: z.string().optional(),
    size: z.number().optional(),
  }),
);

const remark = z.object({
  id,
  author: user,
  content: z.string().default(""),
  mentions: list(user),
  sticker_items: list(z.object({ name: z.string() })),
  message_snapshots: list(
    z.object({ message: z.object({ content: z.string().default(""), attachments }) }),
  ),
});
export type Words = z.infer<typeof remark>;

export const messageSchema = remark.extend({
  type: z.number().default(0),
  channel_id: id,
  channel_type: z.number().optional(),
  guild_id: id.nullish(),
  /** Only messages in threads have one. */
  position: z.number().optional(),
  nonce: z.string().optional().catch(undefined),
  webhook_id: id.nullish(),
  edited_timestamp: z.string().nullish(),
  mention_roles: list(id),
  attachments,
  components: list(z.object({ components: list(z.object({ custom_id: z.string().optional() })) })),
  message_reference: z.object({ message_id: id.optional() }).nullish(),
  referenced_message: remark.nullish().catch(undefined),
});
export type Message = z.infer<typeof messageSchema>;

export const deletionSchema = z.object({
  id: id.optional(),
  ids: list(id),
  channel_id: id,
  guild_id: id.nullish(),
});

export const interactionSchema = z.object({
  id,
  type: z.number(),
  token: id,
  application_id: id,
  guild_id: id.nullish(),
  channel_id: id,
  channel: channelSchema.optional().catch(undefined),
  user: user.optional(),
  member: z.object({ user }).optional(),
  data: z.object({
    name: z.string().optional(),
    custom_id: z.string().optional(),
    options: list(z.object({ value: z.unknown().optional() })),
  }),
});

export const gatewaySchema = z.object({
  url: z.url({ protocol: /^wss?$/ }),
  session_start_limit: z.object({ remaining: z.number(), reset_after: z.number() }).optional(),
});

const EPOCH = 1_420_070_400_000;

/** The lowest id that anything made at this time can have. */
export function idAt(time: number): string {
  return String(BigInt(Math.max(0, Math.floor(time) - EPOCH)) << 22n);
}

/** Orders ids, which are decimal numbers too large for a `number`, from oldest to newest. */
export function compareIds(a: string, b: string): number {
  return a.length - b.length || Number(a > b) - Number(a < b);
}
