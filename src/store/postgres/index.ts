import { HubError, type Surroundings } from "../../protocol/index.ts";
import { type Db, type Notice, type Queries, StoreUnavailable } from "../db.ts";
import { migrate } from "../migrate.ts";
import { connect, createStatements, openPool, queriesOn, rethrow } from "./connection.ts";
import { startHeartbeat } from "./heartbeat.ts";
import { DUTIES_TABLE } from "./nodes.ts";
import { transact } from "./transact.ts";

/** Reads have connections of their own, so that they never wait behind transactions' locks. */
const READERS = 4;
const WRITERS = 10;

/** Opens the hub's database as one node of any number. */
export async function openPostgres(
  url: string,
  { clock, log }: Pick<Surroundings, "clock" | "log">,
): Promise<Db> {
  await withSchema(url, clock.now(), async () => {});
  const listeners = new Set<(notice: Notice) => void>();
  const emit = (notice: Notice) => {
    for (const listener of listeners) listener(notice);
  };
  const heartbeat = await startHeartbeat(url, log, emit);
  const notify = (notice: Notice) => {
    heartbeat.broadcast(notice);
    emit(notice);
  };
  const [readers, pool] = [openPool(url, READERS), openPool(url, WRITERS)];
  const statements = createStatements();
  const reads = queriesOn(readers, statements);
  const closing = new AbortController();
  const parts = { pool, reads, statements, heartbeat, clock, notify, closing: closing.signal };
  const open = new Set<Promise<unknown>>();

  return {
    ...reads,
    get node() {
      return heartbeat.node();
    },
    cluster: heartbeat,
    transact(work) {
      const done = transact(parts, work);
      const forget = () => open.delete(done);
      open.add(done);
      done.then(forget, forget);
      return done;
    },
    notify,
    listen(listener) {
      listeners.add(listener);
      return () => listeners.delete(listener);
    },
    async close() {
      if (closing.signal.aborted) return;
      closing.abort();
      while (open.size > 0) await Promise.allSettled(open);
      await Promise.all([readers.end(), pool.end()]);
      await heartbeat.stop();
    },
  };
}

/** Runs `work` on a connection of its own, without a deadline. An outage names the variable. */
export async function withConnection<T>(
  url: string,
  work: (db: Queries, exec: (script: string) => Promise<unknown>) => Promise<T>,
): Promise<T> {
  const client = await connect(url).catch((error) => {
    const cause = error instanceof StoreUnavailable ? error.message : "The URL is not valid";
    throw new HubError(
      "store_unavailable",
      `${cause}. Check DATABASE_URL, and that PostgreSQL is up.`,
    );
  });
  try {
    return await work(queriesOn(client), (script) => client.query(script).catch(rethrow));
  } finally {
    await client.end();
  }
}

/** Brings the schema up to date and runs `work`, in one transaction during which no node starts. */
export function withSchema<T>(url: string, now: number, work: (tx: Queries) => Promise<T>) {
  return withConnection(url, async (tx, exec) => {
    // A node that freezes here must not keep the others from starting.
    await exec(`BEGIN ISOLATION LEVEL READ COMMITTED;
      SET LOCAL idle_in_transaction_session_timeout = '60s'`);
    await migrate({ ...tx, now }, exec);
    await exec(DUTIES_TABLE);
    const value = await work(tx);
    await exec("COMMIT");
    return value;
  });
}
