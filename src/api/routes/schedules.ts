import { z } from "zod";
import { jobSchema } from "../../config/schedules.ts";
import {
  comingTimes,
  createJob,
  deleteJob,
  setPaused,
  statusOf,
} from "../../hub/schedules/jobs.ts";
import { destinationAt, jobFrom, locate } from "../../hub/schedules/named.ts";
import { addressSchema, errorSchema, HubError, identityOf } from "../../protocol/index.ts";
import type { Tx } from "../../store/db.ts";
import { listSchedules, lockSchedule, type Schedule } from "../../store/schedules.ts";
import { byNumber, pageOf } from "../paging.ts";
import { authorOf, type Call, DONE, done, notFound, route } from "../route.ts";
import { agentsFor, apiAddress, openApiConversation, unknownAgent } from "./conversations.ts";

const scheduleSchema = z.object({
  id: z.string(),
  source: z.enum(["config", "api", "chat"]),
  when: z.string(),
  timezone: z.string(),
  missed: z.enum(["run", "skip"]),
  prompt: z.string(),
  owner: z.string(),
  agent: z.string().optional(),
  tools: z.array(z.string()).optional(),
  to: addressSchema.optional().describe("Absent until a configured destination has been found"),
  conversation: z.string().optional().describe("Collects the results that go to no chat"),
  paused: z.boolean(),
  nextAt: z.number().nullable(),
  next: z.array(z.string()).describe("The coming times, in the job's time zone"),
  status: z
    .enum([
      "running",
      "posting",
      "succeeded",
      "waiting",
      "unanswered",
      "stopped",
      "missed",
      "failed",
    ])
    .optional()
    .describe("Of the latest occurrence"),
  last: z
    .object({
      at: z.number(),
      error: errorSchema.optional(),
      conversation: z.string().optional(),
      run: z.string().optional(),
    })
    .optional()
    .describe("The latest occurrence that has ended"),
  skipped: z.number().describe("Times passed over, as missed or because it was still busy"),
});

function show({ hub }: Call, schedule: Schedule): z.infer<typeof scheduleSchema> {
  const { id, source, job, to, paused, nextAt, last, skipped } = schedule;
  const { when, timezone, missed, prompt, agent, tools } = job;
  return {
    id,
    source,
    when,
    timezone,
    missed,
    prompt,
    owner: identityOf(job.owner),
    agent,
    tools,
    to: to?.address,
    conversation: to?.address.platform === "api" ? to.address.thread : undefined,
    paused,
    nextAt: paused ? null : nextAt,
    next: comingTimes(schedule, 3),
    status: statusOf(schedule, hub.clock.now()),
    last: last && {
      at: last.at,
      error: last.error,
      conversation: last.conversation,
      run: last.run,
    },
    skipped,
  };
}

/** To a token that may not see it, a job does not exist. */
async function scheduleOf(tx: Tx, { token, param }: Call): Promise<Schedule> {
  const schedule = await lockSchedule(tx, param("id"));
  if (schedule && (token.role === "admin" || schedule.token === token.id)) return schedule;
  throw notFound("schedule");
}

async function create(call: Call<z.output<typeof jobSchema>>): Promise<Schedule> {
  const { hub, token, body } = call;
  const inChat = body.channel !== undefined || body.owner !== undefined;
  if (token.role === "guest") throw new HubError("forbidden", "A guest cannot add schedules.");
  if (inChat && token.role !== "admin") {
    throw new HubError("forbidden", "`channel` and `owner` take an admin's token.");
  }
  if (body.topic && !body.channel) throw new HubError("invalid_request", "topic: name its channel");
  const agents = agentsFor(token, hub.config);
  const agent = body.agent ?? agents[0] ?? "";
  if (!agents.includes(agent)) throw unknownAgent(agent, agents);

  // In a chat, the agent that answers there runs it, unless the token is limited to some.
  const routed = inChat && !token.agents;
  const job = jobFrom(hub, routed ? body : { ...body, agent }, authorOf(token));
  const chat = inChat && (await locate(hub, job));
  return hub.db.transact(async (tx) => {
    const address = chat || apiAddress(token.id, await openApiConversation(tx, token, agent));
    const to = await destinationAt(tx, job, address);
    return createJob(tx, hub, { source: "api", actor: call.actor, job, to });
  });
}

export const scheduleRoutes = [
  route({
    method: "GET",
    path: "/v1/schedules",
    summary: "The token's scheduled jobs, or for an admin all of them, newest first",
    access: "any token",
    query: byNumber,
    answer: z.object({ schedules: z.array(scheduleSchema), next: z.number().optional() }),
    async handle(call) {
      const { hub, token, query } = call;
      const whose = token.role === "admin" ? undefined : ({ by: "token", is: token.id } as const);
      const { rows, next } = await pageOf(
        query.limit,
        (limit) => listSchedules(hub.db, whose, { ...query, limit }),
        (last) => last.position,
      );
      return { schedules: rows.map((it) => show(call, it)), next };
    },
  }),

  route({
    method: "POST",
    path: "/v1/schedules",
    summary: "Schedule a job",
    access: "any token",
    body: jobSchema,
    answer: scheduleSchema,
    status: 201,
    handle: async (call) => show(call, await create(call)),
  }),

  route({
    method: "PATCH",
    path: "/v1/schedules/{id}",
    summary: "Pause or resume a job",
    access: "any token",
    body: z.strictObject({ paused: z.boolean() }),
    answer: scheduleSchema,
    handle: (call) =>
      call.hub.db.transact(async (tx) =>
        show(call, await setPaused(tx, await scheduleOf(tx, call), call.body.paused, call.actor)),
      ),
  }),

  route({
    method: "DELETE",
    path: "/v1/schedules/{id}",
    summary: "Delete a job, and stop it if it is running",
    access: "any token",
    answer: done,
    async handle(call) {
      await call.hub.db.transact(async (tx) =>
        deleteJob(tx, call.hub, await scheduleOf(tx, call), call.actor),
      );
      return DONE;
    },
  }),
];
