import type { Block, ListItem, Span } from "../protocol/index.ts";
import { type InlineDialect, longestFence, writeLine, writeLines } from "./inline.ts";
import { flatMap } from "./spans.ts";

/** How a platform's Markdown differs from GitHub's. */
export interface Dialect extends InlineDialect {
  /** Replaces a block that the platform lacks, or cannot take as it is. */
  adapt(block: Block): Block;
  /** What goes before the text of a task that is open, and of one that is done. */
  boxes: [string, string];
  /** Whether quotes can be inside quotes, and code blocks inside list items. */
  nests: boolean;
}

interface Line {
  text: string;
  /** `fence` is the line that closes a code block. */
  kind: "prose" | "code" | "fence";
}

const prose = (text: string): Line => ({ text, kind: "prose" });

/**
 * Writes blocks as Markdown, escaping only what would otherwise be read as markup. With `open`,
 * a code block at the very end is left unclosed, so that more of it can be appended.
 */
export function writeMarkdown(document: Block[], dialect: Dialect, open = false): string {
  function blocks(all: Block[], quoted: boolean, inItem = false): Line[] {
    const lines: Line[] = [];
    for (const [index, each] of all.entries()) {
      const adapted = dialect.adapt(each);
      const tight = inItem && all[index - 1]?.type === "paragraph" && interrupts(adapted);
      if (index && !tight) lines.push(prose(""));
      for (const line of block(adapted, quoted)) lines.push(line);
    }
    return lines;
  }

  function block(each: Block, quoted: boolean): Line[] {
    switch (each.type) {
      case "paragraph":
        return writeLines(each.spans, dialect).map(prose);
      case "heading": {
        const title = writeLine(each.spans, dialect).replace(/(?<!\S)#+$/, "\\$&");
        return [prose(`${"#".repeat(each.level)} ${title}`)];
      }
      case "code": {
        const fence = "`".repeat(Math.max(3, longestFence(each.text) + 1));
        const body = [fence + each.language, ...each.text.split("\n")];
        const lines = body.map((text): Line => ({ text, kind: "code" }));
        lines.push({ text: fence, kind: "fence" });
        return lines;
      }
      case "quote": {
        const lines = blocks(each.blocks, true);
        if (!quoted || dialect.nests) for (const line of lines) line.text = `> ${line.text}`;
        return lines;
      }
      case "list":
        return flatMap(each.items, (entry, index) => {
          if (!entry.continued) {
            return item(entry, each.start === undefined ? "- " : `${each.start + index}. `, quoted);
          }
          const lines = blocks(entry.blocks, quoted, true);
          return index < each.items.length - 1 ? [...lines, prose("")] : lines;
        });
      case "table":
        return [
          row(each.head),
          prose(`|${" --- |".repeat(each.head.length)}`),
          ...each.rows.map(row),
        ];
      case "rule":
        return [prose("---")];
    }
  }

  function item(entry: ListItem, marker: string, quoted: boolean): Line[] {
    const box = entry.checked === undefined ? "" : dialect.boxes[entry.checked ? 1 : 0];
    const lines = blocks(entry.blocks, quoted, true);
    // Where code cannot be inside an item, it stands at the margin.
    const flush = (line: Line | undefined) => line && line.kind !== "prose" && !dialect.nests;
    // These would be read otherwise if they followed the marker on its line.
    const ownLine =
      flush(lines[0]) ||
      (entry.blocks[0]?.type !== "paragraph" && box) ||
      entry.blocks[0]?.type === "rule";
    if (ownLine || !lines.length) lines.unshift(prose(""));
    const indent = " ".repeat(marker.length);
    for (const line of lines) {
      if (line === lines[0]) line.text = marker + box + line.text;
      else if (line.text && !flush(line)) line.text = indent + line.text;
    }
    return lines;
  }

  function row(cells: Span[][]): Line {
    const written = cells.map((cell) => writeLine(cell, dialect).replaceAll("|", "\\|"));
    return prose(`| ${written.join(" | ")} |`);
  }

  const lines = blocks(document, false);
  if (open && lines.at(-1)?.kind === "fence") lines.pop();
  return lines.map((line) => line.text).join("\n");
}

/** Whether a block may follow a paragraph with no blank line between. */
function interrupts(block: Block): boolean {
  if (block.type !== "list") return block.type === "code";
  return (block.start ?? 1) === 1 && block.items[0]?.blocks[0]?.type === "paragraph";
}
