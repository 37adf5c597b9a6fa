import type { Command } from "commander";
import { type Event, identityOf, type Message, textOf, type Usage } from "../../protocol/index.ts";
import { toJson } from "../../protocol/readable.ts";
import { lineFor } from "../chat/transcript.ts";
import { oneLine, paint, tame } from "../terminal.ts";
import { hubCommand, JSON_FLAG } from "./command.ts";
import { count, listCommand, when } from "./listing.ts";

export function addConversations(program: Command): void {
  const group = program.command("conversations").description("list and show conversations");

  listCommand(group, {
    what: "list conversations, the latest activity first",
    route: "/v1/conversations",
    rows: (answer) => answer.conversations,
    columns: {
      id: (it) => it.id,
      updated: (it) => when(it.updatedAt),
      platform: (it) => it.platform,
      channel: (it) => it.channelName,
      agent: (it) => it.agent,
      state: (it) => (it.run ? "running" : it.ending),
      title: (it) => it.title,
    },
  })
    .option("-q, --search <words>", "only those with these words, or this channel or person")
    .option("--platform <name>", "only those on this platform");

  hubCommand<{ json?: boolean; limit: number }>(
    group,
    "show <id>",
    "show a conversation's latest messages",
    async (hub, { json, limit }, id) => {
      const conversation = await hub.request("GET", "/v1/conversations/{id}", { params: { id } });
      const { messages, next } = await hub.history(
        { agent: conversation.firstAgent, id },
        { limit },
      );
      if (next) console.error("There are earlier messages. Raise --limit for more.");
      if (json) return console.log(toJson({ ...conversation, messages }));
      const { platform, channelName, agent } = conversation;
      console.log(oneLine(`${id}: ${channelName} on ${platform}, with ${agent}`));
      for (const message of messages) console.log(`\n${remark(message, message)}`);
    },
  )
    .option("-n, --limit <messages>", "the most messages to show, up to 1000", count, 50)
    .option(...JSON_FLAG);

  listCommand(group, {
    name: "ignored",
    what: "list the messages that got no answer, and why",
    route: "/v1/ignored",
    rows: (answer) => answer.ignored,
    columns: {
      at: (it) => when(it.at),
      from: (it) => it.identity,
      name: (it) => it.name,
      channel: (it) => it.platformId,
      reason: (it) => it.reason,
    },
  });
}

export function addRuns(program: Command): void {
  const group = program.command("runs").description("list and show runs");

  listCommand(group, {
    what: "list runs, the latest first",
    route: "/v1/runs",
    rows: (answer) => answer.runs,
    columns: {
      id: (it) => it.id,
      started: (it) => when(it.startedAt),
      agent: (it) => it.agent,
      for: (it) => it.requester.name,
      ending: (it) => it.ending ?? "running",
      ms: (it) => it.finishedAt && it.finishedAt - it.startedAt,
      tokens: (it) => it.usage && it.usage.input + it.usage.output,
    },
  })
    .option("--conversation <id>", "only those of this conversation")
    .option("--ending <ending>", "only those that ended so, such as failed");

  hubCommand<{ json?: boolean }>(
    group,
    "show <id>",
    "show a run's messages, tool calls and usage",
    async (hub, { json }, id) => {
      const run = await hub.run(id);
      if (json) return console.log(toJson(run));
      const { requester, conversation, ending, usage } = run;
      console.log(
        oneLine(`${id} in ${conversation}, for ${requester.name} (${identityOf(requester)})`),
      );
      for (const line of run.events.flatMap(timeline)) console.log(line);
      console.log(`\n${ending ?? "running"}, ${spent(usage)}`);
    },
  ).option(...JSON_FLAG);
}

export function spent({ input, output, cost }: Usage): string {
  return `${input} tokens in and ${output} out${cost > 0 ? `, cost ${cost.toFixed(4)}` : ""}`;
}

/** The text is indented, so that it cannot pass for another's heading. */
function remark(message: Message, { at, run }: { at: number; run?: string }): string {
  const speaker = oneLine(message.author?.name ?? message.agent ?? "hub");
  const detail = paint("dim", [when(at), run].filter(Boolean).join(" "));
  return `${paint("bold", speaker)} ${detail}\n${tame(textOf(message)).replace(/^/gm, "  ")}`;
}

function timeline(event: Event): string[] {
  if (event.type === "agent.message.created") {
    const { message, step, at } = event;
    const said = textOf(message) ? [`\n${remark(message, { at })}`] : [];
    if (!step) return said;
    return [
      ...said,
      paint("dim", oneLine(`· ${step.model} in ${step.ms} ms, ${spent(step.usage)}`)),
    ];
  }
  const line = event.type === "agent.run.finished" ? event.error?.message : lineFor(event);
  if (!line) return [];
  const output =
    event.type === "agent.tool.finished" && "output" in event.result && event.result.output;
  return [paint("dim", oneLine(`· ${line}${output ? `: ${output}` : ""}`, 500))];
}
