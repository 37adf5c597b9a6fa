import { randomBytes } from "node:crypto";
import { z } from "zod";
import { comparisonSchema } from "../../hub/replay/compare.ts";
import { fillFork } from "../../hub/replay/fork.ts";
import { replay } from "../../hub/replay/index.ts";
import { promptsOf } from "../../hub/replay/prompts.ts";
import { finishedRecording, lastAgentOf, recordingOf } from "../../hub/replay/recording.ts";
import { activeAgent } from "../../hub/routes.ts";
import { HubError, identityOf, toolCallSchema } from "../../protocol/index.ts";
import { audit } from "../../store/audit.ts";
import { getConversation } from "../../store/conversations.ts";
import { FORK_USER } from "../../store/forks.ts";
import { authorOf, notFound, route } from "../route.ts";
import { openApiConversation } from "./conversations.ts";

const promptPartSchema = z.discriminatedUnion("type", [
  z.object({ type: z.literal("text"), text: z.string() }),
  z.object({ type: z.literal("image"), url: z.string().describe("A data: URL") }),
]);

const promptSchema = z.object({
  seq: z.number().describe("The event that holds the model's answer"),
  agent: z.string(),
  model: z.string(),
  exact: z.boolean().describe("False if some of it has since been edited, deleted or erased"),
  messages: z.array(
    z.object({
      role: z.enum(["system", "user", "assistant", "tool"]),
      content: z.union([z.string(), z.array(promptPartSchema)]),
      calls: z.array(toolCallSchema).optional(),
      callId: z.string().optional(),
    }),
  ),
  tools: z.array(
    z.object({
      name: z.string(),
      description: z.string(),
      parameters: z.record(z.string(), z.unknown()),
    }),
  ),
});

/** Why did it say that, and what would it say now? */
export const replayRoutes = [
  route({
    method: "GET",
    path: "/v1/runs/{id}/prompts",
    summary: "What the model was sent at each step of a run",
    answer: z.object({ prompts: z.array(promptSchema) }),
    handle: async ({ hub, param }) => ({
      prompts: await promptsOf(await recordingOf(hub.db, param("id"))),
    }),
  }),

  route({
    method: "POST",
    path: "/v1/runs/{id}/replay",
    summary: "Run it again with its recorded tool results. Nothing is sent, and no tool runs",
    body: z.strictObject({
      model: z.string().min(1).max(200).optional().describe("By default, the agent's"),
      agent: z.string().max(200).optional().describe("By default, the one that it began with"),
    }),
    answer: comparisonSchema,
    handle({ hub, token, body, param, http }) {
      const controller = new AbortController();
      http.env.outgoing.once("close", () =>
        controller.abort(new HubError("stopped", "Nobody waits for the replay.")),
      );
      return replay(hub, { ...body, run: param("id"), by: authorOf(token), controller });
    },
  }),

  route({
    method: "POST",
    path: "/v1/runs/{id}/fork",
    summary: "Open a conversation that goes on from the end of a run",
    answer: z.object({ id: z.string(), agent: z.string() }),
    status: 201,
    handle: ({ hub, token, actor, param }) =>
      hub.db.transact(async (tx) => {
        const recording = await finishedRecording(tx, param("id"));
        const { conversation, run } = recording;
        const agent = activeAgent(hub.config, { ...conversation, agent: lastAgentOf(recording) });
        // With a user of its own, a fork shares memory and recall with nobody.
        const user = FORK_USER + randomBytes(6).toString("hex");
        const fork = await getConversation(tx, await openApiConversation(tx, token, agent, user));
        if (!fork) throw notFound("conversation");
        await fillFork(tx, recording, fork);
        await audit(tx, {
          action: "conversation.forked",
          actor,
          subject: identityOf(run.request.requester),
          conversation: conversation.id,
          run: run.id,
          why: "Asked for through the API",
          detail: { fork: fork.id },
        });
        return { id: fork.id, agent };
      }),
  }),
];
