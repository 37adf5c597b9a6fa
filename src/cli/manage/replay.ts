import type { Command } from "commander";
import type { AnswerOf } from "../../api/client.ts";
import { toJson } from "../../protocol/readable.ts";
import { EXIT } from "../exit.ts";
import { meanwhile, oneLine, paint, tame } from "../terminal.ts";
import { hubCommand, JSON_FLAG } from "./command.ts";
import { spent } from "./conversations.ts";

/** The hub ends a replay at its own limit for a run, which is usually sooner. */
const REPLAY_MS = 3_600_000;

type Comparison = AnswerOf<"POST", "/v1/runs/{id}/replay">;
type Change = Comparison["diff"]["reply"][number];

interface ReplayFlags {
  model?: string;
  agent?: string;
  check?: boolean;
  json?: boolean;
}

export function addReplay(program: Command): void {
  hubCommand<ReplayFlags>(
    program,
    "replay <run>",
    "run a past run again with its recorded tool results, and show the difference",
    async (hub, { model, agent, check, json }, run) => {
      const options = { body: { model, agent }, timeoutMs: REPLAY_MS };
      const comparison = await meanwhile(
        "Replaying",
        hub.request("POST", "/v1/runs/{id}/replay", { params: { id: run }, ...options }),
      );
      console.log(json ? toJson(comparison) : report(comparison));
      return comparison.replay.error || (check && !comparison.same) ? EXIT.failed : EXIT.ok;
    },
  )
    .option("--model <name>", "ask this model instead")
    .option("--agent <name>", "use this agent's instructions and tools instead")
    .option("--check", "exit with 1 if the replay differs")
    .option(...JSON_FLAG);

  hubCommand<{ json?: boolean }>(
    program,
    "fork <run>",
    "open a new conversation that goes on from the end of a run",
    async (hub, { json }, run) => {
      const fork = await hub.request("POST", "/v1/runs/{id}/fork", { params: { id: run } });
      console.log(json ? toJson(fork) : fork.id);
      if (!json) console.error(`To go on: partyline chat --conversation ${fork.id}`);
    },
  ).option(...JSON_FLAG);
}

function report({ original, replay, same, diff }: Comparison): string {
  const about = (
    label: string,
    { agent, model = "no model", ending, usage, error }: typeof replay,
  ) =>
    oneLine(
      `${label}: ${agent} on ${model}, ${ending}, ${spent(usage)}. ${error?.message ?? ""}`,
      1000,
    );
  const changed = diff.instructions.filter(({ kind }) => kind !== "same");
  const sections = [
    ["Instructions", changed.map(asLines).join("\n")],
    ["Tool calls", diff.calls.map(asLines).join("\n")],
    ["Reply", diff.reply.map(asWords).join("")],
  ] as const;
  return [
    `${about("Then", original)}\n${about("Now", replay)}`,
    ...sections.flatMap(([title, text]) => (text ? `${paint("bold", title)}\n${text}` : [])),
    `The replay ${same ? "is the same" : "differs"}. Nothing was sent, and no tool ran.`,
  ].join("\n\n");
}

function coloured({ kind }: Change, text: string): string {
  return kind === "same" ? text : paint(kind === "added" ? "green" : "red", text);
}

function asLines(change: Change): string {
  const sign = { same: "  ", added: "+ ", removed: "- " }[change.kind];
  return coloured(change, tame(change.text).replace(/\n$/, "").replace(/^/gm, sign));
}

/** As `git diff --word-diff` marks them, so that it reads without colours too. */
function asWords(change: Change): string {
  const text = tame(change.text);
  return coloured(
    change,
    { same: text, added: `{+${text}+}`, removed: `[-${text}-]` }[change.kind],
  );
}
