import { monitorEventLoopDelay } from "node:perf_hooks";
import { nearest } from "../../src/memory/nearest.ts";
import { estimateTokens, systemClock } from "../../src/protocol/index.ts";
import { audienceOf } from "../../src/store/audience.ts";
import type { Db } from "../../src/store/db.ts";
import { searchText } from "../../src/store/recall.ts";
import { openSqlite } from "../../src/store/sqlite.ts";
import { putVector } from "../../src/store/vectors.ts";
import { startModel } from "../../src/testing/index.ts";
import { writeHistory } from "../history.ts";
import { converse, metered } from "../load.ts";
import { restAt } from "../rest.ts";
import { type Rig, withRig } from "../rig.ts";
import { percentile, type Row, type Scenario, type Settings } from "../scenario.ts";
import { rounded } from "../table.ts";

const VOCABULARY = 20_000;
const TURNS_EACH = 100;
const PEOPLE = 500;
const SEARCHES = 400;
const DIMENSIONS = 1536;
const ROUNDS = 10;
/** These conversations are more than one person may say in a day. */
const config = { budgets: { person: { tokens: 1e9 } } };

/** The prompts of a long conversation, a store with years of messages, and a search by meaning. */
export const memory: Scenario = async function* (settings) {
  const [turns, messages, vectors] = settings.quick ? [40, 2000, 600] : [1000, 1_000_000, 100_000];
  yield await measurePrompts(settings, turns);
  yield* await withRig(settings, { config }, (rig) => measurePast(rig, messages));
  yield* await withRig(settings, {}, (rig) => measureVectors(rig, vectors));
};

/** Seeded words, a few of them very common and most of them rare, as in a language. */
function writer(seed: number) {
  const random = () => {
    seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0;
    return seed / 2 ** 32;
  };
  const word = () => `word${Math.floor(VOCABULARY ** random()).toString(36)}`;
  return { random, words: (count: number) => Array.from({ length: count }, word).join(" ") };
}

/** Questions of 80 characters and answers of 260, with no pause between. Summary calls count too. */
async function measurePrompts(settings: Settings, turns: number): Promise<Row> {
  const { words } = writer(1);
  let answer = "";
  const { env, requests, close } = await startModel(({ said }) =>
    said.includes("[Summarise") ? `${words(80)}\nFACT ${words(1)}: ${words(4)}` : answer,
  );
  await withRig(settings, { config, env }, async (rig) => {
    rig.defer(close);
    const ask = await restAt(rig, (await rig.startHub()).url).open();
    for (let number = 0; number < turns; number++) {
      answer = words(40);
      await rig.watch(ask({ number, question: words(12), answer }));
    }
  });
  const prompts = requests.map(({ body }) => JSON.stringify([body.tools, body.messages]));
  let repeated = 0;
  for (const [index, prompt] of prompts.entries()) {
    const previous = prompts[index - 1] ?? "";
    for (let at = 0; at < prompt.length && prompt[at] === previous[at]; at++) repeated++;
  }
  const all = prompts.join("");
  return {
    name: `One conversation of ${rounded(turns)} turns, with the tokens of one call`,
    figures: {
      calls: prompts.length / turns,
      tokens: estimateTokens(all) / prompts.length,
      other: (100 * repeated) / all.length,
    },
    unit: "% of the bytes repeat the previous request's prefix",
    targets: { calls: { atMost: 1.1 }, tokens: { atMost: 2000 }, other: { atLeast: 80 } },
  };
}

/** Half of all conversations are one person's, which is the hard case for a search. */
const userOf = (conversation: number) => `user${conversation % 2 ? conversation % PEOPLE : 0}`;
const dmOf = (db: Db, user: string) =>
  audienceOf(db, { channel: "", thread: "", privateThread: 0, dmWith: `api:admin/${user}` });

async function measurePast(rig: Rig, messages: number): Promise<Row[]> {
  const { words } = writer(2);
  await writeHistory(rig.dataDir, messages / 2, (n) => {
    const conversation = Math.floor(n / TURNS_EACH);
    const name = userOf(conversation);
    const author = { platform: "api", id: `admin/${name}`, name };
    return { author, thread: `${conversation}`, question: words(8), answer: words(16) };
  });

  const db = await openSqlite(rig.dataDir, systemClock);
  const times: number[] = [];
  let found = 0;
  for (let n = 0; n < SEARCHES; n++) {
    const began = performance.now();
    const audience = await dmOf(db, userOf(n % Math.ceil(messages / 2 / TURNS_EACH)));
    if ((await searchText(db, audience, words(2 + (n % 5)))).length > 0) found++;
    times.push(performance.now() - began);
  }
  await db.close();
  if (found < SEARCHES / 2) throw new Error(`Only ${found} searches found anything.`);

  const full = restAt(rig, (await rig.startHub()).url);
  const empty = restAt(rig, (await rig.startHub({ PARTYLINE_DATA_DIR: "empty" })).url);
  const growth = await compareTurns(rig, full, empty);
  const began = performance.now();
  await rig.watch(full.json("/v1/people/api:admin%2Fuser1", undefined, "DELETE"));
  const erasing = (performance.now() - began) / 1000;

  const among = `among ${rounded(messages)} messages`;
  return [
    {
      name: `A search by words ${among}`,
      figures: { p50: percentile(times, 0.5), other: percentile(times, 0.95) },
      unit: "ms at p95",
      targets: { other: { atMost: 20 } },
    },
    {
      name: `A turn ${among}, half of them that person's`,
      figures: { other: growth },
      unit: "times the CPU on an empty store",
      targets: { other: { atMost: 1.2 } },
    },
    { name: `Erasing someone else ${among}`, figures: { other: erasing }, unit: "s" },
  ];
}

type Rest = ReturnType<typeof restAt>;

/** In alternating rounds, so that the machine's moods fall on both alike. */
async function compareTurns(rig: Rig, full: Rest, empty: Rest): Promise<number> {
  const turns = rig.settings.quick ? 20 : 100;
  const asks = await Promise.all([full, empty].map(({ open }) => open({ user: "user0" })));
  const ratios: number[] = [];
  while (ratios.length < ROUNDS) {
    const costs: number[] = [];
    for (const ask of asks)
      costs.push((await metered(rig, turns, () => converse(rig, ask, turns))).cpu);
    const [onFull = 0, onEmpty = 0] = costs;
    ratios.push(onFull / onEmpty);
  }
  return percentile(ratios, 0.5);
}

/** One audience has all the entries. */
async function measureVectors({ dataDir }: Rig, entries: number): Promise<Row[]> {
  const db = await openSqlite(dataDir, systemClock);
  const audience = await dmOf(db, "user0");
  const { random } = writer(5);
  const vector = Float32Array.from({ length: DIMENSIONS }, () => random() - 0.5);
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
  stalls.enable();
  while (times.length < 5) {
    const began = performance.now();
    const [best] = await nearest({ db, config: { dataDir } }, audience, query);
    if (best !== 1) throw new Error("The match was missed");
    times.push(performance.now() - began);
  }
  stalls.disable();
  await db.close();
  return [
    {
      name: `A search by meaning among ${rounded(entries)} vectors`,
      figures: { p50: percentile(times, 0.5), other: stalls.percentile(99) / 1e6 },
      unit: "ms of delay to the event loop at p99",
    },
  ];
}
