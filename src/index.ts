export { loadConfig } from "./config/load.ts";
export type { Config, ConfigInput } from "./config/schema.ts";
export type { Health } from "./hub/connections.ts";
export { createHub, type HubOptions, type RunningHub } from "./start/hub.ts";
export * from "./toolkit.ts";
