import { headOf } from "../../agent/exchanges.ts";
import type { Config } from "../../config/schema.ts";
import { identityOf, type Message } from "../../protocol/index.ts";
import { channelChoice } from "../../store/channels.ts";
import { type Conversation, conversationAt, openConversation } from "../../store/conversations.ts";
import type { Queries, Tx } from "../../store/db.ts";
import { newId } from "../../store/ids.ts";
import { arrive } from "../../store/inbox.ts";
import type { Destination, Schedule } from "../../store/schedules.ts";
import type { Services } from "../hub.ts";
import { activeAgent, placeAt } from "../routes.ts";

/** How the threads of all jobs' occurrences begin. No platform's id has a space. */
export const JOB_THREADS = "schedule ";

/** An occurrence's conversation is a thread that only the hub knows. */
export const threadOf = (id: string, at: number) => `${JOB_THREADS}${id} ${at}`;

/** The occurrence that a conversation was opened for, if it was. */
export function occurrenceOf({ thread }: Pick<Conversation, "thread">) {
  if (!thread.startsWith(JOB_THREADS)) return undefined;
  const [, id = "", at] = thread.split(" ");
  return { id, at: Number(at) };
}

/** The agent that a new conversation at the destination would get. */
export async function agentAt(db: Queries, config: Config, { channel, address }: Destination) {
  return activeAgent(config, { ...placeAt(address), ...(await channelChoice(db, channel)) });
}

/**
 * Copies what a job has said into the destination's own conversation, where people answer it. A
 * channel where nobody has spoken to the bot needs none: a reply there brings the post along.
 */
export async function note(
  tx: Tx,
  { config }: Services,
  schedule: Schedule,
  text: string,
  agent?: string,
) {
  const { id, job, to } = schedule;
  if (!to) return;
  let conversation = await conversationAt(tx, to.channel, to.address);
  if (!conversation && !to.address.dm) return;
  conversation ??= await openConversation(tx, { ...to, firstAgent: await agentAt(tx, config, to) });
  const said = [
    { role: "user", content: `[A scheduled job ran: ${JSON.stringify(headOf(job.prompt, 300))}]` },
    { role: "assistant", content: text, agent },
  ] as const;
  for (const words of said) {
    // Outside a run, only the author tells an erasure whose words these are.
    const signed = { ...words, author: job.owner, meta: { schedule: id } };
    const message: Message = { ...signed, id: newId("msg", tx.now) };
    const arrival = { key: message.id, conversation, identity: identityOf(job.owner) };
    await arrive(tx, arrival, { state: "waiting", item: { kind: "note", message } });
  }
}
