import { z } from "zod";

/** Where a message came from, and so where its answer goes. Captured on arrival, never guessed. */
export const addressSchema = z.object({
  platform: z.string(),
  account: z.string().describe("The bot's own id on the platform"),
  channel: z.string().describe("For a thread, the channel that holds it"),
  thread: z.string().optional().describe("A thread or topic"),
  dm: z.boolean().describe("Only one person and the bot can read it"),
  privateThread: z.boolean().optional().describe("Fewer people can read it than its channel"),
});
export type Address = z.infer<typeof addressSchema>;

/** One platform identity, as it appeared on a message. */
export const authorSchema = z.object({
  platform: z.string(),
  id: z.string(),
  name: z.string(),
  bot: z.boolean().optional(),
  team: z.string().optional().describe("The Slack workspace that the author belongs to"),
});
export type Author = z.infer<typeof authorSchema>;

export const roleSchema = z.enum(["admin", "member", "guest"]);
export type Role = z.infer<typeof roleSchema>;

/** A piece of a message. The bytes of an image or file are kept once, under the id in `blob`. */
export const partSchema = z.discriminatedUnion("type", [
  z.object({ type: z.literal("text"), text: z.string() }),
  z.object({ type: z.literal("image"), blob: z.string(), name: z.string(), mime: z.string() }),
  z.object({ type: z.literal("file"), blob: z.string(), name: z.string(), mime: z.string() }),
]);
export type Part = z.infer<typeof partSchema>;

export const toolCallSchema = z.object({
  id: z.string(),
  name: z.string(),
  arguments: z.string().describe("JSON, exactly as the model wrote it"),
});
export type ToolCall = z.infer<typeof toolCallSchema>;

export const metaSchema = z.looseObject({
  tools: z.array(z.string()).optional().describe("Narrows the run to these tools"),
});
export type Meta = z.infer<typeof metaSchema>;

/** Something said earlier, by anyone. */
export const remarkSchema = z.object({ id: z.string(), author: authorSchema, text: z.string() });
export type Remark = z.infer<typeof remarkSchema>;

/** The one message that every entry speaks. Text is Markdown. */
export const messageSchema = z.object({
  id: z.string(),
  role: z.enum(["user", "assistant"]),
  content: z.union([z.string(), z.array(partSchema)]),
  author: authorSchema.optional().describe("Absent when an agent or the hub itself speaks"),
  address: addressSchema.optional(),
  quoted: remarkSchema
    .extend({
      answers: z.string().optional().describe("The identity that the bot answered with it"),
    })
    .optional()
    .describe("The message that it replies to. Its text is empty once that is deleted"),
  forwardedFrom: authorSchema.optional().describe("Who wrote what its author has forwarded"),
  agent: z.string().optional().describe("The agent that wrote it"),
  calls: z.array(toolCallSchema).optional(),
  meta: metaSchema.optional(),
});
export type Message = z.infer<typeof messageSchema>;

/** The words of a message, part by part, without its images and files. */
export function textsOf({ content }: Pick<Message, "content">): string[] {
  if (typeof content === "string") return [content];
  return content.flatMap((part) => (part.type === "text" ? [part.text] : []));
}

export function textOf(message: Pick<Message, "content">): string {
  return textsOf(message).join("\n\n");
}

/** An identity as config files and commands write it: `slack:U0123`. */
export function identityOf(author: Pick<Author, "platform" | "id">): string {
  return `${author.platform}:${author.id}`;
}

/** The reverse of `identityOf`. The config names channels in the same way. */
export function splitIdentity(identity: string): Pick<Author, "platform" | "id"> {
  const colon = identity.indexOf(":");
  return { platform: identity.slice(0, colon), id: identity.slice(colon + 1) };
}

/** At most `length` UTF-16 units, without half of a surrogate pair at the end. */
export function clip(text: string, length: number): string {
  return text.slice(0, length).replace(/[\ud800-\udbff]$/, "");
}
