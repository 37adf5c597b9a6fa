import {
  type Dialect,
  embolden,
  layOutTable,
  RULE,
  spellOutOtherLinks,
  writeMarkdown,
} from "../../src/markdown/index.ts";
import type { Block, Fit } from "../../src/protocol/index.ts";

/** A code block wraps beyond about this many characters in a narrow window. */
const TABLE_WIDTH = 60;

const discord: Dialect = {
  adapt,
  boxes: ["☐ ", "☑ "],
  nests: false,
  // Spoilers, and the angle brackets of channels, commands, emoji, times and links.
  special: /\|(?=\|)|(?<=\|)\||<(?=#\d|\/[^<>]*:\d|\w*:[^\s:])/g,
  defuse: (text) => text.replace(/@(?=everyone|here)|(?<=<)@/g, "@\u200b"),
  inlineCode: (text) => text.replace(/`(?=`)/g, "`\u200b"),
};

function adapt(block: Block): Block {
  switch (block.type) {
    case "table":
      return adapt(layOutTable(block, TABLE_WIDTH));
    case "paragraph":
      return { ...block, spans: spellOutOtherLinks(block.spans) };
    case "heading": {
      const spans = spellOutOtherLinks(block.spans);
      return block.level > 3 ? { type: "paragraph", spans: embolden(spans) } : { ...block, spans };
    }
    case "rule":
      return { type: "paragraph", spans: [{ text: RULE }] };
    case "code":
      // Any three backticks end a code block. Discord has no longer fence and no escape there.
      return { ...block, text: block.text.replace(/``(?=`)/g, "``\u200b") };
    default:
      return block;
  }
}

/** A message takes 2,000 code points, markup included. The rest is room for mentions. */
export const fit: Fit = {
  limit: 1900,
  measure(blocks) {
    const text = render(blocks);
    return text.length - (text.match(/[\u{10000}-\u{10ffff}]/gu)?.length ?? 0);
  },
};

/** A message's `content`, in Discord's own Markdown. */
export function render(blocks: Block[]): string {
  return writeMarkdown(blocks, discord);
}
