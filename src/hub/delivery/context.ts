import type { Limits } from "../../config/schema.ts";
import {
  type Adapter,
  type Address,
  type Clock,
  type Logger,
  type Receipt,
  reasonOf,
  waitAtMost,
} from "../../protocol/index.ts";
import type { Db, Tx } from "../../store/db.ts";
import type { Letter } from "../../store/outbox.ts";
import { backoff, Halt } from "./failures.ts";
import type { Pacer } from "./pacer.ts";

/** How a letter ended. The address and receipt are those of its first message. */
export type Outcome = { address: Address; receipt: Receipt } | { error: string };

export interface DeliveryOptions {
  db: Db;
  adapters: Map<string, Adapter>;
  clock: Clock;
  log: Logger;
  limits: Pick<Limits, "deliveryHours">;
  /** Removes secrets. Letters, previews and recorded errors all pass through it. */
  redact(text: string): string;
  /** Runs in the transaction that records the ending. A letter with nothing to post has none. */
  onSettled(tx: Tx, letter: Letter & { id: string }, outcome: Outcome): Promise<void>;
  /** The channel at `address` is now `channel`. It may be told more than once. */
  onMoved(tx: Tx, address: Address, channel: string): Promise<void>;
}

/** A platform's adapter, and the count of the calls made through it. */
export interface Platform {
  adapter: Adapter;
  pacer: Pacer;
}

/** What letters and previews share: the options, and ways to wait that end at shutdown. */
export interface Context extends DeliveryOptions {
  isClosed(): boolean;
  /** Resolves after `ms`, or at shutdown. */
  sleep(ms: number): Promise<void>;
  /** Uses the store, and waits out an outage. */
  withStore<T>(work: () => Promise<T>): Promise<T>;
  /**
   * Whether what `owner` holds may be sent now: not while this node may have been declared dead.
   * Throws `Halt` once it has been.
   */
  maySend(owner: string): boolean;
  /** Lets work go on in the background, where `close` can wait for it. */
  track(work: Promise<void>): void;
  close(): Promise<void>;
}

/** How long the store's word that a row is ours holds. It may be erased or taken over since. */
export const TRUST_MS = 2000;

const DRAIN_MS = 5000;

export function openContext(options: DeliveryOptions): Context {
  const { db, clock, log } = options;
  // One AbortSignal would do, but its listeners cost more the more there are.
  const sleepers = new Set<() => void>();
  const working = new Set<Promise<void>>();
  let closed = false;

  function sleep(ms: number) {
    if (closed) return Promise.resolve();
    return new Promise<void>((resolve) => {
      const wake = () => {
        cancel();
        sleepers.delete(wake);
        resolve();
      };
      const cancel = clock.after(ms, wake);
      sleepers.add(wake);
    });
  }

  return {
    ...options,
    isClosed: () => closed,
    sleep,
    maySend(owner) {
      if (owner !== db.node) throw new Halt();
      return db.cluster?.isSure() ?? true;
    },
    async withStore(work) {
      for (let failures = 1; ; failures++) {
        try {
          return await work();
        } catch (error) {
          if (closed) throw new Halt();
          log.warn({ reason: reasonOf(error) }, "Delivery is waiting for the store");
          await sleep(backoff(failures, 5000));
        }
      }
    },
    track(work) {
      const tracked = work
        .catch((error) => {
          if (!(error instanceof Halt)) log.error({ reason: reasonOf(error) }, "Delivery broke");
        })
        .finally(() => working.delete(tracked));
      working.add(tracked);
    },
    close() {
      closed = true;
      for (const wake of sleepers) wake();
      return waitAtMost(clock, DRAIN_MS, Promise.all(working));
    },
  };
}
