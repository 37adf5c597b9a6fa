import { decodeHTMLStrict } from "entities";
import { Lexer, type MarkedToken, type Token } from "marked";

/** A piece of a message in one of Slack's two markups. */
export interface Markup {
  dialect: "markdown" | "mrkdwn";
  source: string;
}

const CONTROL = /<(?:@(\w+)|!subteam\^(\w+)|!(channel|here|everyone))(?:\|[^<>]*)?>/g;

/** What a person sees of a message, and whom it notifies. Nothing inside code notifies. */
export function read(pieces: Markup[]): { text: string; pinged: string[] } {
  const pinged: string[] = [];

  function prose(source: string) {
    const named = source.replace(CONTROL, (_, user, group, crowd) => {
      pinged.push(user ?? group ?? crowd);
      return `@${pinged.at(-1)}`;
    });
    return decodeHTMLStrict(named);
  }

  const inline = (tokens: Token[]) => tokens.filter(isMarked).map(show).join("");
  const lines = (tokens: Token[]) => tokens.filter(isMarked).map(show).filter(Boolean).join("\n");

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
        return lines(token.tokens);
      case "list":
        return lines(token.items);
      case "table":
        return [token.header, ...token.rows]
          .map((row) => row.map((cell) => inline(cell.tokens)).join(" | "))
          .join("\n");
      case "link":
        // `<@U1|name>` and its kin can pass for autolinks.
        return /^<[@!]/.test(token.raw) ? prose(token.raw) : inline(token.tokens);
      case "space":
      case "hr":
      case "def":
      case "checkbox":
        return "";
      default:
        return "tokens" in token && token.tokens ? inline(token.tokens) : prose(token.raw);
    }
  }

  const shown = pieces.map(({ dialect, source }) =>
    dialect === "mrkdwn"
      ? prose(source)
      : new Lexer().lex(source).filter(isMarked).map(show).filter(Boolean).join("\n\n"),
  );
  return { text: shown.join("\n"), pinged };
}

/** Without extensions, the lexer gives only its own tokens. */
function isMarked(token: Token): token is MarkedToken {
  return "raw" in token;
}
