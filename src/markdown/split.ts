import type { Block, Fit } from "../protocol/index.ts";
import { plainText } from "./plain.ts";

export function split(blocks: Block[], fit: Fit): Block[][] {
  const parts: Block[][] = [];
  for (const block of blocks.flatMap((whole) => halve(whole, fit))) {
    const last = parts.at(-1);
    if (last && fit.measure([...last, block]) <= fit.limit) last.push(block);
    else parts.push([block]);
  }
  return parts.filter((part) => plainText(part).trim());
}

function halve(block: Block, fit: Fit): Block[] {
  if (fit.measure([block]) <= fit.limit) return [block];
  const text = plainText([block]);
  if (text.length < 2) return [block];
  const at = text.lastIndexOf(" ", text.length / 2) + 1 || text.length >> 1;
  return [text.slice(0, at), text.slice(at)].flatMap((text) =>
    halve(
      block.type === "code" ? { ...block, text } : { type: "paragraph", spans: [{ text }] },
      fit,
    ),
  );
}
