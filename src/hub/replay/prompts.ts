import { isDeepStrictEqual } from "node:util";
import { buildPrompt } from "../../agent/prompt.ts";
import { blank } from "../../memory/blank.ts";
import type { Event, PromptMessage, ToolSpec } from "../../protocol/index.ts";
import type { Recording } from "./recording.ts";

/** What the model was sent at each step of a run, built again from the step's snapshot. */
export async function promptsOf(recording: Recording) {
  const prompts = [];
  for (const { seq, model, snapshot } of recording.steps) {
    const log = recording.log.filter((it) => it.seq >= snapshot.from && it.seq <= snapshot.to);
    let exact = log[0]?.seq === snapshot.from && !wasChanged(recording, log);
    const bytesOf = async (blob: string) => {
      const bytes = await recording.bytes(blob);
      if (!bytes) exact = false;
      return bytes;
    };
    const textOf = async (blob?: string) => (blob ? (await bytesOf(blob))?.toString() : undefined);

    const tools: ToolSpec[] = JSON.parse((await textOf(snapshot.tools)) ?? "[]");
    const setting = {
      ...snapshot,
      tools,
      instructions: (await textOf(snapshot.instructions)) ?? "",
      background: await textOf(snapshot.background),
      aside: await textOf(snapshot.aside),
    };
    const { messages } = await buildPrompt(log, setting, bytesOf);
    prompts.push({ seq, agent: snapshot.agent, model, exact, messages: messages.map(show), tools });
  }
  return prompts;
}

/** An edit, a deletion and an erasure each replace the old words, which are kept nowhere. */
function wasChanged({ landmarks, run }: Recording, log: Event[]): boolean {
  const ids = new Set(
    log.flatMap((it) => (it.type === "agent.message.created" ? it.message.id : [])),
  );
  // A recall's result is blanked when someone whom it may quote is erased, in any conversation.
  const blanked = (it: Event) =>
    it.type === "agent.tool.finished" && isDeepStrictEqual(it, blank(it));
  if (log.some(blanked)) return true;
  return landmarks.some(
    (it) =>
      it.seq > run.firstSeq &&
      (it.type === "agent.message.updated"
        ? ids.has(it.message)
        : it.type === "agent.memory.updated" && it.change === "erased"),
  );
}

/** A provider's own data, such as reasoning, is never shown. */
function show(message: PromptMessage): PromptMessage {
  if (message.role === "assistant") return { ...message, vendor: undefined };
  return message.role === "user" ? { role: "user", content: message.content } : message;
}
