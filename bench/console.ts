import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { createClient } from "../src/api/client.ts";
import { type EventBody, identityOf, systemClock } from "../src/protocol/index.ts";
import { createHub } from "../src/start/hub.ts";
import { openChannel } from "../src/store/channels.ts";
import { openConversation } from "../src/store/conversations.ts";
import type { Tx } from "../src/store/db.ts";
import { append } from "../src/store/events.ts";
import { meet } from "../src/store/identities.ts";
import { newId } from "../src/store/ids.ts";
import { indexBatch } from "../src/store/recall.ts";
import { endRun, hold, insertRun } from "../src/store/runs.ts";
import { openSqlite } from "../src/store/sqlite.ts";

const WEEK_MS = 7 * 86_400_000;
const BATCH = 100;
const EVENTS_IN_TURN = 5;
const ROUNDS = 5;

export interface Sizes {
  conversations: number;
  /** In the one long conversation. */
  events: number;
}

/** One plain turn of person `n`, in their own DM. Gives the conversation. */
async function turn(tx: Tx, n: number, question: string): Promise<string> {
  const platform = n % 2 ? "slack" : "telegram";
  const author = { platform, id: `U${n}`, name: `Person ${n}` };
  const address = { platform, account: "bot", channel: `D${n}`, dm: true };
  const agent = "assistant";
  await meet(tx, author);
  const channel = await openChannel(tx, address, identityOf(author));
  const conversation = await openConversation(tx, {
    channel: channel.id,
    address,
    firstAgent: agent,
  });
  const run = newId("run", tx.now);
  const usage = { input: 400, cached: 0, output: 40, cost: 0 };
  const answer = "It left the warehouse **today**.\n\n- Carrier: post\n- Due: `Friday`";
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
  await insertRun(tx, {
    id: run,
    conversation,
    request: { requester: author, address },
    firstSeq: seq,
  });
  await endRun(tx, run, "answered", seq + EVENTS_IN_TURN - 1);
  await hold(tx, conversation, null, null);
  return conversation;
}

/** Writes a week of made-up history into a data folder, and gives the long conversation's id. */
export async function fillStore(folder: string, { conversations, events }: Sizes): Promise<string> {
  const turns = conversations - 1 + events / EVENTS_IN_TURN;
  let now = Date.now() - WEEK_MS;
  const db = await openSqlite(folder, { ...systemClock, now: () => now });
  let long = "";
  for (let first = 1; first <= turns; first += BATCH) {
    await db.transact(async (tx) => {
      for (let n = first; n < first + BATCH && n <= turns; n++) {
        now += Math.floor(WEEK_MS / turns);
        long = await turn({ ...tx, now }, Math.min(n, conversations), `Where is order A${n}?`);
      }
    });
  }
  while (await indexBatch(db));
  await db.close();
  return long;
}

/** The median time of each of the console's queries over HTTP, against a hub with a large store. */
export async function timeConsole(sizes: Sizes = { conversations: 100_000, events: 10_000 }) {
  const dataDir = mkdtempSync(join(tmpdir(), "partyline-bench-"));
  try {
    const long = await fillStore(dataDir, sizes);
    const hub = await createHub({ config: { dataDir, port: 0, logLevel: "silent" } });
    return await timeQueries(createClient(hub), long).finally(hub.stop);
  } finally {
    rmSync(dataDir, { recursive: true, force: true });
  }
}

async function timeQueries(client: ReturnType<typeof createClient>, long: string) {
  const queries = {
    "Conversations, first page": "/v1/conversations",
    "Conversations, six days back": `/v1/conversations?before=${Date.now() - (WEEK_MS / 7) * 6}~z`,
    "Conversations of a platform that has none": "/v1/conversations?platform=discord",
    "Conversations that are running": "/v1/conversations?running=true",
    "Search for a rare word": "/v1/conversations?q=A77",
    "Search for a common word": "/v1/conversations?q=order",
    "Search for part of every name": "/v1/conversations?q=person",
    "The long conversation's last events": `/v1/conversations/${long}/events?limit=200`,
    "The long conversation's first events": `/v1/conversations/${long}/events?limit=200&before=201`,
    "The long conversation's state": `/v1/agents/assistant/conversations/${long}/state`,
    "The long conversation's runs": `/v1/runs?conversation=${long}`,
    "Runs, first page": "/v1/runs",
    "Runs with an ending that none has": "/v1/runs?ending=failed",
    People: "/v1/identities",
    Channels: "/v1/channels?dm=false",
    Overview: "/v1/overview",
    "Overview with a week's charts": "/v1/overview?range=week",
  };
  const results: { query: string; ms: number }[] = [];
  for (const [query, path] of Object.entries(queries)) {
    const times: number[] = [];
    while (times.length < ROUNDS) {
      const began = performance.now();
      await client.request("GET", path);
      times.push(performance.now() - began);
    }
    const median = times.sort((a, b) => a - b)[ROUNDS >> 1] ?? 0;
    results.push({ query, ms: Number(median.toFixed(1)) });
  }
  return results;
}

if (process.argv[1] === fileURLToPath(import.meta.url)) console.table(await timeConsole());
