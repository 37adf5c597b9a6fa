import type { Hub } from "../hub/hub.ts";
import type { Event } from "../protocol/index.ts";
import { dropApprovalsOf } from "../store/approvals.ts";
import { channelsSharing } from "../store/audience.ts";
import { audit } from "../store/audit.ts";
import {
  type Conversation,
  getConversation,
  lockConversation,
  startAfresh,
} from "../store/conversations.ts";
import type { Tx } from "../store/db.ts";
import {
  conversationsIn,
  dropBlobsOf,
  dropDerived,
  dropLetters,
  eraseRecords,
  prunedAround,
  shownIn,
} from "../store/erasure.ts";
import { append, logOf, rewrite } from "../store/events.ts";
import { type Footprint, lockFootprint } from "../store/footprint.ts";
import { takeForks } from "../store/forks.ts";
import { conversationsWaiting, replaceItem, waitingIn } from "../store/inbox.ts";
import { eraseLetters } from "../store/outbox.ts";
import { dropPassages } from "../store/passages.ts";
import { lockPeople } from "../store/people.ts";
import { stopRun } from "../store/runs.ts";
import { requestScrub } from "../store/scrub.ts";
import { blank, isTheirs, subjectIn, withoutPost, withoutTraces } from "./blank.ts";
import { dropCopies, dropPosts, followLosses, type Loss, rewriteMessage } from "./copies.ts";

/** Outside a run, these do not say whose words they hold. */
const UNSIGNED: Event["type"][] = ["agent.memory.updated", "agent.handoff"];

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
  tx.notify({ type: "erased" });
  return identities;
}

/** First what is theirs, then the copies of it. Gives the channels that held any. */
async function eraseIdentities(tx: Tx, hub: Hub, identities: string[]): Promise<string[]> {
  const footprint = await lockFootprint(tx, identities);
  // Before a feature withdraws them, which would post their cards once more.
  await dropApprovalsOf(tx, identities);
  // Now, while features can still read what they need to find their own rows.
  for (const feature of hub.features) await feature.erasing?.(tx, identities);

  /** Since when each channel has held their words. */
  const held = new Map<string, number>();
  async function note(channel: string, at: number | undefined) {
    if (at === undefined || at >= (held.get(channel) ?? Infinity)) return;
    for (const sharing of await channelsSharing(tx, channel)) held.set(sharing, at);
  }

  for (const id of [...footprint.conversations].sort()) {
    const conversation = await lockConversation(tx, id);
    if (conversation) await note(conversation.channel, await eraseIn(tx, conversation, footprint));
  }
  for (const { id, channel, since } of await prunedAround(tx, identities)) {
    await dropDerived(tx, id, since);
    await note(channel, since);
  }
  // There, any post of the bot's may have shown them, and anyone may have quoted that post.
  const shown = new Map(held);
  for (const { channel, at } of await shownIn(tx, identities)) {
    shown.set(channel, Math.min(at, shown.get(channel) ?? at));
  }
  for (const [channel, at] of shown) {
    for (const id of await conversationsIn(tx, channel))
      await note(channel, await dropPosts(tx, id, identities, at));
  }
  for (const [channel, at] of held) {
    for (const id of await conversationsIn(tx, channel)) await dropCopies(tx, id, at);
  }
  await clearWaiting(tx, footprint, new Set(shown.keys()));
  await dropLetters(tx, new Set([...identities, ...held.keys()]));
  for (const id of identities) await eraseRecords(tx, id);
  return [...held.keys()];
}

/** Gives the time of the first message that held their words, if any did. */
async function eraseIn(tx: Tx, conversation: Conversation, footprint: Footprint) {
  const { id, run, version } = conversation;
  const subject = subjectIn(conversation, footprint);
  const unsigned: Event[] = [];
  const losses: Loss[] = [];
  for await (const event of logOf(tx, id)) {
    const { seq, at, type } = event;
    if (isTheirs(subject, event)) {
      const blanked = blank(event);
      // An earlier erasure has seen to it.
      if (!blanked || JSON.stringify(blanked) === JSON.stringify(event)) continue;
      await rewrite(tx, id, blanked);
      if (type === "agent.message.created") losses.push({ seq, at });
    } else if (await rewriteMessage(tx, id, event, (it) => withoutTraces(it, footprint))) {
      losses.push({ seq, at });
    } else if (!event.run && UNSIGNED.includes(type)) unsigned.push(event);
  }
  if (run && (subject.dm || subject.runs.has(run))) await stopRun(tx, run);

  if (subject.dm) {
    await dropPassages(tx, id, 0, version);
    await dropBlobsOf(tx, id);
    await eraseLetters(tx, id);
    await startAfresh(tx, id, version + 1);
    await append(tx, id, [{ type: "agent.memory.updated", change: "erased" }]);
    return 0;
  }
  const since = losses[0]?.at;
  for (const event of unsigned) {
    if (event.at >= (since ?? Infinity)) await rewrite(tx, id, blank(event) ?? event);
  }
  await followLosses(tx, id, losses);
  return since;
}

/** Other people's messages that are not in the log yet. */
async function clearWaiting(tx: Tx, footprint: Footprint, shown: Set<string>): Promise<void> {
  for (const id of await conversationsWaiting(tx)) {
    const { channel = "", account = "" } = (await getConversation(tx, id)) ?? {};
    for (const { key, item } of await waitingIn(tx, id)) {
      if (item.kind === "reset") continue;
      const message =
        withoutTraces(item.message, footprint) ??
        (shown.has(channel) && withoutPost(item.message, account, footprint.identities));
      if (!message) continue;
      const files = message.content !== item.message.content && { attachments: undefined };
      await replaceItem(tx, key, { ...item, message, ...files });
    }
  }
}
