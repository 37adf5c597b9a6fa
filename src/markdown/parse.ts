import type { MarkedToken, Token, Tokens } from "marked";
import type { Block, ListItem, Span } from "../protocol/index.ts";
import { lex } from "./lex.ts";
import { entities } from "./libraries.ts";
import { flatMap, textOf, tidy } from "./spans.ts";

const COULD_BE_MARKUP = /[\\`*_~[<|\r\t\0]|&[#\w]+;|:\/\/|^[ #>+=:-]|^\d+[.)]| $/m;
const ENTITY = /&(?:#\d{1,7}|#x[\da-f]{1,6}|\w{1,32});/gi;
const SAFE_LINK = /^(?:https?:\/\/[^\s/]|mailto:\S)/i;
/** One definition can be used any number of times, so an address has to be bounded. */
const MAX_LINK = 4096;

type Style = Omit<Span, "text">;

/**
 * Reads a model's Markdown. HTML stays visible text, an image becomes a link, a line break stays
 * one, and only web and mail addresses stay links. Any text is accepted.
 */
export function parse(markdown: string): Block[] {
  // Half of a surrogate pair cannot be sent as UTF-8.
  const text = markdown.toWellFormed().replaceAll("\0", "\ufffd");
  if (!COULD_BE_MARKUP.test(text)) return literal(text);
  try {
    return toBlocks(lex(text));
  } catch {
    // marked throws when it loses its way. The words matter more than their style.
    return literal(text);
  }
}

const literal = (text: string): Block[] =>
  text.split(/\n{2,}/).flatMap((lines) => paragraph(tidy([{ text: lines }])));

const paragraph = (spans: Span[]): Block[] => (spans.length ? [{ type: "paragraph", spans }] : []);

/** marked's type also allows for the tokens of extensions, and ours add none. */
const builtIn = (token: Token): token is MarkedToken => token.type !== undefined;

const toBlocks = (tokens: Token[]): Block[] => flatMap(tokens.filter(builtIn), toBlock);

function toBlock(token: MarkedToken): Block[] {
  switch (token.type) {
    case "paragraph":
    case "text":
      return paragraph(toSpans(token.tokens ?? [token]));
    case "heading": {
      const spans = toSpans(token.tokens);
      return spans.length ? [{ type: "heading", level: token.depth, spans }] : [];
    }
    case "code":
      return toCode(token);
    case "blockquote": {
      const blocks = toBlocks(token.tokens);
      return blocks.length ? [{ type: "quote", blocks }] : [];
    }
    case "list": {
      const items = token.items.map(toItem);
      return [{ type: "list", ...(token.start !== "" && { start: token.start }), items }];
    }
    case "table":
      return [toTable(token)];
    case "hr":
      return [{ type: "rule" }];
    // "[Docs]: https://a.test" defines a link that nothing may use, and is meant to be read.
    case "def":
    case "html":
      return literal(token.raw);
    default:
      return [];
  }
}

function toCode({ text, lang = "" }: Tokens.Code): Block[] {
  const filled = text.trimEnd().length;
  if (!filled) return [];
  const end = text.indexOf("\n", filled);
  const language = /^[\w+#.-]{1,32}(?![\w+#.-])/.exec(lang)?.[0] ?? "";
  return [{ type: "code", language, text: end < 0 ? text : text.slice(0, end) }];
}

function toItem(item: Tokens.ListItem): ListItem {
  return { blocks: toBlocks(item.tokens), ...(item.task && { checked: item.checked === true }) };
}

function toTable(table: Tokens.Table): Block {
  const lines = table.raw.split("\n").slice(2);
  const toCell = ({ tokens }: Tokens.TableCell) =>
    toSpans(tokens.map((token) => (/^<br ?\/?>$/i.test(token.raw) ? LINE_BREAK : token)));
  const rows = table.rows.map((row, index) => {
    const cells = row.map(toCell);
    // Markdown drops the cells beyond the head's, which a stray `|` is enough to make.
    const written = (lines[index] ?? "").trim().replace(/^\||(?<!\\)\|$/g, "");
    const surplus = written.split(/(?<!\\)\|/).slice(cells.length);
    if (surplus.length) {
      cells.push(tidy([...(cells.pop() ?? []), { text: `|${surplus.join("|")}` }]));
    }
    return cells;
  });
  return { type: "table", head: table.header.map(toCell), rows };
}

const LINE_BREAK: Tokens.Br = { type: "br", raw: "\n" };

const toSpans = (tokens: Token[]): Span[] => tidy(styled(tokens, {}));

const styled = (tokens: Token[], style: Style): Span[] =>
  flatMap(tokens.filter(builtIn), (token) => toSpan(token, style));

function toSpan(token: MarkedToken, style: Style): Span[] {
  switch (token.type) {
    case "strong":
      return styled(token.tokens, { ...style, bold: true });
    case "em":
      return styled(token.tokens, { ...style, italic: true });
    case "del":
      return styled(token.tokens, { ...style, strike: true });
    case "link":
    case "image":
      return toLink(token, style);
    case "codespan":
      return [{ ...style, text: token.text, code: true }];
    case "escape":
      return [{ ...style, text: token.text }];
    case "br":
      return [{ ...style, text: "\n" }];
    case "checkbox":
      return [];
    default:
      return [{ text: decode(token.raw), ...style }];
  }
}

function toLink(token: Tokens.Link | Tokens.Image, style: Style): Span[] {
  const safe = !style.href && token.href.length <= MAX_LINK && SAFE_LINK.test(token.href);
  const inner = safe
    ? { ...style, href: token.href.replace(/[\s<>\\|`]/g, encodeURIComponent) }
    : style;
  if (token.type === "link" && token.autolink) {
    // Platforms find "www." and mail addresses by themselves. `<std::vector>` keeps its brackets.
    if (!safe) return [{ ...style, text: token.raw }];
    return [{ ...(token.text === token.href ? inner : style), text: token.text }];
  }
  const spans = styled(token.tokens, inner);
  return textOf(spans).trim() ? spans : [{ ...inner, text: token.href.slice(0, MAX_LINK) }];
}

/** Drops the spaces around line breaks, and reads entities such as `&amp;`. */
function decode(raw: string): string {
  if (!/[\n&]/.test(raw)) return raw;
  return raw
    .replace(/(?<![ \t])[ \t]*\n[ \t]*/g, "\n")
    .replace(ENTITY, (entity) => entities().decodeHTMLStrict(entity).replace("\r", "\n"));
}
