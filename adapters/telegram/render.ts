import type { MessageEntity } from "grammy/types";
import { plainText } from "../../src/markdown/index.ts";
import type { Block, Fit } from "../../src/protocol/index.ts";

export const fit: Fit = { limit: 4000, measure: (blocks) => render(blocks).text.length };
export function render(blocks: Block[]): { text: string; entities: MessageEntity[] } {
  return { text: plainText(blocks).replace(/\B@(?=\w)/g, "@\u2060"), entities: [] };
}
