import { type CallState, callsOf, stepsOf } from "../agent/progress.ts";
import type { Feature, Run, Services } from "../hub/hub.ts";

/** Logs and counts each run and each letter, once its end is safe on disk. */
export function observe({ log, observer: { metrics } }: Services): Feature {
  function reportRun(run: Run) {
    const end = run.log.findLast((event) => event.type === "agent.run.finished");
    if (!end) return;
    const calls = callsOf(run.log, run.id);
    for (const call of calls) reportCall(run, call);

    const { agent, request } = run;
    const labels = { platform: request.address.platform, agent, ending: end.reason };
    const ms = end.at - (run.log.find((event) => event.run === run.id) ?? end).at;
    metrics.count("runs", labels);
    metrics.time("run", { agent }, ms);
    const fields = {
      conversation: run.conversation.id,
      run: run.id,
      parent: request.parent,
      ...labels,
      code: end.error?.code,
      ms,
      steps: stepsOf(run.log, run.id).length,
      calls: calls.length,
      tokens: end.usage.input + end.usage.output,
    };
    log.info(fields, "A run ended");
  }

  function reportCall(run: Run, { call, started, result, ms = 0 }: CallState) {
    const code = result?.status === "failed" ? result.error.code : undefined;
    // A name that was never checked against the tools is the model's own text.
    const unchecked = !started && (code === "unknown_tool" || code === "cancelled");
    const tool = unchecked ? "unknown" : call.name;
    metrics.count("toolCalls", { tool, status: result?.status ?? "failed" });
    if (started) metrics.time("tool", { tool }, ms);
    if (!code) return;
    const conversation = run.conversation.id;
    log.warn({ conversation, run: run.id, tool, code, ms }, "A tool call failed");
  }

  return {
    finishing: async (tx, run) => tx.afterCommit(() => reportRun(run)),
    async settled(tx, { to: { platform } }, settlement) {
      const outcome = "error" in settlement ? "failed" : "delivered";
      tx.afterCommit(() => metrics.count("letters", { platform, outcome }));
    },
  };
}
