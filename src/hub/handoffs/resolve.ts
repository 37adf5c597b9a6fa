import { z } from "zod";
import type { Config } from "../../config/schema.ts";
import { HubError, identityOf } from "../../protocol/index.ts";
import { audit } from "../../store/audit.ts";
import type { Tx } from "../../store/db.ts";
import { type Handoff, openIn } from "../../store/handoffs.ts";
import { defineAct } from "../built-in.ts";
import type { Command, HubTool, Run, Services } from "../hub.ts";
import { isIn } from "../routes.ts";
import { type Closing, closeHandoff, pendingFor } from "./close.ts";
import { hopsOf } from "./hops.ts";
import { propose } from "./proposal.ts";
import { targetNamed } from "./targets.ts";

const OUTCOME_CHARACTERS = 4000;
const NONE_OPEN = "No handoff is open in this conversation.";
const NO_GUESTS = "A guest cannot resolve it.";

/** Whether the run's channel is a desk: one that handoffs can arrive in. */
export function isDesk({ destinations }: Config, run: Run): boolean {
  return Object.values(destinations).some(
    (it) => it.kind === "channel" && isIn(run.conversation, it.channel),
  );
}

export const DESK_INSTRUCTIONS = `This conversation works on a request that was passed on from another channel.
The requester cannot read it: what you write goes to the people here.
Once it is settled, call resolve_handoff. Its outcome is all that the requester gets, so leave out what is internal.`;

export function resolveTool(services: Services): HubTool {
  return defineAct({
    name: "resolve_handoff",
    description: "Closes the request that was passed to this thread, and sends its outcome back",
    input: z.object({ outcome: z.string().trim().min(1).max(OUTCOME_CHARACTERS) }),
    when: (run) => !run.request.quiet && isDesk(services.config, run),
    async act(tx, { outcome }, run) {
      const handoff = await openIn(tx, run.conversation.id);
      if (handoff?.kind !== "channel") throw new HubError("not_found", NONE_OPEN);
      // Otherwise it is the run of someone in this channel.
      const forRequester = run.request.handoff === handoff.id;
      if (!forRequester && run.role === "guest") throw new HubError("forbidden", NO_GUESTS);
      const { approvals, handoffs } = await pendingFor(tx, handoff);
      if (approvals.length + handoffs.length > 0) {
        const message = "It waits for an approval or a handoff. Resolve it then.";
        throw new HubError("still_pending", message);
      }
      const author = identityOf(run.request.requester);
      if (!forRequester) await auditProposal(tx, handoff, author, run.id);
      const authors = [author];
      const proposal = { outcome, authors, hops: forRequester ? hopsOf(run) : 0 };

      const target = targetNamed(services.config, handoff.work.to);
      if (target?.kind !== "channel" || target.confirm) {
        if (await propose(tx, services, handoff.id, proposal)) {
          return { pending: "The outcome is shown here, and goes back once a member sends it." };
        }
      } else {
        const actor = `agent:${run.agent}`;
        const closing = { ...proposal, state: "resolved", actor, by: run.id } as const;
        if (await closeHandoff(tx, services, handoff, closing)) {
          return "Resolved. The outcome has gone back, and is posted here too.";
        }
      }
      throw new HubError("not_found", NONE_OPEN);
    },
  });
}

/** Notes whose words an outcome may be. Their erasure finds it by this entry. */
function auditProposal(tx: Tx, { id, conversation, work }: Handoff, actor: string, run?: string) {
  return audit(tx, {
    action: "handoff.proposed",
    actor,
    subject: identityOf(work.request.requester),
    conversation,
    run,
    why: run ? "The agent worded an outcome at their request" : "Sent /resolve",
    detail: { handoff: id },
  });
}

export const resolveCommand: Command = {
  name: "resolve",
  description: "Close the request that was passed to this thread, and send its outcome back",
  async run({ tx, hub, args, author, role, conversation }) {
    const handoff = conversation && (await openIn(tx, conversation.id));
    if (handoff?.kind !== "channel") return NONE_OPEN;
    if (role === "guest") return NO_GUESTS;
    if (!args || args.length > OUTCOME_CHARACTERS) {
      return `Send \`/resolve OUTCOME\`, with up to ${OUTCOME_CHARACTERS} characters for the requester.`;
    }
    const actor = identityOf(author);
    await auditProposal(tx, handoff, actor);
    const closing: Closing = { state: "resolved", outcome: args, actor, authors: [actor] };
    return (await closeHandoff(tx, hub, handoff, closing)) ? "" : NONE_OPEN;
  },
};
