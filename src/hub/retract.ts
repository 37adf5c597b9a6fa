import { type Address, withoutReasoning } from "../protocol/index.ts";
import { runThatPosted } from "../store/answers.ts";
import { findChannel } from "../store/channels.ts";
import { conversationAt } from "../store/conversations.ts";
import type { Tx } from "../store/db.ts";
import { append, eventsAfter, rewrite } from "../store/events.ts";
import { reindex } from "../store/passages.ts";
import { getRun } from "../store/runs.ts";

/** Takes an answer of the bot's out of the history, once someone has deleted any part of it. */
export async function retract(tx: Tx, address: Address, id: string): Promise<void> {
  const channel = await findChannel(tx, address);
  const conversation = channel && (await conversationAt(tx, channel.id, address));
  const posted = conversation && (await runThatPosted(tx, conversation, id));
  const run = posted ? await getRun(tx, posted) : undefined;
  if (!run?.lastSeq) return;

  const count = run.lastSeq - run.firstSeq + 1;
  for (const event of await eventsAfter(tx, run.conversation, run.firstSeq - 1, count)) {
    if (event.type !== "agent.message.created" || event.run !== run.id) continue;
    const { message } = event;
    if (message.role !== "assistant" || !message.content) continue;
    await append(tx, run.conversation, [
      { type: "agent.message.updated", message: message.id, deleted: true },
    ]);
    // Its tool calls stay, since they did happen.
    const emptied = { ...event, message: { ...message, content: "" } };
    await rewrite(tx, run.conversation, withoutReasoning(emptied));
    await reindex(tx, run.conversation, event.seq);
  }
}
