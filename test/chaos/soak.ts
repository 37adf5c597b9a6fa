import { once } from "node:events";
import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { openChats } from "../../bench/chats.ts";
import { type Program, usageOf } from "../../bench/processes.ts";
import { type Rig, withRig } from "../../bench/rig.ts";
import { until } from "../../src/testing/index.ts";
import { STORES, type Store } from "./stores.ts";

const PROBE = new URL("probe.js", import.meta.url).href;
const PLATFORMS = ["slack", "discord", "telegram"] as const;
const WAVES = 10;
const AT_ONCE = 50;
/** Longer than idle sockets and the pacer's windows are kept. */
const IDLE_MS = 70_000;
/** From waves 2 to 4 until the last three. The heap's allowance is 70 bytes a turn in a full soak. */
const GROWTH = { heap: 4, resident: 32, files: AT_ONCE, handles: AT_ONCE };
const COLD_START_MS = 5000;

/** Takes every conversation through ten turns, in waves, and reads the hub after each wave. */
export function soak({ cli, store: name, conversations }) {
  return withRig({ cli }, {}, async (rig) => {
    const store = await STORES[name](rig.folder);
    rig.defer(store.close);
    const platforms = [];
    for (const platform of PLATFORMS) platforms.push(await openChats(rig, platform));
    Object.assign(rig.env, store.env, { PARTYLINE_ALLOW: PLATFORMS.map((it) => `${it}:*`).join() });
    const chats = Array.from({ length: conversations }, (_, at) => platforms[at % 3].open());

    async function turn(chat) {
      const next = rig.script.begin(chat.last);
      await rig.watch(chat.ask(next));
      rig.script.end(next);
      chat.last = next;
    }

    const start = (env?) =>
      rig.run([process.execPath, "--expose-gc", "--import", PROBE, cli, "start"], env);
    let hub = start();
    await rig.healthy({ url: await hub.prints(/listening on (\S+)\s/) });
    const readings = [];
    for (let wave = 1; wave <= WAVES; wave++) {
      const waiting = chats.values();
      const work = async () => {
        for (const chat of waiting) await turn(chat);
      };
      await Promise.all(Array.from({ length: AT_ONCE }, work));
      readings.push({ after: `${wave * conversations} turns`, ...(await read(hub)) });
      console.error(`${name}: ${describe(readings.at(-1))}`);
    }
    // The lowest of three waves, since a reading may catch the background indexing at work.
    const floor = (key: string, from: number) =>
      Math.min(...readings.slice(from, from + 3).map((reading) => reading[key]));
    const grown = Object.keys(GROWTH).filter(
      (key) => floor(key, WAVES - 3) - floor(key, 1) > GROWTH[key],
    );
    await sleep(IDLE_MS);
    readings.push({ after: `${IDLE_MS / 1000} s idle`, ...(await read(hub)) });

    await hub.stop("SIGKILL");
    const began = performance.now();
    hub = start();
    await turn(chats[0]);
    const coldStart = Math.round(performance.now() - began);
    await hub.stop();
    for (const { verify } of platforms) verify();

    const pruned = await prune(rig, store, () => start({ DAYS_AHEAD: "3" }));
    return {
      lines: [...readings.map(describe), `Cold start to the first answer: ${coldStart} ms`, pruned],
      failures: [
        ...grown.map((key) => `${key} grew by more than ${GROWTH[key]}`),
        ...(coldStart > COLD_START_MS ? [`The cold start took over ${COLD_START_MS} ms`] : []),
      ],
    };
  });
}

async function read({ child, pid }: Program) {
  child.kill("SIGUSR2");
  const [text] = await once(child.stdout, "data");
  return {
    ...JSON.parse(/reading (.*)/.exec(text)[1]),
    resident: usageOf([pid]).memory,
    files: readdirSync(`/proc/${pid}/fd`).length,
  };
}

function describe({ after, heap, resident, files, handles }): string {
  const memory = `heap ${heap.toFixed(1)} MB, resident ${resident.toFixed(0)} MB`;
  return `After ${after}: ${memory}, ${files} descriptors, ${handles} handles and timers`;
}

/** Comes back days later with retention on, and waits for the history to go. */
async function prune(rig: Rig, store: Store, start: () => Program): Promise<string> {
  const count = async (sql: string) => Number((await store.query(sql))[0].count);
  const before = await count("SELECT count(*) AS count FROM events");
  writeFileSync(join(rig.folder, "partyline.yaml"), "retentionDays: 1\n");
  const began = performance.now();
  start();
  await until(async () => {
    await sleep(500);
    return (await store.query("SELECT seq FROM events LIMIT 1")).length === 0;
  }, 600_000);
  return `Retention pruned all ${before} events in ${Math.round((performance.now() - began) / 1000)} s`;
}
