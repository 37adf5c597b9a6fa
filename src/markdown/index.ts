export { type GrowingText, growingText } from "./growing.ts";
export { parse } from "./parse.ts";
export { listMarker, plain, plainText, RULE } from "./plain.ts";
export { embolden, runsOf, spellOutOtherLinks } from "./spans.ts";
export { split } from "./split.ts";
export { layOutTable } from "./table.ts";
export { type Dialect, writeMarkdown } from "./write.ts";
