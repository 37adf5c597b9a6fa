import { existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import Database from "better-sqlite3";
import { type Clock, HubError } from "../protocol/index.ts";
import { type Db, type Notice, type Param, type Queries, StoreUnavailable, type Tx } from "./db.ts";
import { newId } from "./ids.ts";
import { migrate } from "./migrate.ts";

/** The most transactions in one commit, so that a burst cannot hold the event loop for long. */
const BATCH = 128;
const PATIENCE_MS = 5;

interface Job {
  /** Does the work, and gives what to do once it is committed. */
  work(): Promise<(() => void)[]>;
  fail(error: unknown): void;
}

export const fileIn = (folder: string) => join(folder, "partyline.db");

/** For commands that make no sense without a database. */
export function existingFileIn(folder: string): string {
  if (existsSync(fileIn(folder))) return fileIn(folder);
  const fix = "Run this in the hub's folder, or set PARTYLINE_DATA_DIR.";
  throw new HubError("not_found", `There is no database at ${fileIn(folder)}. ${fix}`);
}

/** Opens the hub's database in `folder`, which no other process may use meanwhile. */
export async function openSqlite(folder: string, clock: Clock): Promise<Db> {
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  const lock = lockFolder(folder);
  const file = new Database(fileIn(folder));
  const db = wrap(file, clock, () => lock.close());
  try {
    file.pragma("journal_mode = WAL");
    file.pragma("synchronous = FULL");
    file.pragma("secure_delete = ON");
    file.pragma("temp_store = MEMORY");
    await db.transact(async (tx) => {
      await migrate(tx, async (script) => void file.exec(script));
      await tx.run("DELETE FROM nodes");
      await tx.run("INSERT INTO nodes (id, seen_at) VALUES (?, ?)", db.node, tx.now);
    });
    return db;
  } catch (error) {
    await db.close();
    throw error;
  }
}

/** The lock is a file of its own, so that readers such as a backup can still open the database. */
function lockFolder(folder: string) {
  const lock = new Database(join(folder, "partyline.lock"), { timeout: 0 });
  try {
    return lock.exec("BEGIN EXCLUSIVE");
  } catch (error) {
    lock.close();
    if (!(error instanceof Database.SqliteError) || error.code !== "SQLITE_BUSY") throw error;
    throw new HubError(
      "store_in_use",
      `Another Partyline process is using ${folder}. Stop it, or set PARTYLINE_DATA_DIR to another folder.`,
    );
  }
}

function classify(error: unknown) {
  const outage =
    error instanceof Database.SqliteError && /FULL|IOERR|BUSY|CANTOPEN|READONLY/.test(error.code);
  return outage ? new StoreUnavailable(error.message) : error;
}

function wrap(file: Database.Database, clock: Clock, unlock: () => void): Db {
  // biome-ignore lint/suspicious/noExplicitAny: each query names the type of its own rows
  const statements = new Map<string, Database.Statement<Param[], any>>();
  const listeners = new Set<(notice: Notice) => void>();
  const queue: Job[] = [];
  let flushing: Promise<void> | undefined;

  function prepare(sql: string) {
    let statement = statements.get(sql);
    if (!statement) {
      statement = file.prepare(sql.replace(/\sFOR UPDATE( OF \w+)?( SKIP LOCKED)?/, ""));
      statements.set(sql, statement);
    }
    return statement;
  }

  const queries: Queries = {
    dialect: "sqlite",
    all: async (sql, ...params) => prepare(sql).all(...params),
    get: async (sql, ...params) => prepare(sql).get(...params),
    run: async (sql, ...params) => prepare(sql).run(...params).changes,
  };

  function notify(notice: Notice) {
    for (const listener of listeners) listener(notice);
  }

  function transact<T>(work: (tx: Tx) => Promise<T>, { patient = false } = {}) {
    return new Promise<T>((resolve, reject) => {
      queue.push({
        fail: (error) => reject(classify(error)),
        async work() {
          const tasks: (() => void)[] = [];
          const value = await work({
            ...queries,
            now: clock.now(),
            afterCommit: (task) => tasks.push(task),
            // Dispatch only queues a claim at this notice. Told early, that claim shares the
            // message's commit, and so its fate, which saves each turn an fsync.
            notify: (notice) =>
              notice.type === "inbox" ? notify(notice) : tasks.push(() => notify(notice)),
          });
          tasks.push(() => resolve(value));
          return tasks;
        },
      });
      if (patient) setTimeout(startFlushing, PATIENCE_MS);
      else startFlushing();
    });
  }

  function startFlushing() {
    if (queue.length > 0) flushing ??= flush();
  }

  // A batch starts on a fresh turn of the event loop and awaits only settled promises. Nothing
  // else runs until it ends, so no reader on this connection sees uncommitted rows.
  async function flush() {
    while (queue.length > 0) {
      await new Promise(setImmediate);
      for (const task of await commit(queue.splice(0, BATCH))) queueMicrotask(task);
    }
    flushing = undefined;
  }

  async function commit(batch: Job[]) {
    const tasks: (() => void)[] = [];
    try {
      prepare("BEGIN IMMEDIATE").run();
      for (const job of batch) {
        prepare("SAVEPOINT job").run();
        try {
          tasks.push(...(await job.work()));
        } catch (error) {
          // A full disk rolls the whole batch back.
          if (!file.inTransaction) throw error;
          prepare("ROLLBACK TO job").run();
          tasks.push(() => job.fail(error));
        }
        prepare("RELEASE job").run();
        if (batch.length < BATCH) batch.push(...queue.splice(0, BATCH - batch.length));
      }
      prepare("COMMIT").run();
      return tasks;
    } catch (error) {
      if (file.inTransaction) prepare("ROLLBACK").run();
      return batch.map((job) => () => job.fail(error));
    }
  }

  return {
    ...queries,
    node: newId("node", clock.now()),
    transact,
    notify,
    listen(listener) {
      listeners.add(listener);
      return () => listeners.delete(listener);
    },
    async close() {
      startFlushing();
      while (flushing) await flushing;
      file.close();
      unlock();
    },
  };
}
