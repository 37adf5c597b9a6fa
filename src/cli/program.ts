import { Command, CommanderError } from "commander";
import type { ChatFlags } from "./chat/index.ts";
import { EXIT } from "./exit.ts";
import { addChannels, addPairings, addTokens } from "./manage/access.ts";
import { hubCommand } from "./manage/command.ts";
import { addConversations, addRuns } from "./manage/conversations.ts";
import { addApprovals, addAudit } from "./manage/oversight.ts";
import { addPeople } from "./manage/people.ts";
import { addReplay } from "./manage/replay.ts";

/** Runs any command but a plain `start`, and leaves its exit code in `process.exitCode`. */
export async function runCommand(): Promise<void> {
  // A reader that has had enough, such as `head`, is no failure.
  process.stdout.on("error", (error: NodeJS.ErrnoException) => {
    if (error.code !== "EPIPE") console.error(`The output could not be written: ${error.message}`);
    process.exit(error.code === "EPIPE" ? EXIT.ok : EXIT.failed);
  });
  const program = new Command("partyline")
    .description("One agent behind Slack, Discord and Telegram")
    .showHelpAfterError("Add --help to see how it is used.")
    .exitOverride();

  program.commandsGroup("Run and set up:");
  program.command("start").description("run the hub");
  hubCommand<ChatFlags>(
    program,
    "chat",
    "talk to an agent, or answer piped lines",
    async (hub, flags) => (await import("./chat/index.ts")).chat(hub, flags),
  )
    .option("--agent <name>", "the agent to talk to (default: the first)")
    .option("--conversation <id>", "go on with this conversation")
    .option("--whole", "send all of the piped input as one message");
  addStore(program);

  program.commandsGroup("Look into a running hub:");
  for (const add of [addConversations, addRuns, addReplay, addAudit]) add(program);
  program.commandsGroup("Manage a running hub:");
  for (const add of [addApprovals, addPeople, addPairings, addChannels, addTokens]) add(program);

  try {
    await program.parseAsync();
  } catch (error) {
    if (!(error instanceof CommanderError)) throw error;
    process.exitCode = error.exitCode === 0 ? EXIT.ok : EXIT.usage;
  }
}

function addStore(program: Command) {
  program
    .command("backup [file]")
    .description("copy the SQLite store, also while the hub runs, to a new file or into a folder")
    .action(async (place) => (await import("./backup.ts")).backup(place));
}
