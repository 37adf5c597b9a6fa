import type { Block, Span } from "../protocol/index.ts";
import { stringWidth } from "./libraries.ts";
import { embolden, joinCells, textOf, tidy } from "./spans.ts";

type Table = Extract<Block, { type: "table" }>;

/**
 * A table for a platform that has none: aligned columns in a code block if they fit in `width`
 * characters, and otherwise a list with an item for each row. Links also need the list.
 */
export function layOutTable(table: Table, width: number): Block {
  return asColumns(table, width) ?? asList(table);
}

const GAP = " | ";

const widthOf = (text: string): number =>
  /^[ -~]*$/.test(text) ? text.length : stringWidth().default(text);

function asColumns({ head, rows }: Table, limit: number): Block | undefined {
  const widths = head.map(() => 1);
  const grid: { text: string; width: number }[][] = [];
  for (const row of [head, ...rows]) {
    if (row.some((cell) => cell.some((span) => span.href))) return undefined;
    const cells = row.map((cell, column) => {
      const text = textOf(cell).replace(/[\t\n]/g, " ");
      const width = widthOf(text);
      widths[column] = Math.max(widths[column] ?? 0, width);
      return { text, width };
    });
    if (widths.reduce((sum, width) => sum + GAP.length + width) > limit) return undefined;
    grid.push(cells);
  }
  const lines = grid.map((cells) =>
    cells
      .map(({ text, width }, column) => text + " ".repeat((widths[column] ?? width) - width))
      .join(GAP)
      .trimEnd(),
  );
  lines.splice(1, 0, widths.map((width) => "-".repeat(width)).join("-+-"));
  return { type: "code", language: "", text: lines.join("\n") };
}

function asList({ head, rows }: Table): Block {
  if (!rows.length) return { type: "paragraph", spans: embolden(joinCells(head)) };
  // Only a row's first line is bold: that sets rows apart, and Telegram allows few styled runs.
  const line = (cell: Span[], column: number): Span[] => {
    const label = head[column] ?? [];
    const spans = label.length ? [...label, { text: ": " }, ...cell] : cell;
    if (column === 0) return embolden(spans);
    return spans.length ? [{ text: "\n" }, ...spans] : [];
  };
  return {
    type: "list",
    items: rows.map((row) => ({ blocks: [{ type: "paragraph", spans: tidy(row.flatMap(line)) }] })),
  };
}
