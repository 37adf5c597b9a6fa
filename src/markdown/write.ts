import type { Block, Span } from "../protocol/index.ts";
import { layOutTable } from "./table.ts";

export interface Dialect {
  defuse(text: string): string;
}

export function writeMarkdown(blocks: Block[], dialect: Dialect, open = false): string {
  const inline = (spans: Span[]) =>
    spans
      .map((span) => {
        let text = span.code ? `\`${span.text}\`` : span.text.replace(/[\\*`]/g, "\\$&");
        if (span.href && span.href !== span.text) text = `[${text}](${span.href})`;
        const mark = (span.bold ? "**" : "") + (span.italic ? "*" : "");
        return dialect.defuse(mark + text + mark);
      })
      .join("");
  return blocks
    .map((block, i): string => {
      switch (block.type) {
        case "code":
          return `\`\`\`${block.language}\n${block.text}${open && i === blocks.length - 1 ? "" : "\n```"}`;
        case "quote":
          return writeMarkdown(block.blocks, dialect).replace(/^/gm, "> ");
        case "list":
          return block.items
            .map(
              (item, n) =>
                `${block.start === undefined ? "-" : `${block.start + n}.`} ${writeMarkdown(item.blocks, dialect).replaceAll("\n", "\n   ")}`,
            )
            .join("\n");
        case "table":
          return writeMarkdown([layOutTable(block)], dialect);
        case "rule":
          return "---";
        case "heading":
          return `${"#".repeat(block.level)} ${inline(block.spans)}`;
        default:
          return inline(block.spans);
      }
    })
    .join("\n\n");
}
