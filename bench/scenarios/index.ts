import type { Scenario } from "../scenario.ts";
import { crowd } from "./crowd.ts";
import { peer } from "./peer.ts";
import { platform } from "./platforms.ts";
import { rest } from "./rest.ts";
import { slowDisk } from "./slow-disk.ts";
import { rendering, streaming } from "./streaming.ts";
import { approval, toolRound } from "./tools.ts";

/** By the names that the command line takes, in the table's order. */
export const SCENARIOS = new Map<string, Scenario>([
  ["peer", peer],
  ["telegram", platform("telegram")],
  ["slack", platform("slack")],
  ["discord", platform("discord")],
  ["telegram-webhook", platform("telegram", { webhook: true })],
  ["slack-webhook", platform("slack", { webhook: true })],
  ["rest", rest],
  ["tool", toolRound],
  ["approval", approval],
  ["streaming", streaming],
  ["rendering", rendering],
  ["crowd", crowd],
  ["slow-disk", slowDisk],
]);
