export type * from "./adapter.ts";
export type * from "./document.ts";
export * from "./errors.ts";
export * from "./events.ts";
export type * from "./inbound.ts";
export * from "./message.ts";
export * from "./model.ts";
export * from "./surroundings.ts";
