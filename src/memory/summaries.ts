import { exchangesOf } from "../agent/exchanges.ts";
import { payerOf } from "../hub/budgets.ts";
import type { Run, Services } from "../hub/hub.ts";
import { agentNamed } from "../hub/routes.ts";
import { pause, type Snapshot } from "../protocol/index.ts";
import { dueIn, summarise } from "./summary.ts";
import type { Job } from "./summary-call.ts";

/** After a failure, so that an outage does not double the calls. The prompt still fits meanwhile. */
const REST_MS = 60_000;
const MOST_BATCHES = 8;

/** Runs summaries behind the replies, one at a time in each conversation. */
export function openSummaries(services: Services, background: () => AbortSignal) {
  const { clock, config, log } = services;
  const busy = new Map<string, Promise<void>>();

  async function work(job: Job) {
    const signal = background();
    try {
      for (let batch = 0; batch < MOST_BATCHES; batch++) {
        if (!(await summarise(services, job, signal))) return;
      }
    } catch (error) {
      if (signal.aborted) return;
      log.warn(
        { error, conversation: job.conversation },
        "A summary failed, and will be tried again",
      );
      await pause(clock, REST_MS, signal);
    } finally {
      busy.delete(job.conversation);
    }
  }

  return {
    /** Looks at the window that a run has left. One that a crash interrupts is due after the next. */
    after(run: Run, snapshot: Snapshot): void {
      const conversation = run.conversation.id;
      if (background().aborted || busy.has(conversation)) return;
      if (dueIn(exchangesOf(run.log), snapshot) === 0) return;
      const { model } = agentNamed(config, run.agent);
      busy.set(conversation, work({ conversation, payer: payerOf(run), model, snapshot }));
    },
    settled: () => Promise.all(busy.values()),
  };
}
