import type { Span } from "../protocol/index.ts";
import { runsOf, sameEmphasis, textOf } from "./spans.ts";

/** How a platform's Markdown differs within a line. */
export interface InlineDialect {
  /** Matches each `<`, `&` or `|` that needs a backslash. Global. */
  special: RegExp;
  /** Changes text with a `<` or `@` so that it notifies nobody. */
  defuse(text: string): string;
  /** Changes inline code so that it can be written. */
  inlineCode(text: string): string;
}

/** Invisible, and neither a space nor punctuation, so a mark beside it always counts. */
const SPACER = "\u200b";

/** An address that is found without brackets, and in which a backslash would show. */
const ADDRESS = /(https?:\/\/[\w.-]+(?:[\w/?#=&%+:@.,;~!$'-]*[a-z\d/=])?)/i;

/** What could be markup in any dialect. Text may come next to marks, so its ends are at risk. */
const SPECIAL = new RegExp(
  [
    /`/,
    /\\(?![a-zA-Z\d ])/,
    /(?<! )\*|\*(?! )/,
    /(?<![a-zA-Z\d])_|_(?![a-zA-Z\d])/,
    /(?<=\S)~|~(?![^~])|^~(?!\d)/,
    /(?<=\])\(/,
  ]
    .map((pattern) => pattern.source)
    .join("|"),
  "g",
);

/** What would begin a block or a task at the start of a line. */
const LINE_START =
  /^[ \t]*(?:\d{1,9}(?=[.)](?:\s|$))|(?=>|#{1,6}(?:\s|$)|(?:[-+*]|-#)(?:\s|$)|\[[ xX]\]|[-=|:][-=|:\s]*$))/;

/** A link's definition, which shows nothing. Its label may span lines, and end inside code. */
const DEFINITION = /(?<=^|\n\n)(?= {0,3}\[(?:[^[\]\\]|\\.)*\]:)/gs;

/** Writes a paragraph's lines, with no style left open at the end of any. */
export function writeLines(spans: Span[], dialect: InlineDialect): string[] {
  let line: Span[] = [];
  const lines = [line];
  for (const span of spans) {
    if (span.text && !span.text.includes("\n")) {
      line.push(span);
      continue;
    }
    for (const [index, text] of span.text.split("\n").entries()) {
      if (index) {
        line = [];
        lines.push(line);
      }
      if (text) line.push({ ...span, text });
    }
  }
  const all = lines.map((each, index) => {
    const written = writeLine(each, dialect).replace(LINE_START, "$&\\");
    // Indented text would turn into code here.
    if (lines[index - 1]?.length) return written;
    return written.replace(/^(?: {4}| *\t)[ \t]*/, (indent) => "\u00a0".repeat(indent.length));
  });
  if (!all.some((text) => text.includes("]:"))) return all;
  return all.join("\n").replace(DEFINITION, SPACER).split("\n");
}

/** Writes spans on one line, as in a heading or a table's cell. */
export function writeLine(spans: Span[], dialect: InlineDialect): string {
  const [only] = spans;
  if (spans.length === 1 && only && !only.code && !only.href && !marksOf(only)) {
    return escaped(only.text, dialect, false).replaceAll("\n", " ");
  }
  const runs = runsOf(spans, (a, b) => a.href === b.href);
  const written = runs.map((run, index) => {
    const { href } = run[0];
    if (href === undefined) {
      const text = emphasised(run, dialect, false);
      // Before a link, "!" would make an image.
      return index < runs.length - 1 ? text.replace(/!$/, "\\!") : text;
    }
    if (textOf(run) !== href || run.some((span) => span.code)) {
      return `[${emphasised(run, dialect, true)}](${href.replace(/[()]/g, percent)})`;
    }
    const standsAlone =
      ADDRESS.exec(href)?.[0] === href &&
      endsApart(runs[index - 1]?.at(-1)) &&
      beginsApart(runs[index + 1]);
    return standsAlone ? href : `<${href}>`;
  });
  return written.join("").replaceAll("\n", " ");
}

const endsApart = (before: Span | undefined): boolean =>
  !before || (!before.href && !before.code && /[\s(]$/.test(before.text));

const beginsApart = (after: Span[] | undefined): boolean =>
  !after ||
  /^[.,:;!?)]*(?:\s|$)/.test(
    after
      .map((span) =>
        span.code || span.href || (marksOf(span) && /^\S/.test(span.text)) ? "x" : span.text,
      )
      .join(""),
  );

const percent = (character: string): string =>
  `%${character.charCodeAt(0).toString(16).toUpperCase()}`;

const marksOf = (span: Span): string =>
  (span.strike ? "~~" : "") + (span.bold ? "**" : "") + (span.italic ? "*" : "");

interface Run {
  marks: string;
  text: string;
}

/** Styles are written side by side and never nested, which every dialect reads alike. */
function emphasised(spans: Span[], dialect: InlineDialect, inLink: boolean): string {
  const write = ({ text, code }: Span) =>
    code ? inBackticks(dialect.inlineCode(text)) : escaped(text, dialect, inLink);
  const runs = runsOf(spans, sameEmphasis).map((run) => ({
    marks: marksOf(run[0]),
    text: run.map(write).join(""),
  }));
  return runs.map((run, index) => withMarks(run, runs[index - 1], runs[index + 1])).join("");
}

/** Anything but a space or ASCII punctuation, which is all that every dialect agrees on. */
const WORDY = /[^\s!-/:-@[-`{-~]/;

/** Puts the marks around a run, inside any spaces at its ends. */
function withMarks({ marks, text }: Run, previous: Run | undefined, next: Run | undefined): string {
  const core = marks && text.trim();
  if (!core) return text;
  const lead = text.slice(0, text.length - text.trimStart().length);
  const trail = text.slice(lead.length + core.length);
  const touches = (space: string, other: Run | undefined, at: number) =>
    !space && other !== undefined && (other.marks ? /\S/ : WORDY).test(other.text.at(at) ?? "");

  const tight = touches(lead, previous, -1);
  const open = tight ? padded(marks, /^[\p{P}\p{S}]/u.test(core)) : marks;
  const close = touches(trail, next, 0) ? padded(marks, /[\p{P}\p{S}]$/u.test(core)) : marks;
  const gap = tight && previous?.marks ? SPACER : lead;
  return gap + open + core + [...close].reverse().join("") + trail;
}

/** A mark with a letter outside it does not count if there is punctuation inside: `は**「重要」**`. */
function padded(marks: string, punctuationInside: boolean): string {
  return marks.replace("~*", `~${SPACER}*`) + (punctuationInside ? SPACER : "");
}

function escaped(text: string, dialect: InlineDialect, inLink: boolean): string {
  if (!/[`\\*_~[\]<&|@]/.test(text)) return text;
  const prose = (piece: string) => piece.replace(SPECIAL, "\\$&").replace(dialect.special, "\\$&");
  const safe = dialect.defuse(text);
  if (inLink) return prose(safe).replace(/[[\]]/g, "\\$&");
  return safe
    .split(ADDRESS)
    .map((piece, index) => (index % 2 ? piece : prose(piece)))
    .join("");
}

/** The length of the longest run of backticks. */
export function longestFence(text: string): number {
  return (text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 0);
}

function inBackticks(text: string): string {
  const fence = "`".repeat(longestFence(text) + 1);
  const pad =
    /^`|`$/.test(text) || (text.startsWith(" ") && text.endsWith(" ") && text.trim()) ? " " : "";
  return fence + pad + text + pad + fence;
}
