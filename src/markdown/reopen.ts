import { HTML_SOURCE } from "./lex.ts";

const LEAD = /^((?: {0,3}> ?){0,12})([ \t]*)(?:(?:[-+*]|(\d{1,9})[.)])[ \t]+)?/;
const FENCE = /^(?:`{3,}(?=[^`]*$)|~{3,})/;
const TABLE_RULE = /^(?=.*\|)(?=.*-)[\s|:-]+$/;
const DEFINITION = /^\[[^\]]+\]: *(?:https?|mailto):/;
/** So many link definitions are carried along, since the rest of the text may use them. */
const KEPT_DEFINITIONS = 50;
/** A line is kept whole unless more than this much of it can go. */
const SHORT_LINE = 200;

interface Item {
  indent: number;
  number: number | undefined;
  lead: string;
}

/**
 * Drops the Markdown before `place`, except for the lines that open the lists, code block or table
 * around it. This is a guess made line by line: the caller checks that the rest still reads alike.
 */
export function reopenAt(source: string, place: number): string {
  const lines = source.slice(0, place).split("\n");
  const partial = lines.pop() ?? "";
  const definitions: string[] = [];
  const items: Item[] = [];
  let fence: { marks: string; line: string } | undefined;
  /** The first lines of the table or HTML that is open. */
  let head: string[] = [];
  let previous = "";

  /** Follows the nesting of lists. Gives the line's markers, with the number that it shows. */
  function enter(line: string): { lead: string; text: string; item: boolean } {
    const [written = "", quotes = "", spaces = "", digits] = LEAD.exec(line) ?? [];
    const text = line.slice(written.length);
    const item = !fence && written.length > quotes.length + spaces.length;
    if (fence || (!item && !text.trim())) return { lead: written, text, item };
    const [sibling] = items.splice(items.findLastIndex(({ indent }) => indent < spaces.length) + 1);
    if (!item) return { lead: written, text, item };
    const number = digits === undefined ? undefined : (sibling?.number ?? Number(digits) - 1) + 1;
    const lead = written.replace(/\d+/, String(number));
    items.push({ indent: spaces.length, number, lead });
    return { lead, text, item };
  }

  for (const line of lines) {
    const { lead, text, item } = enter(line);
    const marks = FENCE.exec(text)?.[0];
    if (fence) {
      if (marks?.startsWith(fence.marks) && text.trimEnd() === marks) fence = undefined;
    } else if (marks) {
      fence = { marks, line: lead.replace(/[^>\s]/g, " ") + text };
      head = [];
    } else if (item || !text.trim()) head = [];
    else if (!head.length && TABLE_RULE.test(text)) head = [previous, line];
    else if (!head.length && HTML_SOURCE.test(text)) head = [line];
    else if (DEFINITION.test(line) && definitions.length < KEPT_DEFINITIONS) definitions.push(line);
    previous = line;
  }

  const lineStart = place - partial.length;
  const lineEnd = source.indexOf("\n", place);
  const { lead, text, item } = enter(source.slice(lineStart, lineEnd < 0 ? undefined : lineEnd));
  const rest = lineEnd < 0 ? "" : source.slice(lineEnd);
  const behind = partial.length - lead.length;
  const line = behind > SHORT_LINE && !head.length ? shorten(text, behind) : text;
  const around = (item ? items.slice(0, -1) : items).map((open) => `${open.lead}x`);
  const gap = /^[\s>]*$/.test(previous) || item ? [previous.replace(/[^>\s].*/s, "")] : [];
  return [
    ...definitions,
    "",
    ...around,
    ...(fence ? [fence.line] : [...gap, ...(item ? [] : head)]),
    lead + line + rest,
  ].join("\n");
}

/** Drops the words before `place`, keeping a heading a heading. */
function shorten(text: string, place: number): string {
  const space = text.lastIndexOf(" ", place);
  return `${/^#{1,6} /.exec(text)?.[0] ?? ""}x${text.slice(space > place - SHORT_LINE ? space : place)}`;
}
