export { type GrowingText, growingText } from "./growing.ts";
export { parse } from "./parse.ts";
export { plain, plainText } from "./plain.ts";
export { split } from "./split.ts";
export { layOutTable } from "./table.ts";
export { type Dialect, writeMarkdown } from "./write.ts";
