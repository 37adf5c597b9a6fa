import type { Block, Fit } from "../protocol/index.ts";
import { parse } from "./parse.ts";
import { split } from "./split.ts";

export interface GrowingText {
  push(text: string): void;
  parts(): Block[][];
}

export function growingText(fit: Fit): GrowingText {
  let source = "";
  let last: Block[][] = [];
  return {
    push(text) {
      source += text;
    },
    parts() {
      last = split(parse(source), fit).map((part, i) => {
        const before = last[i];
        return before && JSON.stringify(before) === JSON.stringify(part) ? before : part;
      });
      return last;
    },
  };
}
