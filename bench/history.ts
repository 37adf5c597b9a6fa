import { type Author, type EventBody, identityOf, systemClock } from "../src/protocol/index.ts";
import { openChannel } from "../src/store/channels.ts";
import { openConversation } from "../src/store/conversations.ts";
import type { Tx } from "../src/store/db.ts";
import { append } from "../src/store/events.ts";
import { meet } from "../src/store/identities.ts";
import { newId } from "../src/store/ids.ts";
import { indexBatch } from "../src/store/recall.ts";
import { endRun, hold, insertRun } from "../src/store/runs.ts";
import { openSqlite } from "../src/store/sqlite.ts";

export const WEEK_MS = 7 * 86_400_000;
const BATCH = 1000;
const EVENTS_IN_TURN = 5;

/** One plain turn in a person's DM. */
interface Past {
  author: Author;
  thread?: string;
  question: string;
  answer: string;
}

/**
 * Writes a week of made-up turns into a data folder, has the hub's own indexer index them, and gives
 * the last one's conversation.
 */
export async function writeHistory(dataDir: string, turns: number, turnAt: (n: number) => Past) {
  let now = Date.now() - WEEK_MS;
  const db = await openSqlite(dataDir, { ...systemClock, now: () => now });
  let last = "";
  for (let first = 0; first < turns; first += BATCH) {
    await db.transact(async (tx) => {
      for (let n = first; n < Math.min(turns, first + BATCH); n++) {
        now += Math.floor(WEEK_MS / turns);
        last = await writeTurn({ ...tx, now }, turnAt(n));
      }
    });
  }
  while (await indexBatch(db));
  await db.close();
  return last;
}

/** A conversation each for many people, the last of them long. Gives that one's id. */
export function writeCrowd(dataDir: string, sizes: { conversations: number; events: number }) {
  const { conversations, events } = sizes;
  return writeHistory(dataDir, conversations - 1 + events / EVENTS_IN_TURN, (n) => {
    const person = Math.min(n + 1, conversations);
    const platform = person % 2 ? "slack" : "telegram";
    return {
      author: { platform, id: `U${person}`, name: `Person ${person}` },
      question: `Where is order A${n + 1}?`,
      answer: "It left the warehouse **today**.\n\n- Carrier: post\n- Due: `Friday`",
    };
  });
}

async function writeTurn(tx: Tx, { author, thread, question, answer }: Past): Promise<string> {
  const { platform, id } = author;
  const address = { platform, account: "hub", channel: id, thread, dm: true };
  const agent = "assistant";
  await meet(tx, author);
  const { id: channel } = await openChannel(tx, address, identityOf(author));
  const conversation = await openConversation(tx, { channel, address, firstAgent: agent });
  const run = newId("run", tx.now);
  const usage = { input: 400, cached: 0, output: 40, cost: 0 };
  const bodies: EventBody[] = [
    { type: "agent.run.started", agent, requester: author },
    {
      type: "agent.message.created",
      message: { id: `${run}_1`, role: "user", content: question, author, address },
    },
    {
      type: "agent.message.created",
      message: { id: `${run}_2`, role: "assistant", content: answer, agent },
    },
    { type: "agent.state.snapshotted", agent },
    { type: "agent.run.finished", reason: "answered", usage },
  ];
  await hold(tx, conversation, run, "bench");
  const [{ seq } = { seq: 1 }] = await append(tx, conversation, bodies, { run, owner: "bench" });
  const request = { requester: author, address };
  await insertRun(tx, { id: run, conversation, request, firstSeq: seq });
  await endRun(tx, run, "answered", seq + EVENTS_IN_TURN - 1);
  await hold(tx, conversation, null, null);
  return conversation;
}
