import { randomBytes } from "node:crypto";
import { type InboundClick, identityOf, type Role } from "../../protocol/index.ts";
import { findChannel } from "../../store/channels.ts";
import { getConversation } from "../../store/conversations.ts";
import type { Tx } from "../../store/db.ts";
import { getHandoff, lockHandoff, saveHandoff, type Work } from "../../store/handoffs.ts";
import type { Services } from "../hub.ts";
import { fenced, literal } from "../markup.ts";
import { closeHandoff } from "./close.ts";
import { tellThere } from "./notices.ts";

const BUTTON = "outcome";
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
  given: Pick<NonNullable<Work["proposed"]>, "outcome" | "hops">,
): Promise<boolean> {
  const handoff = await lockHandoff(tx, id);
  if (handoff?.state !== "open") return false;
  const outcome = services.redactor.redact(given.outcome.replace(UNSEEN, ""));
  const card = `${id}-${randomBytes(6).toString("hex")}`;
  await saveHandoff(tx, {
    ...handoff,
    work: { ...handoff.work, proposed: { ...given, outcome, card } },
  });
  const name = literal(handoff.work.request.requester.name);
  const text = `Send this outcome to ${name}?\n\n${fenced(outcome)}\n\nTo change it, tell the agent, or mention me with \`/resolve OUTCOME\`.`;
  const buttons = [{ label: "Send", value: `${BUTTON} ${card}`, style: "primary" } as const];
  await tellThere(tx, services, handoff, { id: card, text, buttons });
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
  const proposed = handoff?.work.proposed;
  if (!handoff?.linked || !proposed) return "This handoff is closed.";
  const desk = (await getConversation(tx, handoff.linked))?.channel;
  if (!role || role === "guest" || (await findChannel(tx, address))?.id !== desk) {
    return "Only a member can send it, in this channel.";
  }
  if (proposed.card !== card) return "Another outcome has been proposed since.";
  const { outcome, hops } = proposed;
  const closing = { state: "resolved", outcome, hops, actor: identityOf(author) } as const;
  if (!(await closeHandoff(tx, services, handoff, closing))) return "This handoff is closed.";
  const text = `${literal(author.name)} sent the outcome.`;
  await tellThere(tx, services, handoff, { text, replaces: card });
  return "";
}
