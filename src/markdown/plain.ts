import type { Block, ListItem, Span } from "../protocol/index.ts";
import { joinCells, spellOutLinks, textOf } from "./spans.ts";

/** Stands for a horizontal rule where there is none. */
export const RULE = "──────────";

/** What goes before a list's item in plain text, such as `• `, `3. ` or `☑ `. */
export function listMarker(item: ListItem, index: number, start: number | undefined): string {
  if (item.continued) return "";
  const box = item.checked === undefined ? "" : item.checked ? "☑ " : "☐ ";
  return start === undefined ? box || "• " : `${start + index}. ${box}`;
}

/** The words of these blocks with no markup. A link's address follows its text. */
export function plainText(blocks: Block[]): string {
  return blocks.map(blockText).join("\n\n");
}

/**
 * The same words with no styling, for when a platform refuses a part. Links are spelled out, so
 * the result can be longer: `split` it again.
 */
export function plain(blocks: Block[]): Block[] {
  return hasText(blocks) ? [{ type: "paragraph", spans: [{ text: plainText(blocks) }] }] : [];
}

const lineText = (spans: Span[]): string => textOf(spellOutLinks(spans, () => true));

function blockText(block: Block): string {
  switch (block.type) {
    case "paragraph":
    case "heading":
      return lineText(block.spans);
    case "code":
      return block.text;
    case "quote":
      return plainText(block.blocks);
    case "list":
      return block.items
        .map((item, index) => {
          const text = item.blocks.map(blockText).join("\n").replaceAll("\n", "\n  ");
          return listMarker(item, index, block.start) + text;
        })
        .join("\n");
    case "table":
      return [block.head, ...block.rows].map((row) => lineText(joinCells(row))).join("\n");
    case "rule":
      return RULE;
  }
}

/** Platforms refuse a message of nothing but spaces and invisible characters. */
const VISIBLE = /[^\s\p{Cc}\p{Default_Ignorable_Code_Point}\u2800]/u;
const shows = ({ text }: { text: string }): boolean => VISIBLE.test(text);

/** Whether there is anything to read. Rules and empty list items do not count. */
export function hasText(blocks: Block[]): boolean {
  return blocks.some((block): boolean => {
    switch (block.type) {
      case "paragraph":
      case "heading":
        return block.spans.some(shows);
      case "code":
        return shows(block);
      case "quote":
        return hasText(block.blocks);
      case "list":
        return block.items.some((item) => hasText(item.blocks));
      case "table":
        return [block.head, ...block.rows].some((row) => row.flat().some(shows));
      default:
        return false;
    }
  });
}
