import { type Dialect, writeMarkdown } from "../../src/markdown/index.ts";
import type { Block, Fit } from "../../src/protocol/index.ts";

const slack: Dialect = { defuse: (text) => text.replace(/<(?=[!@#])/g, "<\u200b") };
export const fit: Fit = { limit: 11_900, measure: (blocks) => render(blocks).length };
export function render(blocks: Block[], options: { open?: boolean } = {}): string {
  return writeMarkdown(blocks, slack, options.open);
}
