export { loadConfig } from "./config/load.ts";
export type { Config, ConfigInput } from "./config/schema.ts";
export * from "./protocol/index.ts";
export { createHub, type HubOptions, type RunningHub } from "./start/hub.ts";
export { defineTool, type Tool, type ToolContext, type ToolDefinition } from "./tools/define.ts";
