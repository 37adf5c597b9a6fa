import { type Conversation, lockConversation, startAfresh } from "../store/conversations.ts";
import type { Tx } from "../store/db.ts";
import { append, promptEvents } from "../store/events.ts";
import { newId } from "../store/ids.ts";
import { type Item, markTaken, waitingIn } from "../store/inbox.ts";
import { countCrash, getRun, hold, insertRun, isAlive, type StoredRun } from "../store/runs.ts";
import { commit } from "./commit.ts";
import type { Hub, Run } from "./hub.ts";
import { activeAgent } from "./routes.ts";
import { take } from "./take.ts";

/** The most events that a prompt is read from, however far the summary has fallen behind. */
export const WINDOW_EVENTS = 400;

export interface Claim extends Pick<StoredRun, "crashes" | "stopped"> {
  run: Run;
  /** The messages that started it are in the log. */
  joined: boolean;
}

/** Whether a run that so many processes have died with may be resumed now. A stop never waits. */
type MayResume = (crashes: number) => boolean;

/**
 * Makes this node the owner of a conversation's next run: an unfinished one, or else a new one for
 * the head of its queue. Gives a time instead if that message is not due yet.
 */
export async function claim(
  tx: Tx,
  hub: Hub,
  id: string,
  mayResume: MayResume,
): Promise<Claim | number | undefined> {
  const conversation = await lockConversation(tx, id);
  if (!conversation) return undefined;
  if (conversation.run) return resume(tx, hub, conversation, conversation.run, mayResume);

  const waiting = await waitingIn(tx, id);
  const [head] = waiting;
  if (!head) return undefined;
  if (head.item.kind !== "turn") {
    await markTaken(tx, head.key, await enterUnanswered(tx, id, head.item));
    return claim(tx, hub, id, mayResume);
  }
  if (head.dueAt > tx.now) return head.dueAt;

  const { request } = head.item;
  const stored = {
    id: newId("run", tx.now),
    conversation: id,
    request,
    firstSeq: conversation.version + 1,
  };
  await insertRun(tx, stored);
  const run = await own(tx, hub, conversation, stored);
  const { requester, parent } = request;
  await commit(tx, run, { type: "agent.run.started", agent: run.agent, requester, parent });
  return { run, crashes: 0, stopped: 0, joined: await take(tx, hub, run, waiting) };
}

async function resume(
  tx: Tx,
  hub: Hub,
  conversation: Conversation,
  id: string,
  mayResume: MayResume,
) {
  const { owner } = conversation;
  const crashed = owner !== null && owner !== hub.db.node;
  if (crashed && (await isAlive(tx, owner))) return undefined;
  const stored = await getRun(tx, id);
  if (!stored) return undefined;
  const crashes = stored.crashes + Number(crashed);
  const { stopped } = stored;
  if (!stopped && !mayResume(crashes)) return undefined;
  if (crashed) await countCrash(tx, id);
  return { run: await own(tx, hub, conversation, stored), crashes, stopped, joined: false };
}

async function own(
  tx: Tx,
  { db, config }: Hub,
  conversation: Conversation,
  { id, request, firstSeq }: Pick<StoredRun, "id" | "request" | "firstSeq">,
): Promise<Run> {
  await hold(tx, conversation.id, id, db.node);
  const { version, windowFrom } = conversation;
  const from = Math.min(firstSeq, Math.max(windowFrom, version - WINDOW_EVENTS));
  const log = from > version ? [] : await promptEvents(tx, conversation.id, from, version);
  const agent = activeAgent(config, conversation);
  return { id, owner: db.node, request, conversation, log, agent, role: "guest" };
}

async function enterUnanswered(tx: Tx, id: string, item: Exclude<Item, { kind: "turn" }>) {
  const [event] = await append(tx, id, [
    item.kind === "note"
      ? { type: "agent.message.created", message: item.message }
      : { type: "agent.memory.updated", change: "reset" },
  ]);
  if (event && item.kind === "reset") await startAfresh(tx, id, event.seq);
  return event?.seq;
}
