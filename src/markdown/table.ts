import type { Block } from "../protocol/index.ts";
import { plainText } from "./plain.ts";

export function layOutTable(table: Extract<Block, { type: "table" }>): Block {
  return { type: "code", language: "", text: plainText([table]) };
}
