import { HubError, identityOf, splitIdentity } from "../../protocol/index.ts";
import { openChannel } from "../../store/channels.ts";
import { lockConversation, openConversation } from "../../store/conversations.ts";
import type { Tx } from "../../store/db.ts";
import {
  type Handoff,
  lockHandoff,
  openIn,
  saveHandoff,
  takenMainLines,
} from "../../store/handoffs.ts";
import type { Letter, Outcome } from "../delivery/index.ts";
import type { Services } from "../hub.ts";
import { literal } from "../markup.ts";
import { activeAgent, isIn, placeAt } from "../routes.ts";
import { closeHandoff } from "./close.ts";
import { bold, quote } from "./notices.ts";

const TAG = "handoff ";

interface Invitation {
  /** As the config names it: `slack:C0123`. */
  channel: string;
  /** What the people there are to do. */
  advice: string;
  mentions?: string[];
}

/** Posts a handoff's brief in another channel, with a thread under it. */
export async function openThread(tx: Tx, services: Services, handoff: Handoff, how: Invitation) {
  const { platform, id: channel } = splitIdentity(how.channel);
  const { from, to, reason, request } = handoff.work;
  if (!services.adapters.has(platform)) {
    throw new HubError("not_connected", `${to} is on ${platform}, which is not connected. Say so.`);
  }
  if ((await takenMainLines(tx)).some((place) => isIn(place, how.channel))) {
    throw new HubError("busy", `${to} is busy with another request. Say to try again later.`);
  }
  const who = `${bold(request.requester.name)} (${literal(identityOf(request.requester))})`;
  await services.delivery.post(tx, {
    conversation: handoff.conversation,
    to: { platform, target: { channel } },
    text: `${bold(from)} passes on a request from ${who}:\n\n${quote(reason)}\n\n${how.advice}`,
    quotes: [identityOf(request.requester)],
    mentions: how.mentions,
    opensThread: `Request from ${request.requester.name}`,
    tag: TAG + handoff.id,
  });
}

/** Makes the thread of a delivered brief its handoff's conversation, and gives that handoff. */
export async function linkThread(tx: Tx, services: Services, { tag }: Letter, sent: Outcome) {
  const handoff = tag?.startsWith(TAG) && (await lockHandoff(tx, tag.slice(TAG.length)));
  if (!handoff || handoff.linked) return undefined;
  const { work } = handoff;
  const fail = (outcome: string) =>
    closeHandoff(tx, services, handoff, { state: "failed", outcome });
  if ("error" in sent) {
    await fail(`I could not reach ${work.to}.`);
    return undefined;
  }

  const there = { ...sent.address, thread: sent.receipt.thread ?? sent.address.thread };
  // Only a Telegram DM can be named as a channel, and it has its person's id.
  const channel = await openChannel(tx, there, identityOf({ ...there, id: there.channel }));
  const firstAgent = activeAgent(services.config, placeAt(there, channel.formerId));
  const linked = await openConversation(tx, { channel: channel.id, address: there, firstAgent });
  await lockConversation(tx, linked);
  if (await openIn(tx, linked)) {
    // Two briefs were on their way at once to a group without topics, and would be mixed up there.
    await fail(`${work.to} is busy with another request.`);
  } else if (handoff.state === "open") {
    await saveHandoff(tx, { ...handoff, linked, work: { ...work, there, held: undefined } });
    // With what was held, which the caller relays.
    return { ...handoff, linked, work: { ...work, there } };
  }
  const { requester } = work.request;
  await services.delivery.post(tx, {
    conversation: linked,
    to: there,
    text: `The request from ${literal(requester.name)} is closed: it was withdrawn, or another is still open here.`,
    quotes: [identityOf(requester)],
  });
  return undefined;
}
