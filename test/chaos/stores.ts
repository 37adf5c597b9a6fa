import { execFile, execFileSync } from "node:child_process";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import Database from "better-sqlite3";
import pg from "pg";
import { until } from "../../src/testing/index.ts";

const SCRIPT = fileURLToPath(new URL("../../scripts/postgres.sh", import.meta.url));
const READ_ONLY = "SELECT current_setting('transaction_read_only') AS value";
const run = promisify(execFile);

/** Takes the store away from these nodes, and gives the function that brings it back. */
type Outage = (nodes: number[]) => Promise<() => Promise<unknown>>;

export interface Store {
  nodes: number;
  env: Record<string, string>;
  outages: Record<string, Outage>;
  /** Runs one statement from outside the hub, and gives its rows. */
  query(sql: string): Promise<Record<string, unknown>[]>;
  close(): void;
}

/** With a limit of 0, no write to a file succeeds for that process. The disk itself is untouched. */
function limitFiles(pid: number, bytes: 0 | "unlimited") {
  return run("prlimit", [`--pid=${pid}`, `--fsize=${bytes}:`]);
}

async function sqlite(folder: string): Promise<Store> {
  return {
    nodes: 1,
    env: {},
    outages: {
      async "full disk"([pid]) {
        await limitFiles(pid, 0);
        return () => limitFiles(pid, "unlimited");
      },
    },
    async query(sql) {
      const file = new Database(join(folder, "data/partyline.db"));
      try {
        const statement = file.prepare<[], Record<string, unknown>>(sql);
        return statement.reader ? statement.all() : [{ ...statement.run() }];
      } finally {
        file.close();
      }
    },
    close() {},
  };
}

/** A throwaway server for this run alone. */
async function postgres(): Promise<Store> {
  const url = (await run(SCRIPT, ["start"])).stdout.trim();
  const control = (action: string) => run(SCRIPT, [action, url]);
  const stop = () => execFileSync(SCRIPT, ["stop", url]);
  process.on("exit", stop);

  async function query(sql: string) {
    const client = new pg.Client(url).on("error", () => {});
    await client.connect();
    return (await client.query(sql).finally(() => client.end())).rows;
  }

  async function setReadOnly(value: "on" | "off") {
    await query(`ALTER SYSTEM SET default_transaction_read_only = ${value}`);
    await query("SELECT pg_reload_conf()");
    await until(async () => (await query(READ_ONLY))[0].value === value);
  }

  const stopBy = (action: string) => async () => {
    await control(action);
    return () => control("up");
  };

  return {
    nodes: 2,
    env: { DATABASE_URL: url },
    outages: {
      "PostgreSQL restart": stopBy("down"),
      "PostgreSQL crash": stopBy("crash"),
      // Hosted servers turn read-only when their disk fills. Others panic, which is the crash.
      async "full disk"() {
        await setReadOnly("on");
        return () => setReadOnly("off");
      },
    },
    query,
    close() {
      process.off("exit", stop);
      stop();
    },
  };
}

export const STORES = { sqlite, postgres };
