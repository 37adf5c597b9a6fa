// A model's Markdown is parsed to blocks (parse.ts), cut into messages (split.ts), and then written
// by each adapter, as Markdown (write.ts) or otherwise. growing.ts does the first two for a stream.
export { type GrowingText, growingText } from "./growing.ts";
export { parse } from "./parse.ts";
export { listMarker, plain, plainText, RULE } from "./plain.ts";
export { embolden, runsOf, spellOutOtherLinks } from "./spans.ts";
export { split } from "./split.ts";
export { layOutTable } from "./table.ts";
export { type Dialect, writeMarkdown } from "./write.ts";
