import { type Dialect, writeMarkdown } from "../../src/markdown/index.ts";
import type { Block, Fit } from "../../src/protocol/index.ts";

// No parameter turns Slack's mentions off, and code is not known to hide them. A zero-width space
// breaks one wherever it stands.
const MENTION = /<(?=!(?:channel|here|everyone|group|subteam)|@[A-Z])/g;
const CROWD = /\B@(?=(?:channel|here|everyone)\b)/g;

const slack: Dialect = {
  adapt: (block) => block,
  boxes: ["[ ] ", "[x] "],
  nests: true,
  special: /<(?![\s=])|&(?=#?\w+;)/g,
  defuse: (text) => text.replace(CROWD, "@\u200b").replace(/<(?=[!@#])/g, "<\u200b"),
  inlineCode: (text) => text,
};

/** `markdown_text` takes 12,000 characters. The rest is room for mentions. */
export const fit: Fit = { limit: 11_900, measure: (blocks) => render(blocks).length };

/**
 * Ordinary Markdown, for `markdown_text`. With `open`, a code block at the end is left unclosed,
 * so that a stream can append to it.
 */
export function render(blocks: Block[], options: { open?: boolean } = {}): string {
  return writeMarkdown(blocks, slack, options.open).replace(MENTION, "<\u200b");
}
