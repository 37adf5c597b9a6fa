import type { MarkedOptions, Token, Tokenizer } from "marked";
import { cjkFriendly, marked } from "./libraries.ts";

/** Markup nested deeper than this stays text. Each level reads its content once more. */
const MAX_DEPTH = 12;
/** How many times over a text may be searched in vain for closing emphasis marks. */
const MAX_SEARCHES = 20;
const FREE_SEARCH = 200_000;
/** marked lists all link definitions for each paragraph, so any beyond these stay text. */
const MAX_DEFINITIONS = 250;

/** Most items and cells have none of these, and marked would try a dozen rules to find that out. */
const INLINE_MARK = /[\\`*_~[<@\n]|:\/\/|(?:mailto|xmpp):|www\./i;
/** Short rows are padded to the head's width, so that width has to be bounded. */
const TOO_MANY_COLUMNS = /^(?:[^|\n]*\|){65}/;
/** Begins a page's source, to be shown as written. After other tags, Markdown is still read. */
export const HTML_SOURCE = /^ {0,3}<(?:html|head|body|div|table|form)[\s>]/i;

let lexer: ((markdown: string) => Token[]) | undefined;

/** Runs marked's lexer, within bounds that keep its time linear and its stack shallow. */
export function lex(markdown: string): Token[] {
  lexer ??= createLexer();
  return lexer(markdown);
}

function createLexer(): (markdown: string) => Token[] {
  const { Lexer, Marked } = marked();
  const options: MarkedOptions = new Marked(cjkFriendly().default(), {
    // `false` hands over to marked's own rule, and `undefined` says that there is no match.
    tokenizer: {
      html: (source) => (HTML_SOURCE.test(source) ? false : undefined),
      table: (source) => (TOO_MANY_COLUMNS.test(source) ? undefined : false),
      // A single tilde means "about" or a range far more often than a deletion.
      del: (source) => (source.startsWith("~~") ? false : undefined),
    },
  }).defaults;
  let depth = 0;
  let allowance = 0;
  let definitions = 0;

  // marked searches to the end of the paragraph for each opening mark that is never closed.
  function ration<Found>(tokenizer: Tokenizer, search: Search<Found>): Search<Found> {
    return (source, masked, before = "") => {
      if (allowance < 0) return undefined;
      const found = search.call(tokenizer, source, masked, before);
      if (!found && couldOpen(source, before)) allowance -= source.length;
      return found;
    };
  }
  const { tokenizer } = options;
  if (tokenizer) {
    tokenizer.emStrong = ration(tokenizer, tokenizer.emStrong);
    tokenizer.del = ration(tokenizer, tokenizer.del);
    const define = tokenizer.def.bind(tokenizer);
    tokenizer.def = (source) => {
      const found = definitions < MAX_DEFINITIONS ? define(source) : undefined;
      if (found) definitions++;
      return found;
    };
  }

  function deeper(read: () => Token[]): Token[] {
    depth++;
    const tokens = read();
    depth--;
    return tokens;
  }

  return (markdown) => {
    depth = 0;
    definitions = 0;
    allowance = FREE_SEARCH + MAX_SEARCHES * markdown.length;
    const reader = new Lexer(options);
    const blocks = reader.blockTokens.bind(reader);
    const inline = reader.inlineTokens.bind(reader);
    return Object.assign(reader, {
      blockTokens(raw: string, tokens: Token[] = [], clipped = false): Token[] {
        if (depth < MAX_DEPTH) return deeper(() => blocks(raw, tokens, clipped));
        tokens.push({ type: "paragraph", raw, text: raw, tokens: reader.inline(raw) });
        return tokens;
      },
      inlineTokens(raw: string, tokens: Token[] = []): Token[] {
        if (depth < MAX_DEPTH && INLINE_MARK.test(raw)) return deeper(() => inline(raw, tokens));
        tokens.push({ type: "text", raw, text: raw });
        return tokens;
      },
    }).lex(markdown);
  };
}

type Search<Found> = (source: string, masked: string, before?: string) => Found | undefined;

function couldOpen(source: string, before: string): boolean {
  return /^(?:\*|~~)\S/.test(source) || (/^_\S/.test(source) && !/[a-z\d]/i.test(before));
}
