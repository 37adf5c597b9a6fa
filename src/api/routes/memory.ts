import { z } from "zod";
import { identity as identitySchema } from "../../config/values.ts";
import { erase } from "../../memory/erase.ts";
import { exportOf } from "../../memory/export.ts";
import { noteForgotten } from "../../memory/facts.ts";
import { HubError } from "../../protocol/index.ts";
import { identitiesOf } from "../../store/audience.ts";
import { audit } from "../../store/audit.ts";
import { dropFactById, listFacts } from "../../store/facts.ts";
import { scrub } from "../../store/scrub.ts";
import { byNumber, pageOf } from "../paging.ts";
import { type Call, DONE, done, notFound, route } from "../route.ts";

const factSchema = z.object({
  id: z.number(),
  scope: z.string().describe("Whose it is: an identity, a channel's id, or channel/thread"),
  key: z.string(),
  value: z.string(),
  version: z.number(),
  origin: z.enum(["told", "tool", "summary"]),
  identity: z.string().describe("Whose run noted it, or who stated it"),
  conversation: z.string(),
  at: z.number(),
});

/** One who is not known here may still have been quoted, so only the form is checked. */
function personOf({ param }: Call): string {
  if (identitySchema.safeParse(param("identity")).success) return param("identity");
  throw new HubError("invalid_request", 'Write the identity as "platform:id".');
}

/** Facts, and a person's right to see and to erase their data. */
export const memoryRoutes = [
  route({
    method: "GET",
    path: "/v1/facts",
    summary: "The facts that are kept, newest first",
    query: byNumber.extend({
      scope: z.string().optional(),
      identity: z.string().optional().describe("As its owner or its source"),
      channel: z.string().optional().describe("Where it was learned"),
      q: z.string().max(200).optional().describe("Part of its key or value"),
    }),
    answer: z.object({ facts: z.array(factSchema), next: z.number().optional() }),
    async handle({ hub, query }) {
      const { rows, next } = await pageOf(
        query.limit,
        (limit) => listFacts(hub.db, { ...query, limit }),
        (last) => last.id,
      );
      return { facts: rows, next };
    },
  }),

  route({
    method: "DELETE",
    path: "/v1/facts/{id}",
    summary: "Forget a fact",
    answer: done,
    handle: ({ hub, actor, param }) =>
      hub.db.transact(async (tx) => {
        const fact =
          /^\d{1,15}$/.test(param("id")) && (await dropFactById(tx, Number(param("id"))));
        if (!fact) throw notFound("fact");
        await noteForgotten(tx, [fact]);
        await audit(tx, {
          action: "fact.forgotten",
          actor,
          subject: fact.scope,
          conversation: fact.conversation,
          why: "An admin removed it",
          detail: { fact: fact.id },
        });
        return DONE;
      }),
  }),

  route({
    method: "GET",
    path: "/v1/people/{identity}/export",
    summary: "All that is kept of a person, on all their linked identities",
    answer: "application/json",
    async handle(call) {
      const { hub, actor } = call;
      const subject = personOf(call);
      await hub.db.transact((tx) =>
        audit(tx, { action: "person.exported", actor, subject, why: "An admin asked for it" }),
      );
      async function* bytes() {
        const identities = await identitiesOf(hub.db, subject);
        for await (const piece of exportOf(hub, identities)) yield Buffer.from(piece);
      }
      return new Response(bytes(), { headers: { "content-type": "application/json" } });
    },
  }),

  route({
    method: "DELETE",
    path: "/v1/people/{identity}",
    summary: "Erase a person's data, on all their linked identities",
    answer: z.object({ identities: z.array(z.string()) }),
    async handle(call) {
      const { hub, actor } = call;
      const person = personOf(call);
      const identities = await hub.db.transact((tx) => erase(tx, hub, person, actor));
      await scrub(hub.db);
      return { identities };
    },
  }),
];
