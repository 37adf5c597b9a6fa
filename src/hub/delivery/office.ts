import type { Limits } from "../../config/schema.ts";
import {
  type Adapter,
  type Address,
  type Clock,
  type Failure,
  type Logger,
  PlatformError,
  type Receipt,
  reasonOf,
} from "../../protocol/index.ts";
import type { Db, Tx } from "../../store/db.ts";
import type { Letter } from "../../store/outbox.ts";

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

/** What letters and previews share: the options, and ways to wait that end at shutdown. */
export interface Office extends DeliveryOptions {
  isClosed(): boolean;
  /** Resolves after `ms`, or at shutdown. */
  sleep(ms: number): Promise<void>;
  /** Uses the store, and waits out an outage. */
  stored<T>(work: () => Promise<T>): Promise<T>;
  /**
   * Whether what `owner` holds may be sent now: not while this node may have been declared dead.
   * Throws `Halt` once it has been.
   */
  maySend(owner: string): boolean;
  /** Lets work go on in the background, where `close` can wait for it. */
  track(work: Promise<void>): void;
  close(): Promise<void>;
}

/** Ends work that is no longer this node's to do. Whoever owns it next carries on. */
export class Halt extends Error {}

/** A letter may be erased while it waits, so the store is asked again after this long. */
export const TRUST_MS = 2000;

/** How often a node that is not sure of itself looks again. */
export const DOUBT_MS = 250;

const DRAIN_MS = 5000;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Anything that an adapter throws by mistake may have come after the request left. */
export function failureOf(error: unknown): Failure {
  return error instanceof PlatformError ? error.failure : { kind: "uncertain" };
}

/** Whether a call failed because its message was deleted. */
export function isGone(error: unknown): boolean {
  const failure = failureOf(error);
  return failure.kind === "permanent" && failure.because === "gone";
}

/** Half a second after the first failure, doubling up to `most`, and spread a little. */
export function backoff(failures: number, most: number): number {
  return Math.min(250 * 2 ** failures, most) * (1 - Math.random() / 4);
}

export function openOffice(options: DeliveryOptions): Office {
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
      const cancel = clock.after(Math.min(ms, LONGEST_TIMER_MS), wake);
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
    async stored(work) {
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
      return new Promise((resolve) => {
        const cancel = clock.after(DRAIN_MS, resolve);
        void Promise.all(working).then(() => {
          cancel();
          resolve();
        });
      });
    },
  };
}
