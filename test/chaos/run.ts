import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { stringify } from "yaml";
import { startModel } from "../../src/testing/index.ts";
import { listenOnLoopback } from "../../src/testing/wire.ts";
import type { Evidence } from "./check.ts";
import { diceOf } from "./dice.ts";
import { createFaults, TOKEN } from "./faults.ts";
import { marksIn, SECRET } from "./marks.ts";
import { createMind } from "./mind.ts";
import { createNodes } from "./nodes.ts";
import { STORES, type Store } from "./stores.ts";
import { startTraffic, type Traffic } from "./traffic.ts";

/** On the project's disk, since the system's temporary folder may be memory. */
const SCRATCH = fileURLToPath(new URL("../../.build/chaos-runs", import.meta.url));
const TOOLS = fileURLToPath(new URL("tools.js", import.meta.url));
/** The messages between two kills are spread over about this long. */
const ROUND_MS = 500;
const CATCH_UP_MS = 12_000;
const KILLS_A_DISASTER = 20;
const WRITE_MS = 30;
const UNDONE = `SELECT (SELECT count(*) FROM inbox WHERE state = 'waiting')
  + (SELECT count(*) FROM outbox WHERE state = 'pending')
  + (SELECT count(*) FROM conversations WHERE run IS NOT NULL) AS count`;

export interface Plan {
  /** The built program. */
  cli: string;
  store: keyof typeof STORES;
  seed: number;
  messages: number;
  kills: number;
  /** The run fails if it takes longer. */
  seconds: number;
  /** A job is due on a whole minute, which the run has to wait for. */
  schedules: boolean;
  /** How long people wait before they write on, and how long an idle hub is given at the end. */
  patienceMs?: number;
  /** Is handed the store between each kill and the restart, to show that the checker can fail. */
  tamper?(store: Store): Promise<unknown>;
  progress?(line: string): void;
}

/** Drives traffic at the built program through faults, and gives what was sent and seen. */
export async function runChaos(plan: Plan) {
  const { seed, messages, kills, schedules, tamper, patienceMs = 30_000 } = plan;
  mkdirSync(SCRATCH, { recursive: true });
  const folder = mkdtempSync(join(SCRATCH, `${plan.store}-`));
  const store = await STORES[plan.store](folder);
  const groups = Math.min(12, Math.ceil(messages / 100));
  const traffic = await startTraffic(diceOf(seed, "traffic"), { groups, schedules, patienceMs });
  const mind = createMind(traffic.requests, diceOf(seed, "model"));
  const model = await startModel(mind.script, { record: false });
  const ledger = await startLedger();
  writeFileSync(join(folder, "partyline.yaml"), stringify(configFor(traffic)));
  const nodes = createNodes(plan.cli, folder, {
    ...{ PARTYLINE_PORT: "0", PARTYLINE_TOKEN: TOKEN, VAULT_KEY: SECRET, LEDGER: ledger.url },
    ...{ ...traffic.env, ...model.env, ...store.env },
  });
  const dice = diceOf(seed, "faults");
  const faults = createFaults({ dice, nodes, store, traffic, tamper });
  const ending = new AbortController();
  const rest = (ms: number) => sleep(ms, undefined, { signal: ending.signal });
  const share = messages / (kills + 1);
  let allowed = 0;

  async function talk() {
    while (traffic.requests.length < messages) {
      if (traffic.requests.length < allowed) traffic.send();
      await rest(ROUND_MS / share);
    }
  }

  /** Each kill comes in the midst of its share of the messages. */
  async function strike() {
    const { disasters } = faults;
    // An outage waits for its messages' answers, which a store that was tampered with may not give.
    const due = tamper ? 0 : Math.max(disasters.length, Math.floor(kills / KILLS_A_DISASTER));
    let struck = 0;
    for (let round = 0; round < kills; round++) {
      for (; struck < (due * (round + 1)) / kills; struck++) {
        await disasters[struck % disasters.length]();
      }
      for (let left = 3; left > 0; left--) faults.harass();
      const first = traffic.requests.length;
      allowed = (round + 1) * share + 1;
      const moment = (round + dice.below(100) / 100) * share;
      while (traffic.requests.length < moment) await rest(5);
      await faults.kill();
      await catchUp(first);
      if (round % 10 === 9) gather();
      plan.progress?.(
        `${round + 1} kills, ${traffic.requests.length} sent, ${traffic.open.size} open`,
      );
    }
    allowed = messages;
  }

  /** Gives the hub time to answer most of a round, so that the next kill meets it at work. */
  async function catchUp(first: number) {
    const latest = Date.now() + CATCH_UP_MS;
    const owed = () => traffic.requests.slice(first).filter((it) => traffic.open.has(it)).length;
    while (owed() > share * 0.6 && Date.now() < latest) await rest(20);
  }

  /** Waits until the hub has nothing left to do, and then a while for what is still unanswered. */
  async function settle() {
    for (let busyAt = Date.now(); ; await rest(100)) {
      const [{ count }] = await store.query(UNDONE);
      if (Number(count) > 0 || traffic.emulators.some((it) => it.unacknowledged())) {
        busyAt = Date.now();
        continue;
      }
      const patience = traffic.jobs.size > 0 ? 80_000 : patienceMs;
      const owed = traffic.open.size + traffic.jobs.size > 0;
      if (Date.now() - busyAt > (owed ? patience : 300)) return;
    }
  }

  async function play() {
    for (let slot = 0; slot < store.nodes; slot++) await nodes.start(slot);
    await nodes.healthy(60_000);
    traffic.greet();
    await settle();
    mind.calm = false;
    await Promise.all([talk(), strike()]);
    mind.calm = true;
    faults.calm();
    await nodes.healthy(60_000);
    traffic.redeliver(100);
    await settle();
    await nodes.stop("SIGTERM");
  }

  /** It is also kept on the way, so that a long run can be looked into. */
  function gather(broke?: string): Evidence {
    const log = readFileSync(nodes.log, "utf8");
    const evidence: Evidence = {
      requests: traffic.requests,
      sightings: traffic.sightings(),
      desk: traffic.desk,
      admin: traffic.admin,
      writes: ledger.writes,
      cuts: faults.cuts,
      unconfirmed: traffic.emulators.flatMap(({ platform, wire }) =>
        wire.calls
          .filter(({ kind, status = 500 }) => ["send", "stream"].includes(kind) && status >= 500)
          .map(({ channel, at }) => ({ platform, channel, at })),
      ),
      modelFaults: mind.faults,
      failedRuns: [...log.matchAll(/"run":"(\w+)".*"A run failed"/g)].map(([, run]) => run),
      leaks: [...mind.leaks],
      acknowledged: faults.acknowledged,
      broke,
    };
    if (log.includes(SECRET)) evidence.leaks.push("The log held the secret");
    writeFileSync(join(folder, "evidence.json"), JSON.stringify(evidence));
    return evidence;
  }

  const began = Date.now();
  const late = rest(plan.seconds * 1000).then(() => {
    throw new Error(`The run was not over in ${plan.seconds} s`);
  });
  const broke = await Promise.race([play(), late, nodes.died]).catch(String);
  ending.abort();
  await nodes.stop("SIGKILL");
  const evidence = gather(broke || undefined);
  await Promise.all([traffic, model, ledger, store].map((it) => it.close()));
  return {
    evidence,
    faults: { ...faults.counts, "model fault": mind.faults.length },
    seconds: (Date.now() - began) / 1000,
    /** Holds the evidence, the log and the SQLite store, until `discard`. */
    folder,
    discard: () => rmSync(folder, { recursive: true }),
  };
}

/** The outside world that tools write to. It answers late, so that kills land inside writes. */
async function startLedger() {
  const writes: number[] = [];
  const server = createServer(({ url }, response) => {
    writes.push(marksIn(url)[0].request);
    setTimeout(() => response.end(), WRITE_MS);
  });
  return { writes, ...(await listenOnLoopback(server)) };
}

function configFor({ desk }: Traffic) {
  const tools = ["look_up", "pay", "refund", "remember", "schedule"];
  return {
    toolModules: [TOOLS],
    agents: {
      day: { instructions: "You work days.", tools, handoffs: ["night", "expert", "desk"] },
      night: { instructions: "You work nights.", tools, handoffs: ["day", "expert", "desk"] },
      expert: { tools: ["look_up"] },
      clerk: { tools: ["look_up"] },
    },
    routes: [{ channel: desk, agent: "clerk" }],
    destinations: { desk: { kind: "channel", channel: desk, confirm: false } },
    // These people type faster than any do, and a stalled model is not waited for long.
    budgets: { messagesPerMinute: 10_000, person: { tokens: 1e9 } },
    limits: { steps: 50, modelIdleSeconds: 3 },
  };
}
