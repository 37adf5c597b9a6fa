import { type EventBody, pause } from "../protocol/index.ts";
import { StoreUnavailable, type Tx } from "../store/db.ts";
import { append } from "../store/events.ts";
import type { Run, Services } from "./hub.ts";

const RETRY_MS = 500;

/** Adds a run's events to the log. It fails, and with it the transaction, if the run was taken over. */
export async function commit(tx: Tx, run: Run, ...bodies: EventBody[]) {
  const events = await append(tx, run.conversation.id, bodies, { run: run.id, owner: run.owner });
  tx.afterCommit(() => run.log.push(...events));
  return events;
}

/** A transaction that waits out an outage of the store, so that finished work is not lost to it. */
export async function persist<T>(
  { db, clock }: Services,
  signal: AbortSignal,
  work: (tx: Tx) => Promise<T>,
): Promise<T> {
  for (;;) {
    try {
      return await db.transact(work);
    } catch (error) {
      if (!(error instanceof StoreUnavailable) || signal.aborted) throw error;
      await pause(clock, RETRY_MS, signal);
    }
  }
}
