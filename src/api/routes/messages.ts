import { hash } from "node:crypto";
import { z } from "zod";
import { parseCommand, runCommand } from "../../hub/commands.ts";
import type { Hub } from "../../hub/hub.ts";
import { enqueue } from "../../hub/queue.ts";
import {
  type Attachment,
  HubError,
  identityOf,
  type Message,
  type Meta,
  metaSchema,
  roleSchema,
} from "../../protocol/index.ts";
import { putBlob } from "../../store/blobs.ts";
import type { Conversation } from "../../store/conversations.ts";
import type { Tx } from "../../store/db.ts";
import { meet } from "../../store/identities.ts";
import { newId } from "../../store/ids.ts";
import { arrive, hasArrived } from "../../store/inbox.ts";
import { type Call, route } from "../route.ts";
import { apiAddress, CONVERSATION, conversationOf } from "./conversations.ts";

const META_CHARACTERS = 16_000;
const META_LEVELS = 32;

const partSchema = z.discriminatedUnion("type", [
  z.object({ type: z.literal("text"), text: z.string() }),
  z.object({
    type: z.enum(["image", "file"]),
    data: z.base64(),
    name: z.string().max(200).default("file"),
    mime: z.string().max(100).optional(),
  }),
]);

const newMessageSchema = z.object({
  content: z.union(
    [z.string(), z.array(partSchema).max(100)],
    "send text, or a list of text, image and file parts",
  ),
  role: z.enum(["user", "assistant"]).default("user").describe("An assistant's starts no run"),
  meta: metaSchema
    .extend({
      role: roleSchema
        .optional()
        .describe("Narrows the run to this role, if the token's is higher"),
      hops: z.number().int().min(0).optional().describe("The handoffs that led to this message"),
    })
    .optional(),
});

type NewMessage = z.output<typeof newMessageSchema>;

export const messageRoute = route({
  method: "POST",
  path: `${CONVERSATION}/messages`,
  summary: "Send a message. With an Idempotency-Key, it is stored only once",
  access: "any token",
  headers: ["Idempotency-Key"],
  body: newMessageSchema,
  takesFiles: true,
  answer: z.object({
    id: z.string(),
    reply: z
      .string()
      .optional()
      .describe("The answer to a command such as /status, which starts no run"),
  }),
  status: 202,
  async handle(call) {
    const conversation = await conversationOf(call);
    if (conversation.token !== call.token.id) {
      throw new HubError("conflict", "Only the token that began a conversation can write in it.");
    }
    const given = call.http.req.header("idempotency-key");
    const id = given
      ? `msg_${hash("sha256", `${conversation.id} ${given}`).slice(0, 28)}`
      : newId("msg", call.hub.clock.now());
    return call.hub.db.transact(async (tx) =>
      given && (await hasArrived(tx, id))
        ? { id }
        : { id, reply: await post(tx, call, conversation, id) },
    );
  },
});

/** Gives a command's reply, or nothing once a message is in the queue. */
async function post(
  tx: Tx,
  { hub, token, body }: Call<NewMessage>,
  conversation: Conversation,
  id: string,
) {
  const { text, files } = contentOf(hub, body);
  const meta = metaOf(hub, body);
  const speaker = conversation.platformId;
  const author = { platform: "api", id: speaker, name: speaker.split("/")[1] ?? token.name };
  const address = apiAddress(speaker, conversation.id);
  const entry = { key: id, conversation: conversation.id, identity: identityOf(author) };
  const { messagesPerMinute } = hub.config.budgets;
  if (((await meet(tx, author))?.sent ?? 0) > messagesPerMinute && token.role !== "admin") {
    throw new HubError("rate_limited", `That is over ${messagesPerMinute} messages a minute.`);
  }

  const command = body.role === "user" && parseCommand(hub, text);
  if (command) {
    await arrive(tx, entry, { state: "handled" });
    const place = { address, channel: conversation.channel, conversation: conversation.id };
    return runCommand(tx, hub, command, { ...place, author, role: token.role });
  }

  const attachments: Attachment[] = [];
  for (const { data, name, mime } of files) {
    const blob = { ...entry, id: newId("upload", tx.now), bytes: Buffer.from(data, "base64") };
    await putBlob(tx, blob);
    attachments.push({ ref: blob.id, name, mime, size: blob.bytes.length });
  }
  const message: Message = { id, role: body.role, content: text, author, address, meta };
  const { tools, role: ceiling, hops } = body.meta ?? {};
  const request = { requester: author, address, tools, ceiling, hops };
  const refusal = await enqueue(
    tx,
    hub,
    entry,
    body.role === "user"
      ? { kind: "turn", message, request, attachments }
      : { kind: "note", message },
  );
  if (refusal) throw new HubError(refusal.code, refusal.message);
  return undefined;
}

function contentOf({ redactor }: Hub, { content, role }: NewMessage) {
  const parts = typeof content === "string" ? [{ type: "text", text: content } as const] : content;
  const text = parts.flatMap((part) => (part.type === "text" ? part.text : [])).join("\n\n");
  const files = parts.flatMap((part) => (part.type === "text" ? [] : part));
  if (!text.trim() && files.length === 0)
    throw new HubError("invalid_request", "content: it is empty");
  if (files.length > 0 && role !== "user")
    throw new HubError("invalid_request", "content: only a user sends files");
  return { text: redactor.redact(text), files };
}

function metaOf({ redactor, config: { limits } }: Hub, { meta }: NewMessage): Meta | undefined {
  if (!meta) return undefined;
  if (!isShallow(meta, META_LEVELS))
    throw new HubError("invalid_request", `meta: it is nested over ${META_LEVELS} levels deep`);
  const json = JSON.stringify(meta);
  if (json.length > META_CHARACTERS)
    throw new HubError("too_large", `meta is over ${META_CHARACTERS} characters.`);
  if ((meta.hops ?? 0) > limits.hops)
    throw new HubError("hop_limit", `This hub allows ${limits.hops} handoffs in a row.`);
  return JSON.parse(redactor.redact(json));
}

function isShallow(value: unknown, levels: number): boolean {
  if (typeof value !== "object" || value === null) return true;
  return levels > 0 && Object.values(value).every((inner) => isShallow(inner, levels - 1));
}
