import { randomBytes } from "node:crypto";
import { type InboundClick, identityOf, type Role } from "../../protocol/index.ts";
import { findChannel } from "../../store/channels.ts";
import { getConversation } from "../../store/conversations.ts";
import type { Tx } from "../../store/db.ts";
import { getHandoff, lockHandoff, saveHandoff } from "../../store/handoffs.ts";
import type { Services } from "../hub.ts";
import { fenced, literal } from "../markup.ts";
import { type Closing, closeHandoff } from "./close.ts";
import { tellThere } from "./notices.ts";

const BUTTON = "outcome";
const CLOSED = "This handoff is closed.";
/** Characters that hide text. Joiners stay, since emoji and some scripts need them. */
const UNSEEN = /(?!\u200c|\u200d)\p{Cf}/gu;

/**
 * Shows an outcome to the channel's people, one of whom must send it. The agent has read an
 * outsider's brief with the channel's memory and tools at hand, so its words do not leave unseen.
 */
export async function propose(
  tx: Tx,
  services: Services,
  id: string,
  { outcome: given, authors, hops }: Required<Pick<Closing, "outcome" | "authors" | "hops">>,
): Promise<boolean> {
  const handoff = await lockHandoff(tx, id);
  if (handoff?.state !== "open") return false;
  const outcome = services.redactor.redact(given.replace(UNSEEN, ""));
  const card = `${id}-${randomBytes(6).toString("hex")}`;
  const work = { ...handoff.work, authors, proposed: { outcome, hops, card } };
  await saveHandoff(tx, { ...handoff, work });
  const { requester } = work.request;
  await tellThere(tx, services, handoff, {
    id: card,
    text: `Send this outcome to ${literal(requester.name)}?\n\n${fenced(outcome)}\n\nTo change it, tell the agent, or mention me with \`/resolve OUTCOME\`.`,
    quotes: [identityOf(requester), ...authors],
    buttons: [{ label: "Send", value: `${BUTTON} ${card}`, style: "primary" }],
  });
  return true;
}

/** Sends the very words that stood above the button. */
export async function sendProposed(
  tx: Tx,
  services: Services,
  { value, author, address }: InboundClick,
  role: Role | undefined,
): Promise<string | undefined> {
  const [button, card = ""] = value.split(" ");
  if (button !== BUTTON) return undefined;
  const handoff = await getHandoff(tx, card.slice(0, card.indexOf("-")));
  if (handoff?.state !== "open" || !handoff.linked) return CLOSED;
  const desk = (await getConversation(tx, handoff.linked))?.channel;
  if (!role || role === "guest" || (await findChannel(tx, address))?.id !== desk) {
    return "Only a member can send it, in this channel.";
  }
  const { proposed, authors } = handoff.work;
  if (!proposed) return "That outcome has been erased. Ask the agent for another.";
  if (proposed.card !== card) return "Another outcome has been proposed since.";
  const { outcome, hops } = proposed;
  const actor = identityOf(author);
  const closing: Closing = { state: "resolved", outcome, hops, authors, actor };
  if (!(await closeHandoff(tx, services, handoff, closing))) return CLOSED;
  const text = `${literal(author.name)} sent the outcome.`;
  await tellThere(tx, services, handoff, { text, quotes: [actor], replaces: card });
  return "";
}
