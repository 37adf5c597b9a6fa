export { z } from "zod";
export * from "./api/client.ts";
export { loadConfig } from "./config/load.ts";
export type { Config, ConfigInput } from "./config/schema.ts";
export type { Health } from "./hub/connections.ts";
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
export { createHub, type HubOptions, type RunningHub } from "./start/hub.ts";
export { defineTool, type Tool, type ToolContext, type ToolDefinition } from "./tools/define.ts";
