import { type EventBody, identityOf, pause } from "../protocol/index.ts";
import { putBlob } from "../store/blobs.ts";
import { StoreUnavailable, type Tx } from "../store/db.ts";
import { append, Superseded } from "../store/events.ts";
import { newId } from "../store/ids.ts";
import type { Run, Services } from "./hub.ts";

const RETRY_MS = 500;

/** Adds a run's events to the log. It fails, and with it the transaction, if the run was taken over. */
export async function commit(tx: Tx, run: Run, ...bodies: EventBody[]) {
  if (tx.node && tx.node !== run.owner) throw new Superseded("This node was declared dead");
  const events = await append(tx, run.conversation.id, bodies, { run: run.id, owner: run.owner });
  tx.afterCommit(() => {
    // Commits on different connections can be answered out of order.
    const before = run.log.findLastIndex(({ seq }) => seq < (events[0]?.seq ?? 0));
    run.log.splice(before + 1, 0, ...events);
  });
  return events;
}

/**
 * A transaction that waits out an outage of the store, so that finished work is not lost to it. A
 * node that froze meanwhile goes on only once it knows that the run is still its own.
 */
export async function persist<T>(
  { db, clock }: Services,
  signal: AbortSignal,
  work: (tx: Tx) => Promise<T>,
): Promise<T> {
  for (;;) {
    try {
      const value = await db.transact(work);
      while (db.cluster?.isSure() === false && !signal.aborted)
        await pause(clock, RETRY_MS, signal);
      return value;
    } catch (error) {
      if (!(error instanceof StoreUnavailable) || signal.aborted) throw error;
      await pause(clock, RETRY_MS, signal);
    }
  }
}

/** Stores a file or a long text that a run has brought in, as its requester's, and gives its id. */
export async function keepBlob(tx: Tx, run: Run, bytes: Buffer): Promise<string> {
  const id = newId("blob", tx.now);
  const identity = identityOf(run.request.requester);
  await putBlob(tx, { id, bytes, conversation: run.conversation.id, identity });
  return id;
}
