import { identityOf, splitIdentity, textOf } from "../../protocol/index.ts";
import type { Queries, Tx } from "../../store/db.ts";
import { messagesBefore } from "../../store/events.ts";
import {
  type Handoff,
  lockHandoff,
  openFrom,
  openIn,
  type Relayed,
  saveHandoff,
} from "../../store/handoffs.ts";
import { arrive, keyOf, replaceItem, type Turn, waitingIn } from "../../store/inbox.ts";
import type { Acted, Command, Run, Services } from "../hub.ts";
import { isIn } from "../routes.ts";
import { closeHandoff } from "./close.ts";
import { bold, quote, tellOrigin, tellThere } from "./notices.ts";
import { MINUTE, openHandoff } from "./open.ts";
import { mentionsOn, type TargetOf } from "./targets.ts";
import { openThread } from "./thread.ts";

/** How far back the log is searched for an answer. */
const RECENT_MESSAGES = 200;

export async function handToPerson(
  tx: Tx,
  services: Services,
  run: Run,
  target: TargetOf<"person">,
  reason: string,
): Promise<Acted> {
  const { name: to, minutes } = target;
  const channel = isIn(run.conversation, target.channel) ? undefined : target.channel;
  const away = channel ? true : undefined;
  const opening = { kind: "person", to, reason, away, ms: minutes * MINUTE } as const;
  const handoff = await openHandoff(tx, services, run, opening);
  if (channel) {
    const readers = run.request.origin ? "the team that works on it" : "the requester";
    const advice = `Your replies here are relayed to ${readers} under your name, and theirs to you. To hand back, mention me with \`/resume\`.`;
    const mentions = mentionsOn(splitIdentity(channel).platform, target);
    await openThread(tx, services, handoff, { channel, advice, mentions });
  }
  // What came in while the agent was deciding is for the people too.
  for (const { key, item } of await waitingIn(tx, handoff.conversation)) {
    if (item.kind !== "turn" || item.request.parent) continue;
    await replaceItem(tx, key, { kind: "note", message: item.message });
    await relayOut(tx, services, handoff, item);
  }
  return { pending: `${to} has been called in. You are silent until they hand back.` };
}

/** The open handoff to people that a conversation is one end of. */
export async function withPeople(db: Queries, conversation: string) {
  const own = (await openFrom(db, conversation)).find(({ kind }) => kind === "person");
  const handoff = own ?? (await openIn(db, conversation));
  return handoff?.kind === "person" ? handoff : undefined;
}

/** Keeps a message from the agent while people have the conversation, and relays it to them. */
export async function divert(tx: Tx, services: Services, conversation: string, turn: Turn) {
  const handoff = await withPeople(tx, conversation);
  if (!handoff) return false;
  // Another bot's answer to a relayed message would be relayed in turn.
  if (turn.message.author?.bot) return true;
  if (handoff.conversation === conversation) await relayOut(tx, services, handoff, turn);
  else await relayBack(tx, services, handoff, turn);
  return true;
}

function relayed({ message, request, attachments = [] }: Turn): Relayed {
  const words = textOf(message).trim();
  const files = attachments.length > 0 && "(With a file, which is not relayed.)";
  const parts = [`${bold(request.requester.name)}:`, words && quote(words), files];
  const authors = [request.requester, message.forwardedFrom ?? []].flat();
  return { text: parts.filter(Boolean).join("\n\n"), quotes: authors.map(identityOf) };
}

async function relayOut(tx: Tx, services: Services, { id, work }: Handoff, turn: Turn) {
  const handoff = work.away && (await lockHandoff(tx, id));
  if (!handoff) return;
  if (handoff.linked) return tellThere(tx, services, handoff, relayed(turn));
  const held = [...(handoff.work.held ?? []), relayed(turn)];
  if (held.length > services.config.limits.waitingMessages) {
    const text = `I have not reached ${bold(work.to)} yet. Send that again later.`;
    return tellOrigin(tx, services, handoff, { text });
  }
  await saveHandoff(tx, { ...handoff, work: { ...handoff.work, held } });
}

/** The answer enters the first conversation's log too, for its agent and its API client. */
async function relayBack(tx: Tx, services: Services, handoff: Handoff, turn: Turn) {
  await tellOrigin(tx, services, handoff, relayed(turn));
  const { id, content, forwardedFrom } = turn.message;
  const { requester: author, address } = turn.request;
  const source = keyOf(address, id);
  const copy = {
    key: `${handoff.id} < ${source}`,
    conversation: handoff.conversation,
    identity: identityOf(author),
    quotes: source,
  };
  const message = { id, role: "user", content, author, forwardedFrom } as const;
  await arrive(tx, copy, { state: "waiting", item: { kind: "note", message } });
}

/** When someone last spoke, provided that anyone but the requester has since the handoff. */
export async function lastHeard(tx: Tx, { conversation, at: since, work }: Handoff) {
  // The queue is read first, so that a message on its way into the log is in one of the two.
  const waiting = await waitingIn(tx, conversation);
  const events = await messagesBefore(tx, conversation, Number.MAX_SAFE_INTEGER, RECENT_MESSAGES);
  const said = [
    ...waiting.flatMap(({ item }) => ("message" in item ? { ...item, at: tx.now } : [])),
    ...events.filter((event) => event.type === "agent.message.created"),
  ].flatMap(({ message: { author }, at }) =>
    author && !author.bot && at >= since ? { at, by: identityOf(author) } : [],
  );
  const answered = said.some(({ by }) => by !== identityOf(work.request.requester));
  return answered ? said[0]?.at : undefined;
}

export const resumeCommand: Command = {
  name: "resume",
  description: "Hand a conversation that people took over back to its agent",
  async run({ tx, hub, author, role, conversation }) {
    const handoff = conversation && (await withPeople(tx, conversation.id));
    if (!handoff) {
      return "Nobody has taken this conversation over. In a thread, mention me with `/resume`.";
    }
    const actor = identityOf(author);
    if (role === "guest" && actor !== identityOf(handoff.work.request.requester)) {
      return "A guest can hand back only their own request.";
    }
    await closeHandoff(tx, hub, handoff, {
      state: "resolved",
      outcome: "Someone handed the conversation back.",
      shown: `${author.name} handed the conversation back.`,
      authors: [actor],
      actor,
    });
    return "";
  },
};
