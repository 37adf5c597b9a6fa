import { type Exchange, exchangesOf, tokensOf } from "../agent/exchanges.ts";
import type { Services } from "../hub/hub.ts";
import { type Event, HubError, type Snapshot } from "../protocol/index.ts";
import { type Audience, audienceOf } from "../store/audience.ts";
import { type Conversation, getConversation, lockConversation } from "../store/conversations.ts";
import { isRefusal, type Queries, type Tx } from "../store/db.ts";
import { append, promptEvents } from "../store/events.ts";
import { type Fact, factsFor, wasForgotten } from "../store/facts.ts";
import { saveSummary, servedOutsider } from "../store/summaries.ts";
import { joined, knownFacts, summaryBlock } from "./blocks.ts";
import { keyOf, remember } from "./facts.ts";
import { isDoubtful, speakerOf } from "./sources.ts";
import { askForSummary, type Job } from "./summary-call.ts";

/** The window grows past the first of these and falls back to the second: a call in 12 turns. */
const FULL = { messages: 28, share: 0.6, events: 300 };
const KEPT = { messages: 6, share: 0.25, events: 100 };
/** The most of the log that one call sums up, when summaries have fallen behind. */
const BATCH_EVENTS = 1000;

/** How many of the first exchanges in a window are to be summed up now. */
export function dueIn(exchanges: Exchange[], { tokens, from }: Snapshot) {
  const last = exchanges.at(-1)?.from ?? 0;
  const size = { messages: 0, share: 0, events: 0 };
  const exceeds = (limit: typeof size) =>
    size.messages > limit.messages || size.share > limit.share || size.events > limit.events;
  let kept = 0;
  for (const exchange of exchanges.toReversed()) {
    size.messages += exchange.lines.filter((line) => line.role !== "tool").length;
    size.share += tokensOf(exchange.lines) / tokens;
    size.events = last - exchange.from;
    if (kept === 0 || (!exceeds(KEPT) && exchange.from >= from)) kept++;
  }
  const overflowed = (exchanges[0]?.from ?? from) < from;
  return exceeds(FULL) || overflowed ? exchanges.length - kept : 0;
}

/** Sums up one batch of a conversation, if one is due. Gives whether it did. */
export async function summarise(services: Services, job: Job, signal: AbortSignal) {
  const { db } = services;
  const conversation = await getConversation(db, job.conversation);
  if (!conversation) return false;
  const { id } = conversation;
  const { log, exchanges, due } = await nextBatch(db, conversation, job.snapshot);
  if (due === 0) return false;

  const audience = await audienceOf(db, conversation);
  const known = await factsFor(db, audience);
  // Another conversation's facts would outlast an erasure there, and a tool's would lose their label.
  const own = known.filter((fact) => fact.conversation === id && fact.origin !== "tool");
  const { summary, facts, count } = await askForSummary(services, job, {
    background: joined(
      summaryBlock(conversation.summary),
      knownFacts(own, { log, conversation }).known,
    ),
    batch: exchanges.slice(0, due),
    signal,
  });
  if (!summary) throw new HubError("model_refused", "The model gave no whole summary.");

  const next = exchanges[count]?.from ?? conversation.windowFrom;
  return db.transact(async (tx) => {
    await lockConversation(tx, id);
    if (!(await saveSummary(tx, conversation, summary, next))) return false;
    await append(tx, id, [{ type: "agent.memory.updated", change: "summarised" }]);
    // A handoff's brief must not set the facts of the channel that it came to.
    if (await servedOutsider(tx, id, conversation.windowFrom, next)) return true;
    for (const fact of facts) await keepFact(tx, id, { audience, known, log }, fact);
    return true;
  });
}

/** Reads on past a stretch that holds too little, as after pruning, an erasure or one huge run. */
async function nextBatch(db: Queries, { id, windowFrom, version }: Conversation, last: Snapshot) {
  for (let events = BATCH_EVENTS; ; events *= 2) {
    const to = Math.min(version, windowFrom + events);
    const log = await promptEvents(db, id, windowFrom, to);
    const exchanges = exchangesOf(log);
    const due = dueIn(exchanges, last);
    if (due > 0 || to === version) return { log, exchanges, due };
  }
}

async function keepFact(
  tx: Tx,
  conversation: string,
  { audience, known, log }: { audience: Audience; known: Fact[]; log: Event[] },
  { key: given, value }: Pick<Fact, "key" | "value">,
): Promise<void> {
  const key = keyOf(given);
  // What was noted on purpose, or elsewhere since these messages began, may be newer than they are.
  const stands = (old: Fact) =>
    old.origin !== "summary" ||
    old.value === value ||
    (old.conversation !== conversation && old.at >= (log[0]?.at ?? 0));
  if (known.some((old) => old.key === key && stands(old))) return;
  if (isDoubtful({ key, value }, log) || (await wasForgotten(tx, audience, key))) return;
  const identity = speakerOf({ key, value }, log) ?? "hub";
  const fact = { key, value, origin: "summary", identity, conversation } as const;
  try {
    await remember(tx, audience, fact, known);
    await append(tx, conversation, [{ type: "agent.memory.updated", change: "remembered", key }]);
  } catch (error) {
    // It was changed meanwhile, or there is no room.
    if (!isRefusal(error)) throw error;
  }
}
