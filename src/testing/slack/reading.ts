import { decodeHTMLStrict } from "entities";
import { Lexer, type MarkedToken, type Token } from "marked";

/** A piece of a message in one of Slack's two markups. */
export interface Markup {
  dialect: "markdown" | "mrkdwn";
  source: string;
}

const CONTROL = /<(?:@(\w+)|!subteam\^(\w+)|!(channel|here|everyone))(?:\|[^<>]*)?>/g;

/** What a person sees of a message. */
export function read(pieces: Markup[]): string {
  const shown = pieces.map(({ dialect, source }) =>
    dialect === "mrkdwn" ? prose(source) : joined(new Lexer().lex(source), "\n\n"),
  );
  return shown.join("\n").replaceAll("\u200b", "");
}

/** Whom a text notifies. Slack does not promise that code hides a mention, so here it does not. */
export function pingsIn(source: string): string[] {
  return Array.from(
    source.matchAll(CONTROL),
    ([, user, group, crowd]) => user ?? group ?? crowd ?? "",
  );
}

function prose(source: string) {
  return decodeHTMLStrict(source.replace(CONTROL, "@$1$2$3"));
}

function joined(tokens: Token[], separator = "") {
  return tokens.filter(isMarked).map(show).filter(Boolean).join(separator);
}

function show(token: MarkedToken): string {
  switch (token.type) {
    case "code":
    case "codespan":
    case "escape":
      return token.text;
    case "br":
      return "\n";
    case "blockquote":
    case "list_item":
      return joined(token.tokens, "\n");
    case "list":
      return joined(token.items, "\n");
    case "table":
      return [token.header, ...token.rows]
        .map((row) => row.map((cell) => joined(cell.tokens)).join(" | "))
        .join("\n");
    case "link":
      // `<@U1|name>` and its kin can pass for autolinks.
      return /^<[@!]/.test(token.raw) ? prose(token.raw) : joined(token.tokens);
    case "space":
    case "hr":
    case "def":
    case "checkbox":
      return "";
    default:
      return "tokens" in token && token.tokens ? joined(token.tokens) : prose(token.raw);
  }
}

/** Without extensions, the lexer gives only its own tokens. */
function isMarked(token: Token): token is MarkedToken {
  return "raw" in token;
}
