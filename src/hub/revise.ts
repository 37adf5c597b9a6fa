import type { Address, Message } from "../protocol/index.ts";
import { dropFiles } from "../store/blobs.ts";
import { guardConversation } from "../store/conversations.ts";
import type { Tx } from "../store/db.ts";
import { append, eventAt, rewrite } from "../store/events.ts";
import { copiesOf, type Item, keyOf, markIgnored, replaceItem } from "../store/inbox.ts";
import { reindex } from "../store/passages.ts";

/** Applies an edit, or without `text` a deletion, to a message and its quotes. It starts no run. */
export async function revise(tx: Tx, address: Address, id: string, text: string | undefined) {
  // A run may be taking the message just now, so it is looked up again under the lock.
  for (const copy of await copiesOf(tx, keyOf(address, id)))
    await guardConversation(tx, copy.conversation);
  for (const { key, conversation, item: waiting, seq } of await copiesOf(tx, keyOf(address, id))) {
    if (waiting) {
      const item: Item = JSON.parse(waiting);
      if (item.kind === "reset") continue;
      const message = revised(item.message, id, text);
      if (message) await replaceItem(tx, key, { ...item, message });
      else await markIgnored(tx, key, "Deleted before it was read");
      continue;
    }
    const event = await eventAt(tx, conversation, seq ?? 0);
    if (event?.type !== "agent.message.created" || event.hidden) continue;
    const message = revised(event.message, id, text);
    const blank = { ...withQuote(event.message, ""), content: "" };
    await rewrite(
      tx,
      conversation,
      message ? { ...event, message } : { ...event, message: blank, hidden: true },
    );
    if (!message) await dropFiles(tx, event.message);
    await append(tx, conversation, [
      { type: "agent.message.updated", message: event.message.id, deleted: !message },
    ]);
    await reindex(tx, conversation, event.seq);
  }
}

function revised(message: Message, id: string, text: string | undefined): Message | undefined {
  if (message.quoted?.id === id) return withQuote(message, text ?? "");
  // Its quote of that message has been erased.
  if (message.id !== id) return message;
  if (text === undefined) return undefined;
  const { content } = message;
  // A message's own words are its first part, ahead of its files.
  return {
    ...message,
    content: typeof content === "string" ? text : [{ type: "text", text }, ...content.slice(1)],
  };
}

/** A quote keeps its author even without text, since a summary may hold it until they are erased. */
function withQuote(message: Message, text: string): Message {
  return { ...message, quoted: message.quoted && { ...message.quoted, text } };
}
