import { type Event, type Message, withoutReasoning } from "../protocol/index.ts";
import { dropBlob, dropFiles } from "../store/blobs.ts";
import { lockConversation } from "../store/conversations.ts";
import type { Tx } from "../store/db.ts";
import { copiesIn, dropDerived, dropSnapshotTexts } from "../store/erasure.ts";
import { append, eventAt, rewrite } from "../store/events.ts";
import { reindex } from "../store/passages.ts";
import { hold } from "../store/runs.ts";
import { summarisedSince } from "../store/summaries.ts";
import { blank, withoutPost } from "./blank.ts";

// Copies do not say whose words they hold, so all of a kind go that were made after a time.

/** A message that has lost words. */
export type Loss = Pick<Event, "seq" | "at">;

/** Rewrites an event's message if `change` gives another, and gives whether it did. */
export async function rewriteMessage(
  tx: Tx,
  conversation: string,
  event: Event,
  change: (message: Message) => Message | undefined,
): Promise<boolean> {
  if (event.type !== "agent.message.created") return false;
  const message = change(event.message);
  if (!message) return false;
  await rewrite(tx, conversation, { ...event, message });
  if (message.content !== event.message.content) await dropFiles(tx, event.message);
  return true;
}

/** Brings the index and the summary in line with messages that have lost words, given in order. */
export async function followLosses(tx: Tx, id: string, losses: Loss[]) {
  const [first] = losses;
  if (!first) return;
  // From the end, so that an answer is not taken for one that has no question.
  for (const { seq } of losses.toReversed()) await reindex(tx, id, seq);
  if (await summarisedSince(tx, id, first.seq)) await dropDerived(tx, id, first.at);
  await append(tx, id, [{ type: "agent.memory.updated", change: "erased" }]);
}

/** Drops the copies of posts that may show their words, and gives the time of the first. */
export async function dropPosts(tx: Tx, id: string, identities: string[], since: number) {
  const { account = "" } = (await lockConversation(tx, id)) ?? {};
  const change = (message: Message) => withoutPost(message, account, identities);
  const losses: Loss[] = [];
  for (const seq of await copiesIn(tx, id, "posts", since)) {
    const event = await eventAt(tx, id, seq);
    if (event && (await rewriteMessage(tx, id, event, change))) losses.push({ seq, at: event.at });
  }
  await followLosses(tx, id, losses);
  return losses[0]?.at;
}

/**
 * Drops what a conversation has copied from memory: tool results, reasoning and the texts of its
 * snapshots. A run in progress holds them too, so it loses its hold and resumes from the log.
 */
export async function dropCopies(tx: Tx, id: string, since = 0): Promise<void> {
  const conversation = await lockConversation(tx, id);
  for (const seq of await copiesIn(tx, id, "memory", since)) {
    const event = await eventAt(tx, id, seq);
    if (event?.type === "agent.message.created" && event.step) {
      await rewrite(tx, id, withoutReasoning(event));
    }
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
