import { z } from "zod";
import type { Config } from "../../config/schema.ts";
import { type Address, HubError, identityOf } from "../../protocol/index.ts";
import type { Tx } from "../../store/db.ts";
import { type Handoff, openIn } from "../../store/handoffs.ts";
import { defineAct } from "../built-in.ts";
import type { Acted, Command, HubTool, Run, Services } from "../hub.ts";
import { isIn } from "../routes.ts";
import { closeHandoff, pendingFor } from "./close.ts";
import { propose } from "./proposal.ts";
import { childRequest, HOUR, hopsOf, openHandoff, startChild } from "./record.ts";
import { type TargetOf, targetNamed } from "./targets.ts";
import { openThread } from "./thread.ts";

const OUTCOME_CHARACTERS = 4000;
const NONE_OPEN = "No handoff is open in this conversation.";

export async function handToChannel(
  tx: Tx,
  services: Services,
  run: Run,
  { name: to, channel, hours }: TargetOf<"channel">,
  reason: string,
): Promise<Acted> {
  const opening = { kind: "channel", to, reason, away: true, ms: hours * HOUR } as const;
  const handoff = await openHandoff(tx, services, run, opening);
  const advice =
    "They cannot read this thread. To send them the outcome, tell the agent here, or mention me with `/resolve OUTCOME`.";
  await openThread(tx, services, handoff, { channel, advice });
  return { pending: `${to} has your brief. Its outcome will follow.` };
}

/** Sets the channel's agent to work on the brief, with the rights that the requester has at home. */
export function startWork(tx: Tx, handoff: Handoff, conversation: string, address: Address) {
  const { from, reason, request, channel } = handoff.work;
  const origin = request.origin ?? { address: request.address, channel };
  return startChild(tx, handoff, {
    conversation,
    request: { ...childRequest(handoff), address, origin },
    content: `[The agent ${from} has passed on my request from another channel, with this brief.]\n${reason}`,
  });
}

/** Whether handoffs can arrive in the run's channel. */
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
      const own = run.request.handoff === handoff.id;
      if (!own && run.role === "guest")
        throw new HubError("forbidden", "A guest cannot resolve it.");
      const { approvals, handoffs } = await pendingFor(tx, handoff);
      if (approvals.length + handoffs.length > 0) {
        throw new HubError(
          "still_pending",
          "It waits for an approval or a handoff. Resolve it then.",
        );
      }
      const hops = own ? hopsOf(run) : 0;
      const target = targetNamed(services.config, handoff.work.to);
      if (target?.kind !== "channel" || target.confirm) {
        const proposed = await propose(tx, services, handoff.id, { outcome, hops });
        if (!proposed) throw new HubError("not_found", NONE_OPEN);
        return { pending: "The outcome is shown here, and goes back once a member sends it." };
      }
      const by = { actor: `agent:${run.agent}`, by: run.id, hops };
      const closed = await closeHandoff(tx, services, handoff, {
        state: "resolved",
        outcome,
        ...by,
      });
      if (!closed) throw new HubError("not_found", NONE_OPEN);
      return "Resolved. The outcome has gone back, and is posted here too.";
    },
  });
}

export const resolveCommand: Command = {
  name: "resolve",
  description: "Close the request that was passed to this thread, and send its outcome back",
  async run({ tx, hub, args, author, role, conversation }) {
    const handoff = conversation && (await openIn(tx, conversation.id));
    if (handoff?.kind !== "channel") return NONE_OPEN;
    if (role === "guest") return "A guest cannot resolve it.";
    if (!args || args.length > OUTCOME_CHARACTERS) {
      return `Send \`/resolve OUTCOME\`, with up to ${OUTCOME_CHARACTERS} characters for the requester.`;
    }
    const closing = { state: "resolved", outcome: args, actor: identityOf(author) } as const;
    return (await closeHandoff(tx, hub, handoff, closing)) ? "" : NONE_OPEN;
  },
};
