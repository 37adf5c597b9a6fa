import { clip, identityOf } from "../protocol/index.ts";
import { pendingApprovals } from "../store/approvals.ts";
import { type Conversation, lockConversation } from "../store/conversations.ts";
import { isRefusal, type Tx } from "../store/db.ts";
import { newId } from "../store/ids.ts";
import { runsOf, stopRun } from "../store/runs.ts";
import { withdraw } from "./approvals.ts";
import type { Command, Hub, Invocation } from "./hub.ts";
import { literal } from "./markup.ts";
import { pair } from "./pairing.ts";
import { enqueue } from "./queue.ts";
import { occurrenceOf } from "./schedules/places.ts";
import { stateOf } from "./state.ts";

/** Reads a command that was typed as text. Other text that starts with a slash is a message. */
export function parseCommand({ commands }: Hub, text: string) {
  const [, name = "", args = ""] = /^\s*\/(\w+)(?:\s+(.*))?$/s.exec(text) ?? [];
  return commands.has(name.toLowerCase()) ? { name: name.toLowerCase(), args } : undefined;
}

/** Runs a command at once, past the queue, and gives its reply. */
export async function runCommand(
  tx: Tx,
  hub: Hub,
  { name, args }: { name: string; args: string },
  place: Omit<Invocation, "tx" | "hub" | "args" | "conversation"> & { conversation?: string },
): Promise<string> {
  const command = hub.commands.get(name) ?? help;
  const conversation = place.conversation
    ? await lockConversation(tx, place.conversation)
    : undefined;
  try {
    return await command.run({ ...place, tx, hub, args: args.trim(), conversation });
  } catch (error) {
    if (!isRefusal(error)) throw error;
    return error.message;
  }
}

/** Ends a conversation's run and the work that it has handed on. Gives what there was of each. */
export async function stopConversation(tx: Tx, hub: Hub, { id, run }: Conversation) {
  if (run) await stopRun(tx, run);
  let handedOn = false;
  for (const feature of hub.features) if (await feature.stopping?.(tx, id)) handedOn = true;
  return { running: run !== null, handedOn };
}

/** Withdraws someone's own calls, but for those on which a job or a handoff waits. */
async function takeBack(tx: Tx, hub: Hub, conversation: Conversation, identity: string) {
  if (occurrenceOf(conversation)) return false;
  const own = (await pendingApprovals(tx, conversation.id)).filter(
    ({ action: { request } }) => identityOf(request.requester) === identity && !request.handoff,
  );
  await withdraw(tx, hub, own, "The requester took it back.");
  return own.length > 0;
}

const help: Command = {
  name: "help",
  description: "What I can do",
  async run({ hub, address }) {
    const lines = [...hub.commands.values()].map((it) => `- \`/${it.name}\` ${it.description}`);
    const opening = address.dm ? "Write to me, and I answer." : "Mention me, and I answer.";
    return `${opening} Commands:\n\n${lines.join("\n")}`;
  },
};

const startAfresh: Command = {
  name: "new",
  description: "Start this conversation afresh",
  async run({ tx, hub, conversation }) {
    if (!conversation)
      return "Nothing has been said here yet. Each thread starts afresh by itself.";
    const entry = { key: newId("reset", tx.now), conversation: conversation.id };
    return (await enqueue(tx, hub, entry, { kind: "reset" }))?.message ?? "Starting afresh.";
  },
};

// A run that is stopped says so itself.
const stop: Command = {
  name: "stop",
  description: "Stop the answer in progress",
  async run({ tx, hub, conversation, channel, author }) {
    if (conversation) {
      const { running, handedOn } = await stopConversation(tx, hub, conversation);
      if (running) return "";
      const own = await takeBack(tx, hub, conversation, identityOf(author));
      const done = [handedOn && "Stopped.", own && "Your request is withdrawn. It will not run."];
      return done.filter(Boolean).join(" ") || "Nothing is running.";
    }
    // Slack's slash commands come from outside any thread.
    const runs = await runsOf(tx, channel, identityOf(author));
    for (const run of runs) {
      const own = await lockConversation(tx, run.conversation);
      if (own) await stopConversation(tx, hub, own);
    }
    return runs.length > 0 ? "" : "Nothing is running.";
  },
};

const status: Command = {
  name: "status",
  description: "Who is answering, and how far the work is",
  async run({ tx, hub, conversation, role }) {
    if (!conversation) return `Your role is ${role}. Nothing has been said here yet.`;
    const { agent, run, waiting, task, approvals } = await stateOf(tx, hub.config, conversation);
    const brief = (value: unknown) => literal(clip(JSON.stringify(value) ?? "", 80));
    const steps = task.steps.slice(-10).map((step) => {
      const outcome = step.output ?? step.error?.message ?? step.progress;
      const took = step.ms === undefined ? "" : ` in ${step.ms} ms`;
      return `- ${literal(step.tool)} ${brief(step.input)}: ${step.status}${took} ${brief(outcome)}`;
    });
    return [
      `Agent **${literal(agent)}** is ${run ? "working" : "idle"}. Your role is ${role}.`,
      waiting > 0 && `Messages waiting: ${waiting}.`,
      approvals.length > 0 && `Approvals waiting: ${approvals.length}.`,
      task.flow && `Flow ${literal(task.flow.name)} is at **${literal(task.flow.state)}**.`,
      steps.join("\n"),
    ]
      .filter(Boolean)
      .join("\n\n");
  },
};

export const coreCommands = [help, startAfresh, stop, status, pair];
