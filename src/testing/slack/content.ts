import type { AnyChunk, KnownBlock, MessageMetadata } from "@slack/types";
import type { BotPost, Content } from "./workspace.ts";

/** A call's form fields. Nested values are JSON. */
export type Args = Record<string, string | undefined>;

/** Becomes `{ ok: false, error }`. */
export class Refusal extends Error {}

export function refuse(code: string): never {
  throw new Refusal(code);
}

const MARKDOWN_LIMIT = 12_000;

/** The content of a post or an update, held to Slack's limits. */
export function contentOf({ text, markdown_text, blocks }: Args): Content {
  if (markdown_text) {
    if (text || blocks) refuse("markdown_text_conflict");
    if (markdown_text.length > MARKDOWN_LIMIT) refuse("msg_too_long");
    return { pieces: [{ dialect: "markdown", source: markdown_text }], buttons: [] };
  }
  const list: KnownBlock[] = JSON.parse(blocks ?? "[]");
  if (list.length > 0) return { ...fromBlocks(list), fallback: text };
  if (!text) refuse("no_text");
  return { pieces: [{ dialect: "mrkdwn", source: text.slice(0, 40_000) }], buttons: [] };
}

function fromBlocks(blocks: KnownBlock[]): Content {
  const content: Content = { pieces: [], buttons: [] };
  let markdown = 0;
  if (blocks.length > 50) refuse("invalid_blocks");
  for (const block of blocks) {
    if (block.type === "markdown" && block.text) {
      markdown += block.text.length;
      content.pieces.push({ dialect: "markdown", source: block.text });
    } else if (block.type === "section" && block.text && within(block.text.text, 3000)) {
      content.pieces.push({ dialect: "mrkdwn", source: block.text.text });
    } else if (block.type === "actions" && within(block.elements, 25)) {
      const buttons = block.elements.filter((element) => element.type === "button");
      const valid = buttons.every((b) => within(b.text.text, 75) && within(b.value ?? " ", 2000));
      const ids = buttons.flatMap((button) => button.action_id ?? []);
      if (!valid || new Set(ids).size < ids.length) refuse("invalid_blocks");
      content.buttons.push(...buttons);
    } else refuse("invalid_blocks");
  }
  if (markdown > MARKDOWN_LIMIT) refuse("msg_blocks_too_long");
  return content;
}

function within({ length }: { length: number }, limit: number) {
  return length > 0 && length <= limit;
}

/** What one call adds to a stream. */
export function additionOf({ markdown_text, chunks }: Args) {
  if (markdown_text && chunks) refuse("cannot_provide_both_markdown_text_and_chunks");
  const tasks: BotPost["tasks"] = new Map();
  const list: AnyChunk[] = JSON.parse(chunks ?? "[]");
  let text = markdown_text ?? "";
  for (const chunk of list) {
    if (chunk.type === "markdown_text") text += chunk.text;
    else if (chunk.type === "task_update" && within(chunk.title, 256)) {
      tasks.set(chunk.id, { title: chunk.title, status: chunk.status });
    } else refuse("invalid_chunks");
  }
  if (text.length > MARKDOWN_LIMIT) refuse("msg_too_long");
  return { text, tasks };
}

/** Slack drops metadata whose type holds a period, and says so only in a warning. */
export function metadataOf(args: Args): MessageMetadata | undefined {
  const metadata: MessageMetadata | undefined = args.metadata && JSON.parse(args.metadata);
  return metadata && /^\w+$/.test(metadata.event_type) ? metadata : undefined;
}
