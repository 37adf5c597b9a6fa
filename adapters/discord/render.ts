import { type Dialect, writeMarkdown } from "../../src/markdown/index.ts";
import type { Block, Fit } from "../../src/protocol/index.ts";

const discord: Dialect = {
  defuse: (text) => text.replace(/@(?=everyone|here|[!&]?\d)/g, "@\u200b"),
};
export const fit: Fit = { limit: 1900, measure: (blocks) => render(blocks).length };
export function render(blocks: Block[]): string {
  return writeMarkdown(blocks, discord);
}
