import { decodeHTMLStrict } from "entities/decode";
import { Marked, type MarkedToken, type Token } from "marked";
import cjkFriendly from "marked-cjk-friendly";
import type { Block, Span } from "../protocol/index.ts";

const marked = new Marked(cjkFriendly(), {
  tokenizer: { html: () => undefined, tag: () => undefined },
});

export function parse(markdown: string): Block[] {
  return toBlocks(marked.lexer(markdown));
}

const known = (token: Token): token is MarkedToken => token.type !== "";

function toBlocks(tokens: Token[]): Block[] {
  return tokens.filter(known).flatMap((token): Block[] => {
    switch (token.type) {
      case "paragraph":
      case "text":
        return [{ type: "paragraph", spans: toSpans(token.tokens ?? [], {}) }];
      case "heading":
        return [{ type: "heading", level: token.depth, spans: toSpans(token.tokens, {}) }];
      case "code":
        return [{ type: "code", language: token.lang ?? "", text: token.text }];
      case "blockquote":
        return [{ type: "quote", blocks: toBlocks(token.tokens) }];
      case "list":
        return [
          {
            type: "list",
            ...(token.start !== "" && { start: token.start }),
            items: token.items.map((item) => ({ blocks: toBlocks(item.tokens) })),
          },
        ];
      case "table":
        return [
          {
            type: "table",
            head: token.header.map((c) => toSpans(c.tokens, {})),
            rows: token.rows.map((r) => r.map((c) => toSpans(c.tokens, {}))),
          },
        ];
      case "hr":
        return [{ type: "rule" }];
      default:
        return [];
    }
  });
}

function toSpans(tokens: Token[], style: Omit<Span, "text">): Span[] {
  return tokens.filter(known).flatMap((token): Span[] => {
    switch (token.type) {
      case "strong":
        return toSpans(token.tokens, { ...style, bold: true });
      case "em":
        return toSpans(token.tokens, { ...style, italic: true });
      case "del":
        return toSpans(token.tokens, { ...style, strike: true });
      case "link":
      case "image":
        return toSpans(
          token.tokens,
          /^https?:/.test(token.href) ? { ...style, href: token.href } : style,
        );
      case "codespan":
        return [{ ...style, text: token.text, code: true }];
      case "br":
        return [{ ...style, text: "\n" }];
      case "escape":
        return [{ ...style, text: token.text }];
      default:
        return [{ ...style, text: decodeHTMLStrict(token.raw) }];
    }
  });
}
