import type { Block, Fit, ListItem, Span } from "../protocol/index.ts";
import { flatMap, joinCells, spellOutLinks, tidy } from "./spans.ts";

/** On a tape, these follow a top-level block, and an inner block, list item or table row. */
export const BLOCK_END = "\u001d";
export const INNER_END = "\u001e";

/** A document laid out in one line, so that a place in it is a number. */
export interface Tape {
  /** All of its text in order, with a mark at the end of each structure. */
  text: string;
  /** What lies between two places, with the lists, quotes, fences and tables around it reopened. */
  slice(from: number, to: number): Block[];
}

/** The piece of a tape that one span, block, item or row takes up. */
interface Stretch<T> {
  from: number;
  to: number;
  slice(from: number, to: number): T[];
}

type Table = Extract<Block, { type: "table" }>;

/** Lays out blocks. A link or table row that is too large for any message becomes text. */
export function toTape(document: Block[], fit: Fit): Tape {
  let text = "";
  /** How many links and rows have become text. A block that holds one is never reused as it is. */
  let rewrites = 0;

  function record<T>(content: string, slice: Stretch<T>["slice"]): Stretch<T> {
    text += content;
    return { from: text.length - content.length, to: text.length, slice };
  }

  function words(content: string): Stretch<string> {
    const start = text.length;
    return record(content, (from, to) => [content.slice(Math.max(0, from - start), to - start)]);
  }

  function spans(all: Span[]): Stretch<Span> {
    const fitting = spellOutLinks(all, (href) => href.length > fit.limit * 0.75);
    if (fitting !== all) rewrites++;
    const run = sequence(fitting, (span) =>
      wrap(words(span.text), ([cut = ""]) => [{ ...span, text: cut }]),
    );
    return wrap(run, tidy);
  }

  function sequence<Source, T>(
    sources: Source[],
    lay: (source: Source, index: number) => Stretch<T>,
  ): Stretch<T> {
    const start = text.length;
    const members = sources.map(lay);
    return {
      from: start,
      to: text.length,
      slice(from, to) {
        const first = countLeading(members, (member) => member.to <= from);
        const end = countLeading(members, (member) => member.from < to);
        return flatMap(members.slice(first, end), (member) => member.slice(from, to));
      },
    };
  }

  function blocks(all: Block[], end: string): Stretch<Block> {
    return sequence(all, (each, index) => {
      const before = rewrites;
      const stretch = block(each);
      const intact = rewrites === before;
      // A heading belongs with what follows it, and an item's or quote's end has its own mark.
      if (end === BLOCK_END || index < all.length - 1) text += each.type === "heading" ? " " : end;
      return {
        from: stretch.from,
        to: stretch.to,
        slice: (from, to) =>
          intact && from <= stretch.from && to >= stretch.to ? [each] : stretch.slice(from, to),
      };
    });
  }

  function item(whole: ListItem, index: number): Stretch<{ item: ListItem; index: number }> {
    const content = blocks(whole.blocks, INNER_END);
    text += INNER_END;
    return {
      from: content.from,
      to: text.length,
      slice(from, to) {
        const inside = content.slice(from, to);
        if (!inside.length && whole.blocks.length) return [];
        const item: ListItem =
          from > content.from ? { blocks: inside, continued: true } : { ...whole, blocks: inside };
        return [{ item, index }];
      },
    };
  }

  function table(whole: Table): Stretch<Block> {
    const size = (rows: Span[][][]) => fit.measure([{ ...whole, rows }]);
    const asText = (row: Span[][]) => {
      rewrites++;
      const stretch = block({ type: "paragraph", spans: joinCells(row) });
      text += INNER_END;
      return stretch;
    };
    if (size([]) > fit.limit / 2) return sequence([whole.head, ...whole.rows], asText);
    if (!whole.rows.length) return record(INNER_END, () => [whole]);

    const headWeight = weight(whole.head);
    const rows = sequence(whole.rows, (row, index) => {
      // Markup and padding hardly make a row this much larger, so most need no measuring.
      const small = (headWeight + weight(row)) * 10 < fit.limit;
      if (!small && size([row]) > fit.limit * 0.75) {
        return sequence(index ? [row] : [whole.head, row], asText);
      }
      // A row is never cut: it goes where its end goes.
      const filler = "-".repeat(Math.min(weight(row), fit.limit >> 1));
      const end = text.length + filler.length;
      return record<Block>(filler + INNER_END, (_, to) =>
        to > end ? [{ ...whole, rows: [row] }] : [],
      );
    });
    return wrap(rows, joinRows);
  }

  function block(whole: Block): Stretch<Block> {
    switch (whole.type) {
      case "paragraph":
      case "heading":
        return wrap(spans(whole.spans), (cut) => [{ ...whole, spans: cut }]);
      case "code":
        // The line break at a cut is stood in for by the break between two messages.
        return wrap(words(whole.text), ([cut = ""]) =>
          cut.trim() ? [{ ...whole, text: cut.replace(/\n$/, "") }] : [],
        );
      case "quote":
        return wrap(blocks(whole.blocks, INNER_END), (cut) => [{ ...whole, blocks: cut }]);
      case "list":
        return wrap(sequence(whole.items, item), (cut) => {
          const list = { ...whole, items: cut.map((entry) => entry.item) };
          if (list.start !== undefined) list.start += cut[0]?.index ?? 0;
          return [list];
        });
      case "table":
        return table(whole);
      case "rule":
        return record("-", () => [whole]);
    }
  }

  const { slice } = blocks(document, BLOCK_END);
  return { text, slice };
}

/** Builds something around each slice of `inner` that is not empty. */
function wrap<Inner, Outer>(
  inner: Stretch<Inner>,
  build: (cut: Inner[]) => Outer[],
): Stretch<Outer> {
  return {
    from: inner.from,
    to: inner.to,
    slice(from, to) {
      const cut = inner.slice(from, to);
      return cut.length ? build(cut) : [];
    },
  };
}

/** A row's text and addresses, with an allowance for the marks around each cell and span. */
function weight(row: Span[][]): number {
  let sum = 0;
  for (const cell of row) {
    sum += 1;
    for (const { text, href = "" } of cell) sum += text.length + href.length + 1;
  }
  return sum;
}

function joinRows(pieces: Block[]): Block[] {
  const joined: Block[] = [];
  for (const piece of pieces) {
    const last = joined.at(-1);
    if (last?.type === "table" && piece.type === "table") last.rows.push(...piece.rows);
    else joined.push(piece);
  }
  return joined;
}

/** How many members pass the test, given that those which do come first. */
function countLeading<T>(members: T[], passes: (member: T) => boolean): number {
  let low = 0;
  let high = members.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    const member = members[middle];
    if (member !== undefined && passes(member)) low = middle + 1;
    else high = middle;
  }
  return low;
}
