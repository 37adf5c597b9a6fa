import { z } from "zod";
import { HubError } from "../../protocol/index.ts";
import { listIgnored } from "../../store/browse.ts";
import { deliveriesOf } from "../../store/outbox.ts";
import { getRun } from "../../store/runs.ts";
import { byId, byNumber, pageOf, words } from "../paging.ts";
import { DONE, done, notFound, route } from "../route.ts";

const ignoredSchema = z.object({
  position: z.number(),
  at: z.number(),
  reason: z.string(),
  platform: z.string(),
  platformId: z.string().optional().describe("The platform's id of the channel"),
  conversation: z.string().nullable(),
  identity: z.string().nullable(),
  name: z.string().nullable(),
});
export type Ignored = z.infer<typeof ignoredSchema>;

const deliverySchema = z.object({
  position: z.number(),
  id: z.string(),
  conversation: z.string().nullable(),
  run: z.string().nullable(),
  platform: z.string(),
  state: z.enum(["pending", "delivered", "failed"]),
  error: z.string().nullable(),
  at: z.number(),
  settledAt: z.number().nullable(),
});
export type ListedDelivery = z.infer<typeof deliverySchema>;

const page = byNumber.extend({ limit: byId.shape.limit });

/** Why the bot said nothing: the message was ignored, or its answer was not delivered. */
export const unansweredRoutes = [
  route({
    method: "GET",
    path: "/v1/ignored",
    summary: "Messages that were ignored and why, the latest first. Their text is not kept",
    query: page.extend({ conversation: words, identity: words }),
    answer: z.object({ ignored: z.array(ignoredSchema), next: z.number().optional() }),
    async handle({ hub, query }) {
      const { rows, next } = await pageOf(
        query.limit,
        (limit) => listIgnored(hub.db, { ...query, limit }),
        (last) => last.position,
      );
      const ignored = rows.map(({ key, ...row }) => {
        // Only a platform's message has a key of `keyOf`, with "-" for an unknown channel.
        const [first = "", , channel] = key.split(" ");
        const platform = channel ? first : (row.identity?.split(":")[0] ?? "hub");
        return { ...row, platform, platformId: channel === "-" ? undefined : channel };
      });
      return { ignored, next };
    },
  }),

  route({
    method: "GET",
    path: "/v1/deliveries",
    summary: "The failed deliveries, or all those of a run or a conversation, the latest first",
    query: page.extend({ run: words, conversation: words }),
    answer: z.object({ deliveries: z.array(deliverySchema), next: z.number().optional() }),
    async handle({ hub, query: { run, before, ...query } }) {
      const conversation = run ? (await getRun(hub.db, run))?.conversation : query.conversation;
      if (run && !conversation) throw notFound("run");
      const { rows, next } = await pageOf(
        query.limit,
        (limit) =>
          conversation
            ? deliveriesOf(hub.db, { conversation, run: run || undefined }, { before, limit })
            : hub.delivery.failed({ before, limit }),
        (last) => last.position,
      );
      return { deliveries: rows, next };
    },
  }),

  route({
    method: "POST",
    path: "/v1/deliveries/{id}/retry",
    summary: "Send what is missing of a failed delivery",
    answer: done,
    status: 202,
    async handle({ hub, param }) {
      if (await hub.delivery.retry(param("id"))) return DONE;
      throw new HubError("not_found", "No failed delivery has that id. It may have been retried.");
    },
  }),
];
