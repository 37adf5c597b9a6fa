import type { Address } from "../../protocol/index.ts";
import type { Tx } from "../../store/db.ts";
import type { Handoff } from "../../store/handoffs.ts";
import type { Acted, Run, Services } from "../hub.ts";
import { HOUR, openHandoff, startChild } from "./open.ts";
import type { TargetOf } from "./targets.ts";
import { openThread } from "./thread.ts";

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
    answering: { address, origin },
    content: `[The agent ${from} has passed on my request from another channel, with this brief.]\n${reason}`,
  });
}
