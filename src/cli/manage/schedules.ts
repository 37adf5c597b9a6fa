import { type Command, Option } from "commander";
import type { BodyOf } from "../../api/client.ts";
import { toJson } from "../../protocol/readable.ts";
import { oneLine } from "../terminal.ts";
import { hubCommand, JSON_FLAG } from "./command.ts";
import { listCommand } from "./listing.ts";

type Job = Omit<BodyOf<"POST", "/v1/schedules">, "when" | "prompt">;

export function addSchedules(program: Command): void {
  const group = program.command("schedules").description("list, add, pause and delete jobs");

  listCommand(group, {
    what: "list the scheduled jobs",
    route: "/v1/schedules",
    rows: (answer) => answer.schedules,
    columns: {
      id: (it) => it.id,
      when: (it) => `${it.when} ${it.timezone}`,
      next: (it) => (it.paused ? "paused" : it.next[0]),
      last: (it) => it.status,
      owner: (it) => it.owner,
      prompt: (it) => it.prompt,
    },
  });

  hubCommand<Job & { json?: boolean }>(
    group,
    "add <when> <prompt>",
    'schedule a job, at "0 9 * * 1-5" or once at "2027-03-14 09:00"',
    async (hub, { json, ...job }, when, prompt) => {
      const made = await hub.request("POST", "/v1/schedules", { body: { ...job, when, prompt } });
      console.log(json ? toJson(made) : made.id);
      if (!json) console.error(oneLine(`Next, in ${made.timezone}: ${made.next.join(", ")}`));
    },
  )
    .option("--channel <channel>", "post the results there, such as slack:C0123")
    .option("--topic <id>", "in this thread or topic of the channel")
    .option("--owner <identity>", "whose rights and budget it runs with")
    .option("--agent <name>", "the agent that runs it")
    .option("--timezone <name>", "the time zone of its times (default: the config's)")
    .addOption(
      new Option("--missed <policy>", "for a time at which no hub ran").choices(["run", "skip"]),
    )
    .option(...JSON_FLAG);

  const setPaused = (usage: string, what: string, paused: boolean) =>
    hubCommand(group, usage, what, async (hub, _, id) => {
      const { next } = await hub.request("PATCH", "/v1/schedules/{id}", {
        params: { id },
        body: { paused },
      });
      console.log(paused ? "Paused." : oneLine(`Resumed. Next: ${next[0] ?? "never"}`));
    });
  setPaused("pause <id>", "pause a job", true);
  setPaused("resume <id>", "resume a job", false);

  hubCommand(
    group,
    "delete <id>",
    "delete a job, and stop it if it is running",
    async (hub, _, id) => {
      await hub.request("DELETE", "/v1/schedules/{id}", { params: { id } });
      console.log("Deleted.");
    },
  );
}
