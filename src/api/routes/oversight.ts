import { z } from "zod";
import { decide } from "../../hub/approvals.ts";
import { today } from "../../hub/budgets.ts";
import { approvalSchema, showApproval } from "../../hub/state.ts";
import { getApproval, pendingApprovals } from "../../store/approvals.ts";
import { readAudit } from "../../store/audit.ts";
import { getConversation } from "../../store/conversations.ts";
import { usageTotals } from "../../store/usage.ts";
import { byNumber, pageOf } from "../paging.ts";
import { authorOf, notFound, route } from "../route.ts";
import { maySee } from "./conversations.ts";

const EXPORT_PAGE = 500;

const time = z
  .union(
    [z.iso.datetime({ offset: true }), z.iso.date()],
    "write it as 2027-03-01 or 2027-03-01T09:00:00Z",
  )
  .transform((text) => Date.parse(text));

const auditFilter = z.object({
  action: z.string().optional(),
  identity: z.string().optional().describe("As actor or as subject"),
  conversation: z.string().optional(),
  since: time.optional(),
  until: time.optional(),
});

const auditEntrySchema = z.object({
  id: z.number(),
  at: z.number(),
  action: z.string(),
  actor: z.string(),
  subject: z.string(),
  conversation: z.string().nullish(),
  run: z.string().nullish(),
  why: z.string(),
  detail: z.record(z.string(), z.unknown()),
});

/** Approvals, the audit trail and what has been spent. */
export const oversightRoutes = [
  route({
    method: "GET",
    path: "/v1/approvals",
    summary: "The approvals that wait for a decision",
    answer: z.object({ approvals: z.array(approvalSchema) }),
    handle: async ({ hub }) => ({ approvals: (await pendingApprovals(hub.db)).map(showApproval) }),
  }),

  route({
    method: "POST",
    path: "/v1/approvals/{id}",
    summary: "Approve or deny a call",
    access: "any token",
    body: z.object({
      decision: z.enum(["approve", "deny"]),
      reason: z.string().max(500).optional(),
    }),
    answer: approvalSchema,
    handle: ({ hub, token, body, param }) =>
      hub.db.transact(async (tx) => {
        const approval = await getApproval(tx, param("id"));
        const conversation = approval && (await getConversation(tx, approval.conversation));
        if (!approval || !maySee(token, conversation)) throw notFound("approval");
        // In its own conversation, a token speaks for the user that it opened it for.
        const own = conversation.token === token.id;
        const by = {
          ...(own ? approval.action.request.requester : authorOf(token)),
          role: token.role,
        };
        const reason = body.reason && hub.redactor.redact(body.reason);
        return showApproval(
          await decide(tx, hub, { id: approval.id, decision: body.decision, reason, by }),
        );
      }),
  }),

  route({
    method: "GET",
    path: "/v1/audit",
    summary: "The audit trail, newest first",
    query: auditFilter.extend(byNumber.shape),
    answer: z.object({ entries: z.array(auditEntrySchema), next: z.number().optional() }),
    async handle({ hub, query }) {
      const { rows, next } = await pageOf(
        query.limit,
        (limit) => readAudit(hub.db, { ...query, limit, cursor: query.before, order: "newest" }),
        (last) => last.id,
      );
      return { entries: rows, next };
    },
  }),

  route({
    method: "GET",
    path: "/v1/audit.jsonl",
    summary: "The audit trail as JSON Lines, oldest first",
    query: auditFilter,
    answer: "application/jsonl",
    async handle({ hub, query }) {
      async function* lines() {
        for (let cursor: number | undefined = 0; cursor !== undefined; ) {
          const page = await readAudit(hub.db, {
            ...query,
            cursor,
            order: "oldest",
            limit: EXPORT_PAGE,
          });
          yield Buffer.from(page.map((entry) => `${JSON.stringify(entry)}\n`).join(""));
          cursor = page[EXPORT_PAGE - 1]?.id;
        }
      }
      return new Response(lines(), { headers: { "content-type": "application/jsonl" } });
    },
  }),

  route({
    method: "GET",
    path: "/v1/usage",
    summary: "Model calls, tokens and cost, by default today's",
    query: z.object({
      by: z.enum(["day", "identity", "channel", "agent"]).default("identity"),
      from: z.iso.date().optional(),
      to: z.iso.date().optional(),
    }),
    answer: z.object({
      usage: z.array(
        z.object({ key: z.string(), calls: z.number(), tokens: z.number(), cost: z.number() }),
      ),
    }),
    async handle({ hub, query: { by, to = today(hub), from = to } }) {
      return { usage: await usageTotals(hub.db, by, from, to) };
    },
  }),
];
