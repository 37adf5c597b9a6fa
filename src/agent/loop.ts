import { HubError, type Message, type ModelReply, type Step } from "../protocol/index.ts";
import { runCalls } from "./calls.ts";
import type { Outcome, RunContext, Setting } from "./context.ts";
import { isGoingInCircles } from "./guards.ts";
import { callsOf, openCalls, stepsOf } from "./progress.ts";
import { buildPrompt } from "./prompt.ts";

/** How often a prompt is halved when the provider says that it is too long. */
const SHRINKS = 5;

/**
 * The model sees the conversation and the tools, and decides. All progress is in the log, so a run
 * that was cut off at any point is resumed by calling this again.
 */
export async function runAgent(context: RunContext): Promise<Outcome> {
  for (;;) {
    await runCalls(context, openCalls(context.log, context.id));
    context.signal.throwIfAborted();

    const calls = callsOf(context.log, context.id);
    if (calls.some(({ result }) => result?.status === "pending")) return { ending: "waiting" };
    if (isGoingInCircles(calls)) {
      return { ending: "repeating", notice: "I stopped, because I kept making the same call." };
    }

    await context.join();
    const closing = stepsOf(context.log, context.id).length + 1 >= context.limits.steps;
    const { reply, message, step } = await ask(context, closing);

    if (closing && (calls.length > 0 || reply.calls.length > 0)) {
      // Calls made now would have results that nobody reads, so they are not made.
      const answer = { message: { ...message, calls: undefined }, step };
      const notice = `I reached my limit of ${context.limits.steps} steps, so this may be incomplete.`;
      return { ending: "step_limit", answer, notice };
    }
    if (reply.calls.length === 0) {
      const notice = reply.cutOff ? "The model cut this answer short." : undefined;
      return { ending: "answered", answer: { message, step }, notice };
    }
    await context.record(message, step);
  }
}

/** One model call. */
async function ask(context: RunContext, closing: boolean) {
  const setting: Setting = { ...(await context.setting()), closing: closing || undefined };
  const started = context.clock.now();
  for (let shrinks = 0; ; shrinks++) {
    const { messages, from, tokens } = await buildPrompt(context.log, setting, context.image);
    try {
      const reply = await context.complete({
        model: setting.model,
        messages,
        tools: setting.tools,
      });
      const step: Step = {
        model: reply.model,
        usage: reply.usage,
        ms: context.clock.now() - started,
        snapshot: context.snapshot(setting, from),
        vendor: reply.vendor,
      };
      return { reply, message: messageOf(context, reply, setting.agent), step };
    } catch (error) {
      const tooLong = error instanceof HubError && error.code === "context_overflow";
      if (!tooLong || shrinks === SHRINKS) throw error;
      setting.tokens = Math.floor(Math.min(tokens, setting.tokens) / 2);
    }
  }
}

function messageOf(context: RunContext, reply: ModelReply, agent: string): Message {
  const position = context.log.at(-1)?.seq;
  const message: Message = {
    id: `${context.id}_${position}`,
    role: "assistant",
    content: reply.text,
    agent,
  };
  if (reply.calls.length === 0) return message;
  // Some servers number their calls afresh in every answer.
  const used = new Set(callsOf(context.log).map(({ call }) => call.id));
  const calls = reply.calls.map((call) =>
    used.has(call.id) ? { ...call, id: `${call.id}_${position}` } : call,
  );
  return { ...message, calls };
}
