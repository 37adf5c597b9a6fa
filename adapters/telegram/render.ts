import type { MessageEntity } from "grammy/types";
import {
  embolden,
  layOutTable,
  listMarker,
  RULE,
  runsOf,
  spellOutOtherLinks,
} from "../../src/markdown/index.ts";
import type { Block, Fit, Span } from "../../src/protocol/index.ts";

/** A message takes 4,096 characters and 100 entities. The rest is room for mentions. */
const MAX_TEXT = 4000;
const MAX_ENTITIES = 95;
export const MENTION_ROOM = 4096 - MAX_TEXT;
/** A code block wraps beyond about this many characters on a phone. */
const TABLE_WIDTH = 48;
const INDENT = "   ";

// Telegram finds mentions and commands in any text but code. A word joiner breaks a mention, and a
// command is set as code, so that it can be copied but a tap does not send it.
const MENTION = /(?<!\w)@(?=\w)|\btg:(?=\/\/)/gi;
const COMMAND = /(?<![\p{L}\p{N}_/<>])(\/\w{1,64}(?:@\w+)?)(?![\p{L}\p{N}_/<>])/u;

const STYLES = [
  ["bold", "bold"],
  ["italic", "italic"],
  ["strike", "strikethrough"],
] as const;

/** Whichever of the two limits is nearer decides. */
export const fit: Fit = {
  limit: MAX_TEXT,
  measure(blocks) {
    const { text, entities } = render(blocks);
    return Math.max(text.length, Math.ceil((entities.length * MAX_TEXT) / MAX_ENTITIES));
  },
};

/** A message's text and entities. With no parse mode, nothing in the text is ever markup. */
export function render(document: Block[]): { text: string; entities: MessageEntity[] } {
  let text = "";
  const entities: MessageEntity[] = [];
  const since = (offset: number) => ({ offset, length: text.length - offset });

  function blocks(all: Block[], gap: string, indent: string, quoted: boolean): void {
    for (const [index, each] of all.entries()) {
      if (index) text += gap;
      block(each, indent, quoted);
    }
  }

  function block(each: Block, indent: string, quoted: boolean): void {
    const start = text.length;
    switch (each.type) {
      case "paragraph":
        spans(each.spans, indent);
        break;
      case "heading":
        spans(embolden(each.spans), indent);
        break;
      case "code":
        text += each.text;
        entities.push({
          type: "pre",
          ...since(start),
          ...(each.language && { language: each.language }),
        });
        break;
      case "quote":
        blocks(each.blocks, "\n\n", indent, true);
        if (!quoted) entities.push({ type: "blockquote", ...since(start) });
        break;
      case "list":
        for (const [index, item] of each.items.entries()) {
          if (index) text += "\n";
          if (!item.continued) text += indent + listMarker(item, index, each.start);
          blocks(item.blocks, "\n", indent + INDENT, quoted);
        }
        break;
      case "table":
        block(layOutTable(each, TABLE_WIDTH), indent, quoted);
        break;
      case "rule":
        text += RULE;
    }
  }

  function spans(all: Span[], indent: string): void {
    const placed = spellOutOtherLinks(all)
      .flatMap(setCommandsAsCode)
      .map((span) => {
        const from = text.length;
        // Code can be inside no other style, and a link matters more than its font.
        const code = span.code && !span.href;
        const verbatim = code || span.text === span.href;
        text += verbatim
          ? span.text
          : span.text.replace(MENTION, "$&\u2060").replaceAll("\n", `\n${indent}`);
        if (code) entities.push({ type: "code", ...since(from) });
        return { span: code ? { text: span.text } : span, from, to: text.length };
      });
    const range = (run: typeof placed) => {
      const offset = run[0]?.from ?? 0;
      return { offset, length: (run.at(-1)?.to ?? 0) - offset };
    };
    // Entities may nest but not overlap, so each style is cut at the edges of those before it.
    let runs = runsOf(placed, (a, b) => a.span.href === b.span.href);
    for (const run of runs) {
      const { span } = run[0];
      if (span.href) entities.push({ type: "text_link", ...range(run), url: span.href });
    }
    for (const [style, type] of STYLES) {
      runs = runs.flatMap((run) => runsOf(run, (a, b) => a.span[style] === b.span[style]));
      for (const run of runs) if (run[0].span[style]) entities.push({ type, ...range(run) });
    }
  }

  blocks(document, "\n\n", "", false);
  entities.sort((a, b) => a.offset - b.offset || b.length - a.length);
  return { text, entities: entities.filter((entity) => entity.length > 0) };
}

function setCommandsAsCode(span: Span): Span[] {
  if (span.code || span.href || !span.text.includes("/")) return [span];
  return span.text
    .split(COMMAND)
    .map((text, index) => (index % 2 ? { text, code: true } : { ...span, text }));
}
