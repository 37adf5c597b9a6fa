import { failure } from "../../agent/calls.ts";
import type { Outcome, RunContext } from "../../agent/context.ts";
import { inputOf, isSameCall } from "../../agent/guards.ts";
import { runAgent } from "../../agent/loop.ts";
import { callsOf, stepsOf } from "../../agent/progress.ts";
import {
  type Event,
  type EventBody,
  HubError,
  type Result,
  type ToolCall,
} from "../../protocol/index.ts";
import { roleFor } from "../access.ts";
import { charge, checkBudget } from "../budgets.ts";
import { mayUse, toolsOf } from "../gate.ts";
import type { Hub, Run } from "../hub.ts";
import { isAgent } from "../routes.ts";
import { offerTo } from "../setting.ts";
import { handedByBefore, type Recording } from "./recording.ts";

/** Replays are counted apart, so that they use up no real channel's budget. */
const REPLAY_CHANNEL = "replay";

const NOT_RECORDED = failure(
  "not_recorded",
  "This is a replay, and the original run made no such call, so there is no result for it.",
);

interface Rehearsal {
  agent: string;
  /** In place of every agent's own. */
  model?: string;
  /** The identity whose budget it uses. */
  payer: string;
  signal: AbortSignal;
}

/**
 * Takes a recording through the same loop again, on a log that exists only in memory. The past,
 * the clock and the tools' results are the recorded ones; instructions, tools and model are today's.
 */
export async function rehearse(hub: Hub, recording: Recording, rehearsal: Rehearsal) {
  const { id, request, firstSeq } = recording.run;
  const run: Run = {
    id,
    owner: "",
    request,
    conversation: { ...recording.conversation, handedBy: handedByBefore(recording, firstSeq) },
    log: openingOf(recording),
    agent: rehearsal.agent,
    role: (await roleFor(hub.db, hub.config, request)) ?? "guest",
  };
  const outcome = await runAgent(contextFor(hub, recording, run, rehearsal)).catch((error) => {
    // With nothing to show, the failure is the answer.
    if (!(error instanceof HubError) || stepsOf(run.log, id).length === 0) throw error;
    const { code, message } = error;
    const ending = code === "over_budget" || code === "timed_out" ? code : "failed";
    return { ending, error: { code, message: hub.redactor.redact(message) } } satisfies Outcome;
  });
  if ("answer" in outcome && outcome.answer) {
    add(run, { type: "agent.message.created", ...outcome.answer }, hub.clock.now());
  }
  return { log: run.log, ending: outcome.ending, error: outcome.error };
}

/** The log before the first model call. A run that made none loses its closing notice. */
function openingOf({ log, steps, run }: Recording): Event[] {
  const end = steps[0]?.snapshot.to ?? Infinity;
  return log.filter(
    (it) =>
      it.seq <= end && !(it.type === "agent.message.created" && it.message.id === `${run.id}_end`),
  );
}

function add(run: Run, body: EventBody, at: number): void {
  run.log.push({ ...body, seq: (run.log.at(-1)?.seq ?? 0) + 1, at, run: run.id });
}

function contextFor(hub: Hub, recording: Recording, run: Run, rehearsal: Rehearsal): RunContext {
  const { config, redactor } = hub;
  const { signal } = rehearsal;
  const payer = () => ({ identity: rehearsal.payer, channel: REPLAY_CHANNEL, agent: run.agent });
  const stepsTaken = () => stepsOf(run.log, run.id).length;
  const recorded = recordedCalls(recording);

  function end(call: ToolCall, result: Result, at = recording.run.startedAt) {
    add(run, { type: "agent.tool.finished", call: call.id, tool: call.name, result, ms: 0 }, at);
  }

  return {
    id: run.id,
    log: run.log,
    signal,
    clock: hub.clock,
    limits: config.limits,
    image: recording.bytes,
    tools: () => toolsOf(hub, run),

    async join() {
      const [before, now] = [recording.steps[stepsTaken() - 1], recording.steps[stepsTaken()]];
      if (!before || !now) return;
      for (const event of recording.log) {
        const joined = event.seq > before.seq && event.seq <= now.snapshot.to;
        if (joined && event.type === "agent.message.created") add(run, event, event.at);
      }
    },

    async setting() {
      await checkBudget(hub, payer());
      const { snapshot } = recording.steps[stepsTaken()] ?? recording.steps.at(-1) ?? {};
      const briefed: string[] = [];
      for (const feature of hub.features) {
        const { instructions } = (await feature.brief?.(run, signal)) ?? {};
        if (instructions) briefed.push(instructions);
      }
      return {
        ...offerTo(hub, run, briefed.join("\n\n"), rehearsal.model),
        at: snapshot?.at ?? recording.run.startedAt,
        timezone: snapshot?.timezone ?? config.timezone,
        background: await recording.text(snapshot?.background),
        aside: await recording.text(snapshot?.aside),
      };
    },

    async complete(request) {
      const reply = await hub.model.complete({ ...request, signal });
      await hub.db.transact((tx) => charge(tx, hub, payer(), reply.usage));
      const calls = reply.calls.map((it) => ({ ...it, arguments: redactor.redact(it.arguments) }));
      return { ...reply, text: redactor.redact(reply.text), calls };
    },

    // Nothing is kept, so the instructions stand here in full and not by name.
    snapshot: ({ agent, at, timezone, tokens, instructions }, from) => {
      const to = run.log.at(-1)?.seq ?? from;
      return { agent, from, to, at, timezone, tokens, instructions, tools: "" };
    },

    async record(message, step) {
      add(run, { type: "agent.message.created", message, step }, step.snapshot.at);
    },

    // The call has its result before it begins, so the loop never runs the tool.
    async begin({ call, tool }) {
      const matches = recorded.filter((it) => isMatch(it.call, call));
      const match = matches.find((it) => !it.used) ?? matches.at(-1);
      if (match) match.used = true;
      if (!mayUse(tool, run.role, run.request)) {
        end(call, failure("forbidden", `This requester may not use ${tool.name}. Tell them so.`));
      } else {
        end(call, match?.result ?? NOT_RECORDED, match?.at);
        if (isAgent(config, match?.handedTo)) {
          run.agent = match.handedTo;
          run.conversation.handedBy = handedByBefore(recording, match.seq);
        }
      }
      return undefined;
    },

    end: async (call, { result }) => end(call, result),
  };
}

/** The run's calls that have a result, with its time and the target of a handoff. */
function recordedCalls({ log, run }: Recording) {
  return callsOf(log, run.id).flatMap(({ call, result }) => {
    const event = log.find(
      (it) => it.run === run.id && it.type === "agent.tool.finished" && it.call === call.id,
    );
    if (!event || !result) return [];
    const handed = call.name === "handoff" && result.status === "done";
    const handedTo = handed ? targetOf(call) : undefined;
    return { call, result, at: event.at, seq: event.seq, handedTo, used: false };
  });
}

/** No model words a handoff's reason the same way twice, and only its target decides the result. */
function isMatch(recorded: ToolCall, call: ToolCall): boolean {
  const handoffs = recorded.name === "handoff" && call.name === "handoff";
  return handoffs ? targetOf(recorded) === targetOf(call) : isSameCall(recorded, call);
}

function targetOf(call: ToolCall): string | undefined {
  const input = inputOf(call);
  return input instanceof Object && "to" in input ? String(input.to) : undefined;
}
