import type { Scenario } from "../scenario.ts";
import { peer } from "./peer.ts";
import { platform } from "./platforms.ts";

/** By the names that the command line takes, in the table's order. */
export const SCENARIOS = new Map<string, Scenario>([
  ["peer", peer],
  ["telegram", platform("telegram")],
  ["slack", platform("slack")],
  ["discord", platform("discord")],
  ["telegram-webhook", platform("telegram", { webhook: true })],
  ["slack-webhook", platform("slack", { webhook: true })],
]);
