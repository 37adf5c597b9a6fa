import type { Hub } from "../hub/hub.ts";
import type { Event, Message } from "../protocol/index.ts";
import { channelsSharing } from "../store/audience.ts";
import { audit } from "../store/audit.ts";
import { dropBlob } from "../store/blobs.ts";
import { type Conversation, lockConversation, startAfresh } from "../store/conversations.ts";
import type { Queries, Tx } from "../store/db.ts";
import {
  channelsOf,
  conversationsIn,
  copiesIn,
  dropBlobsOf,
  dropDerived,
  dropLetters,
  dropSnapshotTexts,
  eraseRecords,
  type Footprint,
  footprintOf,
} from "../store/erasure.ts";
import { append, eventsAfter, rewrite } from "../store/events.ts";
import { takeForks } from "../store/forks.ts";
import { conversationsWaiting, replaceItem, waitingIn } from "../store/inbox.ts";
import { eraseLetters } from "../store/outbox.ts";
import { dropPassages, reindex } from "../store/passages.ts";
import { lockPeople } from "../store/people.ts";
import { hold, stopRun } from "../store/runs.ts";
import { requestScrub } from "../store/scrub.ts";
import { blank, isTheirs, type Subject, withoutTraces } from "./blank.ts";

const PAGE = 500;

/**
 * Erases a person on all their linked identities, and gives those. It is all or nothing. SQLite's
 * files are clean once `scrub` has run after the commit.
 */
export async function erase(tx: Tx, hub: Hub, identity: string, by: string): Promise<string[]> {
  const identities = await lockPeople(tx, identity);
  // A fork's summary does not say whose words it holds, so a fork goes whole, and its forks too.
  for (let next = identities; next.length > 0; ) {
    next = await takeForks(tx, await eraseIdentities(tx, hub, next));
  }
  await audit(tx, {
    action: "person.erased",
    actor: by,
    subject: identity,
    why: identities.includes(by) ? "They asked for it" : "An admin asked for it",
    detail: { identities },
  });
  await requestScrub(tx);
  return identities;
}

/** Gives the channels that could see their words. */
async function eraseIdentities(tx: Tx, hub: Hub, identities: string[]): Promise<Set<string>> {
  const footprint = await footprintOf(tx, identities);
  // First, while features can still read what they need to find their own rows.
  for (const feature of hub.features) await feature.erasing?.(tx, identities);

  const channels = new Set(await channelsOf(tx, identities));
  for (const id of [...footprint.conversations].sort()) {
    const conversation = await lockConversation(tx, id);
    if (!conversation || !(await eraseIn(tx, conversation, footprint))) continue;
    if (channels.has(conversation.channel)) continue;
    for (const channel of await channelsSharing(tx, conversation.channel)) channels.add(channel);
  }
  for (const channel of channels) {
    for (const id of await conversationsIn(tx, channel)) await dropCopies(tx, id);
  }
  await clearWaiting(tx, footprint);
  await dropLetters(tx, new Set([...identities, ...channels]));
  for (const id of identities) await eraseRecords(tx, id);
  return channels;
}

/** A conversation's whole log, a page at a time. */
export async function* logOf(db: Queries, conversation: string): AsyncGenerator<Event> {
  for (let after: number | undefined = 0; after !== undefined; ) {
    const page = await eventsAfter(db, conversation, after, PAGE);
    yield* page;
    after = page[PAGE - 1]?.seq;
  }
}

export function subjectIn({ dmWith }: Conversation, { identities, runs }: Footprint): Subject {
  return { identities, runs, dm: identities.includes(dmWith ?? "") };
}

/** Gives whether the conversation held anything of theirs. */
async function eraseIn(tx: Tx, conversation: Conversation, footprint: Footprint) {
  const { id, run, version } = conversation;
  const subject = subjectIn(conversation, footprint);
  const unsigned: Event[] = [];
  const messages: number[] = [];
  let found = subject.dm;
  for await (const event of logOf(tx, id)) {
    const changed = isTheirs(subject, event) ? blank(event) : traceless(event, footprint, found);
    if (changed) await rewrite(tx, id, changed);
    if (changed && messageIn(changed)?.content !== messageIn(event)?.content) {
      messages.push(event.seq);
    }
    if (!changed && !event.run && UNSIGNED.includes(event.type)) unsigned.push(event);
    found ||= changed !== undefined;
  }
  if (!found) return false;
  for (const event of unsigned) await rewrite(tx, id, blank(event) ?? event);

  if (subject.dm) {
    await dropPassages(tx, id, 0, version);
    await dropBlobsOf(tx, id);
    await eraseLetters(tx, id);
    await startAfresh(tx, id, version + 1);
  } else {
    // From the end, so that an answer is not taken for one that has no question.
    for (const seq of messages.toReversed()) await reindex(tx, id, seq);
    await dropDerived(tx, id);
  }
  if (run && (subject.dm || subject.runs.has(run))) await stopRun(tx, run);
  await append(tx, id, [{ type: "agent.memory.updated", change: "erased" }]);
  return true;
}

/** Outside a run, these do not say whose words they hold. */
const UNSIGNED: Event["type"][] = ["agent.memory.updated", "agent.handoff"];

function messageIn(event: Event): Message | undefined {
  return event.type === "agent.message.created" ? event.message : undefined;
}

function traceless(event: Event, footprint: Footprint, answered: boolean): Event | undefined {
  if (event.type !== "agent.message.created") return undefined;
  const message = withoutTraces(event.message, footprint, answered);
  return message && { ...event, message };
}

/**
 * Drops what a conversation has copied from others: memory's tool results and the texts of its
 * snapshots. A run in progress holds them in memory, so it loses its hold and resumes from the log.
 */
export async function dropCopies(tx: Tx, id: string): Promise<void> {
  const conversation = await lockConversation(tx, id);
  for (const seq of await copiesIn(tx, id)) {
    const [event] = await eventsAfter(tx, id, seq - 1, 1);
    if (event?.type !== "agent.tool.finished" || event.result.status === "pending") continue;
    const whole = event.result.status === "done" && event.result.whole;
    if (whole) await dropBlob(tx, whole.blob);
    await rewrite(tx, id, blank(event) ?? event);
  }
  await dropSnapshotTexts(tx, id);
  if (!conversation?.run) return;
  await hold(tx, id, conversation.run, null);
  tx.notify({ type: "inbox", conversation: id });
}

async function clearWaiting(tx: Tx, footprint: Footprint): Promise<void> {
  for (const conversation of await conversationsWaiting(tx)) {
    const answered = footprint.conversations.has(conversation);
    for (const { key, item } of await waitingIn(tx, conversation)) {
      if (item.kind === "reset") continue;
      const message = withoutTraces(item.message, footprint, answered);
      if (message) await replaceItem(tx, key, { ...item, message });
    }
  }
}
