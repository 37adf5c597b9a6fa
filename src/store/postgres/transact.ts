import type pg from "pg";
import { type Clock, pause, systemClock } from "../../protocol/index.ts";
import { type Notice, type Queries, StoreUnavailable, type Tx } from "../db.ts";
import { Conflict, classify, queriesOn, rethrow, type Statements } from "./connection.ts";
import type { Heartbeat } from "./heartbeat.ts";
import { fenceFor } from "./nodes.ts";

const TRIES = 8;
/** How long to go on asking what became of a commit. */
const RESOLVE_MS = 30_000;
const ASK_MS = 100;
/** A crash resets the statistics, and a standby has its own, so this changes with either. */
const ERA = "pg_stat_get_bgwriter_stat_reset_time()::text AS era";

export interface Parts {
  pool: pg.Pool;
  /** Outside any transaction. */
  reads: Queries;
  statements: Statements;
  heartbeat: Heartbeat;
  clock: Clock;
  notify(notice: Notice): void;
  closing: AbortSignal;
}

/** What the server knows a transaction by. */
interface Ticket {
  xid: string;
  era: string;
}

/** Runs `work` in a transaction, and again if that is known not to have committed through no fault. */
export async function transact<T>(parts: Parts, work: (tx: Tx) => Promise<T>): Promise<T> {
  for (let tries = 1; ; tries++) {
    try {
      return await attempt(parts, work);
    } catch (error) {
      if (!(error instanceof Conflict) || tries >= TRIES) throw error;
      await pause(systemClock, Math.random() * 10 * tries);
    }
  }
}

async function attempt<T>(parts: Parts, work: (tx: Tx) => Promise<T>): Promise<T> {
  const { pool, statements, heartbeat, clock, notify } = parts;
  const client = await pool.connect().catch(rethrow);
  const node = heartbeat.node();
  const tasks: (() => void)[] = [];
  /** The first failed statement dooms the transaction, even if `work` catches its error. */
  let failure: unknown;
  const fail = (error: unknown): never => {
    failure ??= classify(error);
    throw failure;
  };

  let ticket: Ticket | undefined;
  let value: T;
  try {
    const fence = fenceFor(node, `pg_current_xact_id()::text AS xid, ${ERA}`);
    const begun = await client.query(`BEGIN ISOLATION LEVEL READ COMMITTED; ${fence}`).catch(fail);
    ticket = [begun].flat().at(-1)?.rows[0];
    if (!ticket) throw new StoreUnavailable("this node was declared dead, and is joining again");
    value = await work({
      ...queriesOn(client, statements, fail),
      node,
      now: clock.now(),
      afterCommit: (task) => tasks.push(task),
      notify: (notice) => tasks.push(() => notify(notice)),
    });
    if (failure) throw failure;
  } catch (error) {
    const broken = failure instanceof StoreUnavailable && !(failure instanceof Conflict);
    client.release(broken || (await client.query("ROLLBACK").then(() => false, Boolean)));
    throw failure instanceof StoreUnavailable ? failure : error;
  }

  const trouble = await client.query("COMMIT").then(() => undefined, classify);
  client.release(trouble !== undefined);
  if (trouble && !(trouble instanceof StoreUnavailable)) throw trouble;
  if (trouble && !(await wasCommitted(parts, ticket))) throw new Conflict("a commit was lost");
  for (const task of tasks) queueMicrotask(task);
  return value;
}

/**
 * Asks what became of a commit whose answer was lost. If nothing can tell, this process no longer
 * knows what it holds, so it resigns, and its work is resumed from the tables as after a crash.
 */
async function wasCommitted({ reads, heartbeat, closing }: Parts, ticket: Ticket) {
  const deadline = performance.now() + RESOLVE_MS;
  do {
    const now = await reads
      .get<{ status: string | null; era: string }>(
        `SELECT pg_xact_status(?::xid8) AS status, ${ERA}`,
        ticket.xid,
      )
      // The server refuses an id that it has not reached, having lost all trace of it.
      .catch((error) => (error instanceof StoreUnavailable ? undefined : { status: "aborted" }));
    if (now?.status === "aborted") return false;
    // An id that a crash forgot is given out again, so a later "committed" may be another's.
    if (now && "era" in now && now.era !== ticket.era) break;
    if (now?.status === "committed") return true;
    await pause(systemClock, ASK_MS);
  } while (performance.now() < deadline && !closing.aborted);
  heartbeat.resign();
  throw new StoreUnavailable("the answer to a commit was lost");
}
