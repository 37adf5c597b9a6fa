import type { Block, Span } from "../protocol/index.ts";

export const textOf = (spans: Span[]): string => spans.map((span) => span.text).join("");

export function plainText(blocks: Block[]): string {
  return blocks
    .map((block) => {
      switch (block.type) {
        case "code":
          return block.text;
        case "quote":
          return plainText(block.blocks);
        case "list":
          return block.items.map((item) => `• ${plainText(item.blocks)}`).join("\n");
        case "table":
          return [block.head, ...block.rows].map((row) => row.map(textOf).join(" | ")).join("\n");
        case "rule":
          return "———";
        default:
          return textOf(block.spans);
      }
    })
    .join("\n\n");
}

export function plain(blocks: Block[]): Block[] {
  const text = plainText(blocks);
  return text.trim() ? [{ type: "paragraph", spans: [{ text }] }] : [];
}
