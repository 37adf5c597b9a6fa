// The public names that work without starting a hub. A tool module gets these as "partyline".
export { z } from "zod";
export * from "./api/client.ts";
export {
  type Dialect,
  embolden,
  layOutTable,
  listMarker,
  parse as parseMarkdown,
  plainText,
  RULE,
  runsOf,
  spellOutOtherLinks,
  writeMarkdown,
} from "./markdown/index.ts";
export * from "./protocol/index.ts";
export { defineTool, type Tool, type ToolContext, type ToolDefinition } from "./tools/define.ts";
