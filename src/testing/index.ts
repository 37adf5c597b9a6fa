export { type TestClock, testClock } from "./clock.ts";
export { startDiscord } from "./discord/index.ts";
export type * from "./emulator.ts";
export { startTestHub, type TestHub, type TestHubOptions } from "./hub.ts";
export { type Asked, type Script, type Scripted, type ScriptedModel, startModel } from "./model.ts";
export { startSlack } from "./slack/index.ts";
export { startTelegram } from "./telegram/index.ts";
export { until } from "./until.ts";
export type { Fault, WireCall } from "./wire.ts";
