import { z } from "zod";
import { stepsOf } from "../../agent/progress.ts";
import { taskStepSchema, taskSteps } from "../../hub/state.ts";
import {
  addressSchema,
  addUsage,
  authorSchema,
  endingSchema,
  errorSchema,
  eventSchema,
  NO_USAGE,
  snapshotSchema,
  usageSchema,
  withoutReasoning,
} from "../../protocol/index.ts";
import { listRuns } from "../../store/browse.ts";
import { getConversation } from "../../store/conversations.ts";
import { eventsAfter } from "../../store/events.ts";
import { getRun } from "../../store/runs.ts";
import { byId, pageOf, words } from "../paging.ts";
import { notFound, route } from "../route.ts";
import { maySee } from "./conversations.ts";

/** The most events of one run that are shown. */
const RUN_EVENTS = 5000;

const runSchema = z.object({
  id: z.string(),
  conversation: z.string(),
  parent: z.string().optional(),
  requester: authorSchema,
  ending: endingSchema.nullable(),
  startedAt: z.number(),
  finishedAt: z.number().nullable(),
});

const listedRunSchema = runSchema.extend({
  agent: z.string().optional().describe("The agent that it began with"),
  error: errorSchema.optional(),
  usage: usageSchema.optional(),
});

const runDetailSchema = runSchema.extend({
  address: addressSchema,
  usage: usageSchema,
  snapshot: snapshotSchema.optional(),
  steps: z.array(taskStepSchema),
  events: z.array(eventSchema),
});

export const runRoutes = [
  route({
    method: "GET",
    path: "/v1/runs",
    summary: "Runs, the latest first",
    query: byId.extend({ conversation: words, ending: endingSchema.optional() }),
    answer: z.object({ runs: z.array(listedRunSchema), next: z.string().optional() }),
    async handle({ hub, query }) {
      const { rows, next } = await pageOf(
        query.limit,
        (limit) => listRuns(hub.db, { ...query, limit }),
        (last) => last.id,
      );
      const runs = rows.map(({ request: { parent, requester }, ...run }) => ({
        ...run,
        parent,
        requester,
      }));
      return { runs, next };
    },
  }),

  route({
    method: "GET",
    path: "/v1/runs/{id}",
    summary: "A run's snapshot, steps and usage",
    access: "any token",
    answer: runDetailSchema,
    async handle({ hub: { db }, token, param }) {
      const run = await getRun(db, param("id"));
      if (!run || !maySee(token, await getConversation(db, run.conversation)))
        throw notFound("run");
      const { id, conversation, request, ending, startedAt, finishedAt, firstSeq, lastSeq } = run;
      const count = Math.min(RUN_EVENTS, (lastSeq ?? Infinity) - firstSeq + 1);
      const events = (await eventsAfter(db, conversation, firstSeq - 1, count)).filter(
        (it) => it.run === id,
      );
      const steps = stepsOf(events, id);
      return {
        id,
        conversation,
        parent: request.parent,
        requester: request.requester,
        address: request.address,
        ending,
        startedAt,
        finishedAt,
        usage: steps.map((step) => step.usage).reduce(addUsage, NO_USAGE),
        snapshot: steps.at(-1)?.snapshot,
        steps: taskSteps(events),
        events: events.map(withoutReasoning),
      };
    },
  }),
];
