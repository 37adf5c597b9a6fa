import { identityOf } from "../../protocol/index.ts";
import type { Tx } from "../../store/db.ts";
import type { Handoff } from "../../store/handoffs.ts";
import type { Letter } from "../delivery/index.ts";
import type { Services } from "../hub.ts";
import { literal } from "../markup.ts";
import { mentionsOn, targetNamed } from "./targets.ts";

export const bold = (name: string) => `**${literal(name)}**`;

/** Someone's Markdown, set off so that none of it can pass for the hub's own words. */
export function quote(text: string): string {
  return text.trim().replace(/^/gm, "> ");
}

type Notice = Pick<Letter, "id" | "text" | "quotes" | "mentions" | "buttons" | "replaces">;

/** Posts where the handoff began. */
export async function tellOrigin(tx: Tx, { delivery }: Services, handoff: Handoff, notice: Notice) {
  const { conversation, work } = handoff;
  await delivery.post(tx, { ...notice, conversation, to: work.request.address });
}

/** Posts in the thread that the handoff opened, if there is one. */
export async function tellThere(tx: Tx, { delivery }: Services, handoff: Handoff, notice: Notice) {
  const { linked: conversation, work } = handoff;
  if (!conversation || !work.there) return;
  await delivery.post(tx, { ...notice, conversation, to: work.there });
}

/** Tells the requester where their request has gone, and exactly what went with it. */
export async function announce(tx: Tx, services: Services, handoff: Handoff): Promise<void> {
  const { state, work } = handoff;
  const { address, requester } = work.request;
  const target = targetNamed(services.config, work.to);
  // People who are called into this very channel are notified by the same post.
  const calling = target?.kind === "person" && !work.away && state === "open";
  await tellOrigin(tx, services, handoff, {
    text: announcement(handoff),
    quotes: [identityOf(requester)],
    mentions: calling ? mentionsOn(address.platform, target) : undefined,
  });
}

function announcement({ kind, work }: Handoff): string {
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

/** Tells both sides that a handoff has ended. Where it began, an agent that goes on does that. */
export async function tellEnding(
  tx: Tx,
  services: Services,
  handoff: Handoff,
  outcome: string,
  unannounced = false,
): Promise<void> {
  const { kind, state, work } = handoff;
  const { from, to, request, authors: quotes = [] } = work;
  const there = (text: string, ...more: string[]) =>
    tellThere(tx, services, handoff, { text, quotes: [...quotes, ...more] });
  const here = (text: string) => unannounced || tellOrigin(tx, services, handoff, { text, quotes });

  if (kind === "person") {
    await there(`${literal(outcome)} ${bold(from)} has taken over, and nothing more is relayed.`);
    await here(`${literal(outcome)} ${bold(from)} is answering again.`);
  } else if (state === "resolved") {
    const name = literal(request.requester.name);
    const text = `Resolved. This goes back to the conversation with ${name}:\n\n${quote(outcome)}`;
    await there(text, identityOf(request.requester));
  } else if (kind === "channel" || state === "stopped") {
    await there(`This handoff is closed. ${literal(outcome)}`);
    await here(`The handoff to ${bold(to)} is closed. ${literal(outcome)}`);
  }
}
