#!/usr/bin/env node
import { Command } from "commander";
import { HubError } from "../protocol/index.ts";

const program = new Command("partyline").description(
  "One agent behind Slack, Discord and Telegram",
);

program
  .command("start")
  .description("run the hub")
  .action(async () => (await import("./start.ts")).start());

try {
  await program.parseAsync();
} catch (error) {
  console.error(error instanceof HubError ? error.message : error);
  process.exit(1);
}
