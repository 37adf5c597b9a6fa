import { failure, unknownOutcome } from "../agent/calls.ts";
import type { Outcome } from "../agent/context.ts";
import { callsOf, saidIn, stepsOf } from "../agent/progress.ts";
import { addUsage, type EventBody, NO_USAGE, textOf } from "../protocol/index.ts";
import type { Tx } from "../store/db.ts";
import { markIgnored, waitingIn } from "../store/inbox.ts";
import { endRun, hold } from "../store/runs.ts";
import { charge, payerOf } from "./budgets.ts";
import { commit } from "./commit.ts";
import type { Hub, Run } from "./hub.ts";
import { literal } from "./markup.ts";
import { auditWrite } from "./results.ts";
import { joinable } from "./take.ts";
import { envelopeOf, type Voice } from "./voice.ts";

/** Ends a run in one commit: its last words, its snapshot, the reply that is owed, and the lock. */
export async function finish(tx: Tx, hub: Hub, run: Run, outcome: Outcome, voice: Voice) {
  const { id, agent, request } = run;
  const conversation = run.conversation.id;
  const { ending, answer, error } = outcome;
  const unfinished = voice.unfinished();
  const events = await closeCalls(tx, run);

  const said = saidIn(run.log, id, "assistant");
  const last = answer ? textOf(answer.message) : unfinished?.text;
  if (last?.trim()) said.push(last);
  const notice = noticeFor(run, outcome, said.length > 0);
  if (answer) events.push({ type: "agent.message.created", ...answer });
  const ownWords = [!answer && last, notice].filter(Boolean).join("\n\n");
  if (ownWords) {
    const message = { id: `${id}_end`, role: "assistant", content: ownWords, agent } as const;
    events.push({ type: "agent.message.created", message });
  }

  const steps = stepsOf(run.log, id);
  const lastUsage = answer?.step.usage ?? unfinished?.usage;
  const usage = steps.map((step) => step.usage).reduce(addUsage, lastUsage ?? NO_USAGE);
  const { snapshot } = answer?.step ?? steps.at(-1) ?? {};
  events.push(
    { type: "agent.state.snapshotted", agent, snapshot },
    { type: "agent.run.finished", reason: ending, usage, error },
  );
  const committed = await commit(tx, run, ...events);
  if (lastUsage) await charge(tx, hub, payerOf(run), lastUsage);
  await endRun(tx, id, ending, committed.at(-1)?.seq ?? 0);
  await hold(tx, conversation, null, null);

  const reply = (notice ? [...said, notice] : said).join("\n\n");
  if (!request.quiet) {
    const { address: to, ...envelope } = envelopeOf(hub, run);
    const withheld = hub.features.some((feature) => feature.withholds?.(run, outcome));
    await hub.delivery.post(tx, { ...envelope, id, to, text: withheld ? "" : reply });
  }
  for (const feature of hub.features) {
    if (feature.finishing) await feature.finishing(tx, run, { ...outcome, reply });
  }

  const waiting = await waitingIn(tx, conversation);
  if (waiting.length === 0) return;
  tx.notify({ type: "inbox", conversation });
  // A run that ended before it had read its message must not be followed by one just like it.
  if (!run.log.some((event) => event.run === id && event.type === "agent.message.created")) {
    for (const { key } of joinable(waiting, request, tx.now)) {
      await markIgnored(tx, key, `Its run ended before reading it: ${ending}`);
    }
  }
}

/** Gives every call that is still open its result. */
async function closeCalls(tx: Tx, run: Run): Promise<EventBody[]> {
  const events: EventBody[] = [];
  for (const { call, started, result: known } of callsOf(run.log, run.id)) {
    if (known) continue;
    const writing = started?.effect === "write";
    const result = writing
      ? unknownOutcome("The run ended during this call")
      : failure("cancelled", "The run ended first.");
    if (writing) await auditWrite(tx, run, call, result);
    events.push({ type: "agent.tool.finished", call: call.id, tool: call.name, result, ms: 0 });
  }
  return events;
}

/** The person is never left in silence, or unaware of what was done before a run was cut short. */
function noticeFor(run: Run, { ending, notice }: Outcome, spoke: boolean): string | undefined {
  if (ending === "waiting") return notice;
  if (ending === "answered" && (spoke || notice)) return notice;
  const calls = callsOf(run.log, run.id);
  const names = (label: string, which: typeof calls) =>
    which.length > 0 &&
    `${label}: ${literal([...new Set(which.map((it) => it.call.name))].join(", "))}.`;
  return [
    notice ?? "The model gave an empty answer.",
    names(
      "Finished so far",
      calls.filter((it) => it.result?.status === "done"),
    ),
    names(
      "Cut off, and may have taken effect",
      calls.filter((it) => !it.result && it.started?.effect === "write"),
    ),
  ]
    .filter(Boolean)
    .join(" ");
}
