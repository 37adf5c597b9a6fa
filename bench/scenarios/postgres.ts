import { execFileSync, spawnSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { fileURLToPath } from "node:url";
import pg from "pg";
import { openChats } from "../chats.ts";
import { type Load, loadsOf, measureBot, measureLoad, nameOf } from "../load.ts";
import { usageOf } from "../processes.ts";
import { restAt } from "../rest.ts";
import { type Rig, withRig } from "../rig.ts";
import { type Figures, type Scenario, Skipped } from "../scenario.ts";

const SCRIPT = fileURLToPath(new URL("../../scripts/postgres.sh", import.meta.url));

/**
 * One node and two on a throwaway server. Telegram is polled by one node at a time, while REST's
 * conversations are spread over them. CPU and memory are the nodes'; the server's CPU is beside them.
 */
export const postgres: Scenario = async function* (settings) {
  const { status, stdout, stderr } = spawnSync(SCRIPT, ["start"], { encoding: "utf8" });
  if (stderr.includes("not installed")) throw new Skipped(stderr.trim());
  if (status !== 0) throw new Error(`PostgreSQL did not start: ${stderr}`);
  const server = stdout.trim();
  const stop = () => execFileSync(SCRIPT, ["stop", server]);
  process.on("exit", stop);
  try {
    const { small, large } = loadsOf(settings);
    const cases = [
      { name: "Telegram", measure: onTelegram, load: small },
      { name: "Telegram", measure: onTelegram, load: { ...large, turns: 3, alone: 10 } },
      { name: "REST", measure: onRest, load: { ...large, turns: 3, alone: 10 } },
    ];
    for (const nodes of [1, 2]) {
      for (const { name, measure, load } of cases) {
        const { url, serverCpu } = await newDatabase(server);
        const figures = await withRig(settings, { env: { DATABASE_URL: url } }, async (rig) => {
          const before = serverCpu();
          const measured = await measure(rig, nodes, load);
          const turns = (load.chats + load.alone) * load.turns;
          return { ...measured, other: (serverCpu() - before) / turns };
        });
        yield {
          name: `PostgreSQL, ${nodes === 1 ? "one node" : "two nodes"}, ${name}, ${nameOf(load)}`,
          figures,
          unit: "ms of the server's CPU a turn",
        };
      }
    }
  } finally {
    process.off("exit", stop);
    stop();
  }
};

async function newDatabase(server: string) {
  const client = new pg.Client(server);
  await client.connect();
  const name = `bench_${randomUUID().slice(0, 8)}`;
  await client.query(`CREATE DATABASE ${name}`);
  const { rows } = await client.query("SELECT pg_read_file('postmaster.pid') AS file");
  await client.end();
  const pid = Number.parseInt(rows[0].file, 10);
  return { url: new URL(name, server).href, serverCpu: () => usageOf([pid]).cpu };
}

function startNodes(rig: Rig, nodes: number) {
  return Promise.all(Array.from({ length: nodes }, () => rig.startHub()));
}

async function onTelegram(rig: Rig, nodes: number, load: Load): Promise<Figures> {
  const chats = await openChats(rig, "telegram");
  return measureBot(rig, chats, { load, start: () => startNodes(rig, nodes) });
}

async function onRest(rig: Rig, nodes: number, load: Load): Promise<Figures> {
  const clients = (await startNodes(rig, nodes)).map(({ url }) => restAt(rig, url));
  const inTurn = (function* () {
    for (;;) yield* clients;
  })();
  return measureLoad(rig, () => inTurn.next().value.open(), load);
}
