import { type Event, type Result, type Step, type ToolCall, textOf } from "../protocol/index.ts";

/** A tool call and how far it has come. */
export interface CallState {
  call: ToolCall;
  run: string | undefined;
  started?: { at: number; effect: "read" | "write" };
  progress?: string;
  result?: Result;
  ms?: number;
}

/** The calls in a stretch of the log, or only one run's, in the order in which they were made. */
export function callsOf(log: readonly Event[], run?: string): CallState[] {
  const calls: CallState[] = [];
  const byId = new Map<string, CallState>();
  for (const event of log) {
    if (run && event.run !== run) continue;
    if (event.type === "agent.message.created") {
      for (const call of event.message.calls ?? []) {
        const state = { call, run: event.run };
        calls.push(state);
        byId.set(call.id, state);
      }
    }
    const state = "call" in event ? byId.get(event.call) : undefined;
    if (!state) continue;
    if (event.type === "agent.tool.started") state.started = { at: event.at, effect: event.effect };
    if (event.type === "agent.tool.progress") state.progress = event.text;
    if (event.type === "agent.tool.finished") {
      state.result = event.result;
      state.ms = event.ms;
    }
  }
  return calls;
}

export function openCalls(log: readonly Event[], run: string): CallState[] {
  return callsOf(log, run).filter((state) => !state.result);
}

/** A run's model calls. */
export function stepsOf(log: readonly Event[], run: string): Step[] {
  return log.flatMap((event) =>
    event.run === run && event.type === "agent.message.created" && event.step ? [event.step] : [],
  );
}

/** What one side has said in a run, without the empty messages. */
export function saidIn(log: readonly Event[], run: string, role: "user" | "assistant"): string[] {
  return log.flatMap((event) => {
    if (event.run !== run || event.type !== "agent.message.created") return [];
    const text = event.message.role === role ? textOf(event.message) : "";
    return text.trim() ? [text] : [];
  });
}
