import { Command, CommanderError } from "commander";
import manifest from "../../package.json" with { type: "json" };
import { HubError } from "../protocol/index.ts";
import type { ChatFlags } from "./chat/index.ts";
import { EXIT } from "./exit.ts";
import { addChannels, addConsole, addPairings, addTokens } from "./manage/access.ts";
import { hubCommand, JSON_FLAG } from "./manage/command.ts";
import { addConversations, addRuns } from "./manage/conversations.ts";
import { addApprovals, addAudit, addUsage } from "./manage/oversight.ts";
import { addPeople } from "./manage/people.ts";
import { addReplay } from "./manage/replay.ts";
import { addSchedules } from "./manage/schedules.ts";

/** Runs any command but a plain `start`, and leaves its exit code in `process.exitCode`. */
export async function runCommand(): Promise<void> {
  // A reader that has had enough, such as `head`, is no failure.
  process.stdout.on("error", (error: NodeJS.ErrnoException) => {
    if (error.code !== "EPIPE") console.error(`The output could not be written: ${error.message}`);
    process.exit(error.code === "EPIPE" ? EXIT.ok : EXIT.failed);
  });
  const program = new Command("partyline")
    .description("One agent behind Slack, Discord and Telegram")
    .version(manifest.version)
    .showHelpAfterError("Add --help to see how it is used.")
    .exitOverride();

  program.commandsGroup("Run and set up:");
  // For the help only: main.ts starts the hub without loading this file.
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
  addSetUp(program);
  addStore(program);

  program.commandsGroup("Look into a running hub:");
  for (const add of [addConsole, addConversations, addRuns, addReplay, addAudit, addUsage])
    add(program);
  program.commandsGroup("Manage a running hub:");
  for (const add of [addApprovals, addPeople, addPairings, addChannels, addTokens, addSchedules])
    add(program);

  try {
    await program.parseAsync();
  } catch (error) {
    if (!(error instanceof CommanderError)) throw error;
    process.exitCode = error.exitCode === 0 ? EXIT.ok : EXIT.usage;
  }
}

function addSetUp(program: Command) {
  program
    .command("init")
    .description("ask for a model and tokens, check them, and write .env and partyline.yaml")
    .action(async () => {
      const { stdin: input, stdout: output, env } = process;
      if (!input.isTTY || !output.isTTY) {
        const fix =
          "Without one, copy .env.example to .env, fill it in and run `partyline doctor`.";
        throw new HubError("invalid_request", `This asks questions, and needs a terminal. ${fix}`);
      }
      const { init } = await import("./setup/init.ts");
      await init({ cwd: process.cwd(), env, terminal: { input, output } });
    });

  program
    .command("doctor")
    .description("check the config, store, models, tools and platforms, and name each fix")
    .option(...JSON_FLAG)
    .action(async (flags) => {
      process.exitCode = await (await import("./setup/doctor.ts")).doctor(flags);
    });

  program
    .command("slack-manifest")
    .description("print the manifest to create a Slack app from")
    .option("--name <name>", "the bot's name", "Partyline")
    .option("--webhook <url>", "a public URL ending in /slack, in place of Socket Mode")
    .action(async ({ name, webhook: url }) => {
      if (url !== undefined && !/^https?:\/\/\S+$/.test(url))
        throw new HubError("invalid_request", "--webhook must be a whole URL: https://HOST/slack.");
      const { slackManifest } = await import("./setup/rehearsal.ts");
      process.stdout.write(await slackManifest({ name, url }));
    });
}

function addStore(program: Command) {
  program
    .command("backup [file]")
    .description("copy the SQLite store, also while the hub runs, to a new file or into a folder")
    .action(async (place) => (await import("./store.ts")).backup(place));

  program
    .command("copy-to-postgres")
    .description("copy a stopped hub's SQLite store into the empty database at DATABASE_URL")
    .action(async () => (await import("./store.ts")).copy());
}
