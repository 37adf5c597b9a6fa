import { z } from "zod";
import { inputOf } from "../agent/guards.ts";
import { type CallState, callsOf } from "../agent/progress.ts";
import type { Config } from "../config/schema.ts";
import { authorSchema, type Event, errorSchema } from "../protocol/index.ts";
import { type Approval, pendingApprovals } from "../store/approvals.ts";
import { type Conversation, getConversation } from "../store/conversations.ts";
import type { Queries } from "../store/db.ts";
import { eventsAfter } from "../store/events.ts";
import { activityIn } from "../store/inbox.ts";
import { positionIn } from "./flows.ts";
import { activeAgent } from "./routes.ts";

/** How far back in the log a conversation's task is read. */
const TASK_EVENTS = 500;

export const taskStepSchema = z.object({
  call: z.string(),
  run: z.string().optional(),
  tool: z.string(),
  status: z.enum(["running", "pending", "done", "failed"]),
  input: z.unknown(),
  output: z.string().optional(),
  error: errorSchema.optional(),
  progress: z.string().optional(),
  startedAt: z.number().optional(),
  ms: z.number().optional(),
});

export const approvalSchema = z.object({
  id: z.string(),
  conversation: z.string(),
  state: z.enum(["pending", "approve", "deny", "expire"]),
  tool: z.string(),
  input: z.unknown(),
  why: z.string(),
  requester: authorSchema,
  expiresAt: z.number(),
});

export const stateSchema = z.object({
  agent: z.string(),
  version: z.number(),
  summary: z.string().nullable(),
  run: z.string().nullable().describe("The run in progress"),
  waiting: z.number().describe("Messages in the queue"),
  task: z.object({
    flow: z.object({ name: z.string(), state: z.string(), legal: z.array(z.string()) }).optional(),
    steps: z.array(taskStepSchema),
  }),
  approvals: z.array(approvalSchema),
});

/** Where a conversation stands, read from its log. */
export async function stateOf(
  db: Queries,
  config: Config,
  known: Conversation,
): Promise<z.infer<typeof stateSchema>> {
  // Read first, so that a state that says "idle" holds all that the last run did.
  const { run, waiting } = await activityIn(db, known.id);
  const conversation = (await getConversation(db, known.id)) ?? known;
  const { id, version, summary } = conversation;
  const agent = activeAgent(config, conversation);
  const recent = await eventsAfter(db, id, version - TASK_EVENTS, TASK_EVENTS);
  const reset = recent.findLastIndex(
    (event) => event.type === "agent.memory.updated" && event.change === "reset",
  );
  const position = positionIn(config, agent, conversation);
  const flow = position && {
    name: position.name,
    state: position.state,
    legal: [...position.moves.keys()],
  };
  return {
    agent,
    version,
    summary,
    run,
    waiting,
    task: { flow, steps: taskSteps(recent.slice(reset + 1)) },
    approvals: (await pendingApprovals(db, id)).map(showApproval),
  };
}

export function showApproval({ action, ...approval }: Approval): z.infer<typeof approvalSchema> {
  const { tool, why, request } = action;
  return { ...approval, tool, input: inputOf(action), why, requester: request.requester };
}

/** Each tool call in a stretch of the log. One that was approved gives way to the call that ran. */
export function taskSteps(log: Event[]): z.infer<typeof taskStepSchema>[] {
  const asked = new Map<string, string>();
  const decisions = new Map<string | undefined, string>();
  for (const event of log) {
    if (event.type === "agent.approval.requested")
      asked.set(event.approval, `${event.run} ${event.call}`);
    if (event.type === "agent.approval.decided")
      decisions.set(asked.get(event.approval), event.decision);
  }
  return callsOf(log).flatMap((state) => {
    const decision = decisions.get(`${state.run} ${state.call.id}`);
    if (decision === "approve") return [];
    if (!decision) return stepOf(state);
    const message = decision === "deny" ? "The approver denied it." : "Nobody decided in time.";
    return stepOf({
      ...state,
      result: { status: "failed", error: { code: "not_approved", message } },
    });
  });
}

function stepOf({ call, run, started, progress, result, ms }: CallState) {
  return {
    call: call.id,
    run,
    tool: call.name,
    status: result?.status ?? (started ? "running" : "pending"),
    input: inputOf(call),
    output: result?.status === "failed" ? undefined : result?.output,
    error: result?.status === "failed" ? result.error : undefined,
    progress,
    startedAt: started?.at,
    ms,
  } satisfies z.infer<typeof taskStepSchema>;
}
