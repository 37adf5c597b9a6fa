import { type ErrorShape, textOf } from "../protocol/index.ts";
import { guardConversation } from "../store/conversations.ts";
import type { Tx } from "../store/db.ts";
import {
  type Arrival,
  arrive,
  countWaiting,
  type Item,
  postpone,
  type Turn,
} from "../store/inbox.ts";
import type { Hub } from "./hub.ts";

/** Puts what a person has sent into a conversation's queue, or gives the limit that it is over. */
export async function enqueue(
  tx: Tx,
  hub: Pick<Hub, "config" | "features">,
  entry: Arrival & { conversation: string; dueAt?: number },
  item: Item,
): Promise<ErrorShape | undefined> {
  const { conversation, dueAt } = entry;
  const { messageCharacters, waitingMessages } = hub.config.limits;
  if ("message" in item && textOf(item.message).length > messageCharacters) {
    const message = `That message is over ${messageCharacters} characters. Send a shorter one.`;
    return { code: "too_large", message };
  }
  await guardConversation(tx, conversation);
  if ((await countWaiting(tx, conversation)) >= waitingMessages) {
    const message = `${waitingMessages} messages are already waiting here. Send that one again later.`;
    return { code: "queue_full", message };
  }
  if (dueAt) await postpone(tx, conversation, dueAt);
  const diverted = item.kind === "turn" && (await isDiverted(tx, hub, conversation, item));
  const queued: Item = diverted ? { kind: "note", message: item.message } : item;
  await arrive(tx, entry, { state: "waiting", item: queued, dueAt });
  return undefined;
}

async function isDiverted(
  tx: Tx,
  hub: Pick<Hub, "config" | "features">,
  conversation: string,
  turn: Turn,
) {
  for (const feature of hub.features) {
    if (await feature.divert?.(tx, conversation, turn)) return true;
  }
  return false;
}
