import { identityOf } from "../../protocol/index.ts";
import type { Tx } from "../../store/db.ts";
import { type Handoff, wordsTag } from "../../store/handoffs.ts";
import type { Letter } from "../delivery/index.ts";
import type { Services } from "../hub.ts";
import { literal } from "../markup.ts";

export const bold = (name: string) => `**${literal(name)}**`;

/** Someone's Markdown, set off so that none of it can pass for the hub's own words. */
export function quote(text: string): string {
  return text.trim().replace(/^/gm, "> ");
}

/** `of` is the identity whose words it holds, if that is not the requester. */
type Notice = Pick<Letter, "id" | "text" | "mentions" | "buttons" | "replaces"> & { of?: string };

function letterOf({ work }: Handoff, { of, ...notice }: Notice) {
  return { ...notice, tag: wordsTag(of ?? identityOf(work.request.requester)) };
}

/** Posts where the handoff began. */
export async function tellOrigin(tx: Tx, { delivery }: Services, handoff: Handoff, notice: Notice) {
  const { conversation, work } = handoff;
  await delivery.post(tx, { ...letterOf(handoff, notice), conversation, to: work.request.address });
}

/** Posts in the thread that the handoff opened, if there is one. */
export async function tellThere(tx: Tx, { delivery }: Services, handoff: Handoff, notice: Notice) {
  const { linked: conversation, work } = handoff;
  if (!conversation || !work.there) return;
  await delivery.post(tx, { ...letterOf(handoff, notice), conversation, to: work.there });
}

/** Tells the requester where their request has gone, and exactly what went with it. */
export function announcement({ kind, work }: Handoff): string {
  const [from, to, reason] = [bold(work.from), bold(work.to), quote(work.reason)];
  // In a thread that another handoff opened, the readers are not the requester.
  const name = work.request.origin ? "the requester's name" : "your name";
  switch (kind) {
    case "ask":
      return `${from} asked ${to}${work.remote ? ", on another hub" : ""}:\n\n${reason}`;
    case "channel":
      return `${from} passed this to ${to}, in another channel, with ${name} and this brief alone:\n\n${reason}\n\nThe outcome will come back here.`;
    case "person": {
      const back = `${from} is silent until someone sends \`/resume\`.`;
      return work.away
        ? `${from} called in ${to}, with ${name} and this brief:\n\n${reason}\n\nWhat you write here is now relayed to their channel, and their answers to you. ${back}`
        : `${from} called in ${to}:\n\n${reason}\n\n${back}`;
    }
  }
}
