import type { Scenario } from "../scenario.ts";
import { consoleQueries } from "./console.ts";
import { crowd } from "./crowd.ts";
import { memory } from "./memory.ts";
import { peer } from "./peer.ts";
import { platform } from "./platforms.ts";
import { postgres } from "./postgres.ts";
import { recall, upkeep } from "./recall.ts";
import { rest } from "./rest.ts";
import { schedules } from "./schedules.ts";
import { slowDisk } from "./slow-disk.ts";
import { store } from "./store.ts";
import { rendering, streaming } from "./streaming.ts";
import { terminal } from "./terminal.ts";
import { approval, handoff, toolRound } from "./tools.ts";

/** By the names that the command line takes, in the table's order. */
export const SCENARIOS = new Map<string, Scenario>([
  ["peer", peer],
  ["telegram", platform("telegram")],
  ["slack", platform("slack")],
  ["discord", platform("discord")],
  ["telegram-webhook", platform("telegram", { webhook: true })],
  ["slack-webhook", platform("slack", { webhook: true })],
  ["rest", rest],
  ["terminal", terminal],
  ["tool", toolRound],
  ["approval", approval],
  ["handoff", handoff],
  ["recall", recall],
  ["upkeep", upkeep],
  ["streaming", streaming],
  ["rendering", rendering],
  ["schedules", schedules],
  ["crowd", crowd],
  ["store", store],
  ["slow-disk", slowDisk],
  ["postgres", postgres],
  ["memory", memory],
  ["console", consoleQueries],
]);
