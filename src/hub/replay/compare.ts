import { isDeepStrictEqual } from "node:util";
import type { ChangeObject } from "diff";
import { z } from "zod";
import { inputOf } from "../../agent/guards.ts";
import { callsOf, stepsOf } from "../../agent/progress.ts";
import {
  addUsage,
  type Event,
  endingSchema,
  errorSchema,
  NO_USAGE,
  resultSchema,
  textOf,
  usageSchema,
} from "../../protocol/index.ts";

/** Finding a difference takes the square of its size, so beyond this it is "all of it". */
const MOST_EDITS = 1000;

const versionSchema = z.object({
  agent: z.string().describe("The agent that it began with"),
  model: z.string().optional().describe("The model of its last step"),
  ending: endingSchema,
  error: errorSchema.optional(),
  instructions: z.string().describe("The system prompt of its first step"),
  calls: z.array(
    z.object({ tool: z.string(), input: z.unknown(), result: resultSchema.optional() }),
  ),
  reply: z.string().describe("All that the model said"),
  usage: usageSchema,
});
export type Version = z.infer<typeof versionSchema>;

const changesSchema = z.array(
  z.object({ kind: z.enum(["same", "added", "removed"]), text: z.string() }),
);
type Changes = z.infer<typeof changesSchema>;
type Found = ChangeObject<string>[] | undefined;
type Differ = (before: string, after: string, options: { maxEditLength: number }) => Found;

export const comparisonSchema = z.object({
  original: versionSchema,
  replay: versionSchema,
  same: z.boolean().describe("Both made the same calls, said the same and ended alike"),
  diff: z.object({
    reply: changesSchema.describe("Word by word"),
    calls: changesSchema.describe("A line for each call"),
    instructions: changesSchema.describe("Line by line"),
  }),
});
export type Comparison = z.infer<typeof comparisonSchema>;

/** What a run did, as its log tells it. */
export function deedsOf(log: Event[], run: string) {
  const steps = stepsOf(log, run);
  const said = log.flatMap((it) =>
    it.run === run && it.type === "agent.message.created" && it.step ? textOf(it.message) : [],
  );
  return {
    model: steps.at(-1)?.model,
    calls: callsOf(log, run).map(({ call, result }) => ({
      tool: call.name,
      input: inputOf(call),
      result,
    })),
    reply: said.filter((text) => text.trim()).join("\n\n"),
    usage: steps.map((step) => step.usage).reduce(addUsage, NO_USAGE),
  };
}

export async function compare(original: Version, replay: Version): Promise<Comparison> {
  const { diffLines, diffWordsWithSpace } = await import("diff");

  function between(differ: Differ, of: (it: Version) => string) {
    const [before, after] = [of(original), of(replay)];
    return changesOf(differ(before, after, { maxEditLength: MOST_EDITS }), before, after);
  }

  const gist = ({ ending, reply, calls }: Version) => [
    ending,
    reply,
    calls.map(({ tool, input }) => [tool, input]),
  ];
  return {
    original,
    replay,
    same: isDeepStrictEqual(gist(original), gist(replay)),
    diff: {
      reply: between(diffWordsWithSpace, (it) => it.reply),
      calls: between(diffLines, (it) => it.calls.map(lineOf).join("")),
      instructions: between(diffLines, (it) => it.instructions && `${it.instructions}\n`),
    },
  };
}

function lineOf({ tool, input }: Version["calls"][number]): string {
  return `${tool} ${JSON.stringify(input) ?? "(not JSON)"}\n`;
}

function changesOf(found: Found, before: string, after: string) {
  const changes: Changes = found?.map(({ added, removed, value }) => ({
    kind: added ? "added" : removed ? "removed" : "same",
    text: value,
  })) ?? [
    { kind: "removed", text: before },
    { kind: "added", text: after },
  ];
  return changes.filter(({ text }) => text);
}
