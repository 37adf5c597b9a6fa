import type { Block, Span } from "../protocol/index.ts";
import { parse } from "./parse.ts";
import { tidy } from "./spans.ts";

/** Markup that is still open after this many characters is taken to be text. */
const MAX_HELD = 500;

/** A line that has only its markers so far, or is a fence, a rule or a table's second line. */
const BARE_LINE =
  /^(?:[\s>#*+=_|:-]|\d{1,9}[.)])*(?:\d{1,9}|\[[ xX]?\]?\s*|[`~]{1,2}|```[^`]*|`+\s*|~~~.*)?$/;
/** An ending whose meaning depends on the next character. */
const UNDECIDED = /(?:[*_~`\\]+|<[^\s<>]{0,40}|&#?\w{0,32}|\B@\w{0,8}|(?<!\S)!|[\ud800-\udbff])$/;
/** What would have been markup, had its end arrived. Code is blanked out before this is tried. */
const OPENER =
  /`|\*+(?![\s*])|~~(?!\s)|(?<![\p{L}\p{N}_])_+(?![\s_])|!?\[(?:[^\]]*\]?$|.*\]\([^)]*$)|<https?:\S*$|^\|/mu;

/** Parses the beginning of a text, leaving out markup at its end that is only half written. */
export function parseFinished(source: string): Block[] {
  const line = source.slice(source.lastIndexOf("\n") + 1);
  const undecided = UNDECIDED.exec(line.slice(-50))?.[0].length ?? 0;
  const bare =
    line.length <= MAX_HELD &&
    [line, line.slice(0, line.length - undecided)].some((text) => BARE_LINE.test(text));
  const shown = source.slice(0, source.length - (bare ? line.length : undecided));
  const blocks = parse(shown);
  if (!/\n[ \t\r>]*\n\s*$/.test(shown.slice(-50))) holdBack(blocks, !bare);
  return blocks;
}

/** Shortens the last block in place. Says whether that left the blocks empty. */
function holdBack(blocks: Block[], midLine: boolean): boolean {
  const last = blocks.at(-1);
  switch (last?.type) {
    case "paragraph":
    case "heading":
      last.spans = beforeOpener(last.spans);
      if (!last.spans.length) blocks.pop();
      break;
    case "quote":
      if (holdBack(last.blocks, midLine)) blocks.pop();
      break;
    case "list":
      if (holdBack(last.items.at(-1)?.blocks ?? [], midLine)) last.items.pop();
      if (!last.items.length) blocks.pop();
      break;
    case "table":
      if (midLine) last.rows.pop();
      break;
  }
  return !blocks.length;
}

/** The parser has used up every mark that has its partner, so any that is left is waiting. */
function beforeOpener(spans: Span[]): Span[] {
  const text = spans
    .map((span) => (span.code || span.href ? "x".repeat(span.text.length) : span.text))
    .join("");
  const start = Math.max(0, text.length - MAX_HELD);
  const search = new RegExp(OPENER, "gmu");
  search.lastIndex = start;
  let left = search.exec(text)?.index;
  if (left === undefined) return spans;
  const kept: Span[] = [];
  for (const span of spans) {
    if (left <= 0) break;
    kept.push({ ...span, text: span.text.slice(0, left) });
    left -= span.text.length;
  }
  return tidy(kept);
}
