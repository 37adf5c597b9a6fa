import { fork } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { monitorEventLoopDelay } from "node:perf_hooks";
import { fileURLToPath } from "node:url";
import { createHub, loadConfig } from "../src/index.ts";
import { nearest } from "../src/memory/nearest.ts";
import { estimateTokens, pause, systemClock } from "../src/protocol/index.ts";
import { audienceOf } from "../src/store/audience.ts";
import { openChannel } from "../src/store/channels.ts";
import { openConversation } from "../src/store/conversations.ts";
import type { Db, Tx } from "../src/store/db.ts";
import { append } from "../src/store/events.ts";
import { newId } from "../src/store/ids.ts";
import { arrive } from "../src/store/inbox.ts";
import { indexBatch, searchText } from "../src/store/recall.ts";
import { insertRun } from "../src/store/runs.ts";
import { openSqlite } from "../src/store/sqlite.ts";
import { putVector } from "../src/store/vectors.ts";
import { type Asked, startModel } from "../src/testing/index.ts";

const TOKEN = "memory-benchmark-token";
const VOCABULARY = 20_000;
const EXCHANGES_EACH = 100;
const PEOPLE = 500;
/** A person reads an answer before writing again, and a summary is done by then. */
const READING_MS = 25;
const ROUNDS = 10;
const ROUND_TURNS = 100;

/** Seeded words, a few of them very common and most of them rare, as in a language. */
function writer(seed: number) {
  const random = () => {
    seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0;
    return seed / 2 ** 32;
  };
  const word = () => `word${Math.floor(VOCABULARY ** random()).toString(36)}`;
  return { random, words: (count: number) => Array.from({ length: count }, word).join(" ") };
}

async function inFolder<T>(work: (folder: string) => Promise<T>): Promise<T> {
  const folder = mkdtempSync(join(tmpdir(), "partyline-memory-"));
  try {
    return await work(folder);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

const round = (value: number) => Number(value.toFixed(2));
const percentile = (values: number[], share: number) =>
  round(values.toSorted((a, b) => a - b)[Math.floor(values.length * share)] ?? 0);

/** The hub runs in a process of its own, so that its CPU is counted alone. */
async function startHub(folder: string, env: Record<string, string>) {
  const jiti = fileURLToPath(new URL("../node_modules/jiti/lib/jiti-cli.mjs", import.meta.url));
  const child = fork(jiti, [fileURLToPath(import.meta.url), "hub"], {
    cwd: folder,
    env: { ...env, PARTYLINE_PORT: "0", PARTYLINE_TOKEN: TOKEN, PARTYLINE_LOG_LEVEL: "error" },
  });
  const [url] = await once(child, "message");
  const headers = { authorization: `Bearer ${TOKEN}` };
  const post = (path: string, body: object) =>
    fetch(url + path, { method: "POST", headers, body: JSON.stringify(body) });
  return {
    /** Opens a conversation, and gives the function that takes a turn in it. */
    async open(user: string) {
      const made = await post("/v1/agents/assistant/conversations", { user });
      const path = `/v1/agents/assistant/conversations/${JSON.parse(await made.text()).id}`;
      const events = (await fetch(`${url}${path}/events`, { headers })).body?.getReader();
      return async (content: string) => {
        await (await post(`${path}/messages`, { content })).text();
        for (let text = ""; !text.includes("agent.run.finished"); ) {
          const bytes = (await events?.read())?.value;
          if (!bytes) throw new Error("The hub closed the event stream");
          text += Buffer.from(bytes).toString();
        }
      };
    },
    erase: (user: string) =>
      fetch(`${url}/v1/people/api:admin%2F${user}`, { method: "DELETE", headers }),
    async cpuMs(): Promise<number> {
      child.send("cpu");
      return (await once(child, "message"))[0];
    },
    stop: () => child.kill("SIGKILL") && once(child, "exit"),
  };
}

async function serve() {
  const config = await loadConfig({ env: process.env, cwd: "." });
  const hub = await createHub({ config: { ...config, budgets: { person: { tokens: 1e9 } } } });
  process.on("disconnect", () => process.exit());
  process.on("message", () => {
    const { user, system } = process.cpuUsage();
    process.send?.((user + system) / 1000);
  });
  process.send?.(hub.url);
}

/** One conversation of 80-character questions and 280-character answers. Summary calls count too. */
export async function measurePrompts(turns = 1000, readingMs = READING_MS) {
  const { words } = writer(1);
  let summaries = 0;
  const script = ({ said }: Asked) =>
    said.includes("[Summarise")
      ? `${words(80)}\nFACT topic ${summaries++}: ${words(4)}`
      : words(40);
  const model = await startModel(script);
  await inFolder(async (folder) => {
    const hub = await startHub(folder, model.env);
    const ask = await hub.open("ada");
    for (let turn = 0; turn < turns; turn++) {
      await ask(words(12));
      if (readingMs) await pause(systemClock, readingMs);
    }
    await hub.stop();
  });
  await model.close();
  const prompts = model.requests.map(({ body }) => JSON.stringify([body.tools, body.messages]));
  return {
    meanPromptTokens: Math.round(estimateTokens(prompts.join("")) / prompts.length),
    callsPerTurn: prompts.length / turns,
    repeatedPercent: repeatedIn(prompts),
  };
}

function repeatedIn(prompts: string[]): number {
  let repeated = 0;
  for (const [index, prompt] of prompts.entries()) {
    const previous = prompts[index - 1] ?? "";
    for (let at = 0; at < prompt.length && prompt[at] === previous[at]; at++) repeated++;
  }
  return round((100 * repeated) / prompts.join("").length);
}

/** Half of all conversations are one person's, which is the hard case for a search. */
const userOf = (conversation: number) => `user${conversation % 2 ? conversation % PEOPLE : 0}`;
const dmOf = (db: Db, user: string) =>
  audienceOf(db, { channel: "", thread: "", privateThread: 0, dmWith: `api:admin/${user}` });

async function addConversation(tx: Tx, n: number, words: (count: number) => string) {
  const author = { platform: "api", id: `admin/${userOf(n)}`, name: userOf(n) };
  const identity = `api:${author.id}`;
  const address = { platform: "api", account: "hub", channel: author.id, thread: `${n}`, dm: true };
  const channel = (await openChannel(tx, address, identity)).id;
  const conversation = await openConversation(tx, { channel, address, firstAgent: "assistant" });
  for (let exchange = 0; exchange < EXCHANGES_EACH; exchange++) {
    const id = newId("run", tx.now);
    const question = { id, role: "user", content: words(8), author } as const;
    const answer = { id, role: "assistant", content: words(16), agent: "assistant" } as const;
    const type = "agent.message.created";
    await append(tx, conversation, [
      { type, message: question },
      { type, message: answer },
    ]);
    const seq = exchange * 2 + 1;
    await arrive(tx, { key: id, conversation, identity }, { state: "taken", seq });
    await insertRun(tx, {
      id,
      conversation,
      request: { requester: author, address },
      firstSeq: seq,
    });
  }
}

/** Writes messages straight into a store, and has the hub's own indexer index them. */
async function fill(folder: string, messages: number): Promise<Db> {
  const db = await openSqlite(join(folder, "data"), systemClock);
  const { words } = writer(2);
  for (let n = 0; n < messages / (2 * EXCHANGES_EACH); n += 10) {
    await db.transact(async (tx) => {
      for (let more = 0; more < 10; more++) await addConversation(tx, n + more, words);
    });
  }
  while (await indexBatch(db));
  return db;
}

/** The hub's CPU for a turn on an empty and on a full store, in alternating rounds; then an erasure. */
async function compareTurns(empty: string, full: string) {
  const { words } = writer(3);
  const model = await startModel(() => words(40), { record: false });
  const hubs = await Promise.all([empty, full].map((folder) => startHub(folder, model.env)));
  const sides = await Promise.all(
    hubs.map(async (hub) => ({ hub, ask: await hub.open("user0"), costs: [] as number[] })),
  );
  for (let n = 0; n < ROUNDS; n++) {
    for (const { hub, ask, costs } of sides) {
      const before = await hub.cpuMs();
      for (let turn = 0; turn < ROUND_TURNS; turn++) await ask(words(12));
      costs.push(((await hub.cpuMs()) - before) / ROUND_TURNS);
    }
  }
  const started = performance.now();
  if (!(await hubs[1]?.erase("user1"))?.ok) throw new Error("The erasure failed");
  const erasureSeconds = round((performance.now() - started) / 1000);
  await Promise.all([model.close(), ...hubs.map((hub) => hub.stop())]);
  const [emptyTurnMs, fullTurnMs] = sides.map(({ costs }) => percentile(costs, 0.5));
  return { emptyTurnMs, fullTurnMs, erasureSeconds };
}

/** Text recall and the cost of a turn, with this many messages stored. */
export function measureScale(messages = 1_000_000) {
  return inFolder(async (full) => {
    const db = await fill(full, messages);
    const { words } = writer(4);
    const times: number[] = [];
    for (let n = 0; n < 400; n++) {
      const started = performance.now();
      await searchText(db, await dmOf(db, userOf(n)), words(2 + (n % 5)));
      times.push(performance.now() - started);
    }
    await db.close();
    return {
      storeMb: Math.round(statSync(join(full, "data", "partyline.db")).size / 1e6),
      recallP50Ms: percentile(times, 0.5),
      recallP95Ms: percentile(times, 0.95),
      ...(await inFolder((empty) => compareTurns(empty, full))),
    };
  });
}

/** Recall by meaning when one audience has all the entries, and the longest wait that it causes. */
export function measureVectors(entries = 100_000, dimensions = 1536) {
  return inFolder(async (folder) => {
    const db = await openSqlite(folder, systemClock);
    const audience = await dmOf(db, "user0");
    const { random } = writer(5);
    const vector = Float32Array.from({ length: dimensions }, () => random() - 0.5);
    await db.transact(async (tx) => {
      await tx.run(
        `INSERT INTO passages (id, scope, conversation, seq, last_seq, at, identity, agent, text)
         VALUES (1, ?, '', 0, 0, 0, '', '', '')`,
        audience.own,
      );
      await putVector(tx, 1, "model", vector);
      for (let id = 2; id <= entries; id++) {
        await tx.run(
          `INSERT INTO vectors (passage, scope, model, norm, bytes)
           SELECT ?, scope, model, norm, randomblob(length(bytes)) FROM vectors WHERE passage = 1`,
          id,
        );
      }
    });
    const query = { vector, least: 0.35, limit: 40, signal: new AbortController().signal };
    const stalls = monitorEventLoopDelay({ resolution: 1 });
    const times: number[] = [];
    const cpuBefore = process.cpuUsage();
    stalls.enable();
    for (let n = 0; n < 5; n++) {
      const started = performance.now();
      if ((await nearest({ db, config: { dataDir: folder } }, audience, query))[0] !== 1)
        throw new Error("The match was missed");
      times.push(performance.now() - started);
    }
    stalls.disable();
    const { user, system } = process.cpuUsage(cpuBefore);
    await db.close();
    return {
      vectorMs: percentile(times, 0.5),
      vectorCpuMs: round((user + system) / 1000 / times.length),
      stallP99Ms: round(stalls.percentile(99) / 1e6),
    };
  });
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const only = process.argv[2];
  const measures = {
    prompts: measurePrompts,
    hurried: () => measurePrompts(1000, 0),
    scale: measureScale,
    vectors: measureVectors,
  };
  if (only === "hub") await serve();
  for (const [name, measure] of Object.entries(measures)) {
    if (!only || only === name) console.table([await measure()]);
  }
}
