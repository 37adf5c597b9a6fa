import { reasonOf } from "../../protocol/index.ts";
import { StoreUnavailable, type Tx } from "../../store/db.ts";
import { isBehind, markDelivered, markFailed } from "../../store/outbox.ts";
import type { Context, Outcome, Platform } from "./context.ts";
import { Halt } from "./failures.ts";
import type { Outgoing } from "./letter-calls.ts";
import { sendLetter } from "./letter-send.ts";

/** Sends the letters of each lane (a chat, thread or topic) in order, and lanes side by side. */
export interface Queues {
  /** The letter waits for `ready`, if there is one, when its turn has come. */
  add(outgoing: Outgoing, ready?: Promise<void>): void;
  isBusy(lane: string): boolean;
}

interface Waiting {
  outgoing: Outgoing;
  ready?: Promise<void>;
}

/** How often to look whether another node has sent the letters ahead of ours. */
const BEHIND_MS = 250;
/** After this many failures of `onSettled` the ending is stored without it, to free the lane. */
const HOOK_TRIES = 5;

export function createQueues(
  context: Context,
  platformNamed: (name: string) => Platform | undefined,
): Queues {
  const { db, log } = context;
  const queues = new Map<string, Waiting[]>();

  async function drain(lane: string, queue: Waiting[]) {
    try {
      for (let head = queue[0]; head && !context.isClosed(); head = queue[0]) {
        const { outgoing, ready } = head;
        if (outgoing.behind && outgoing.owner === db.node) {
          // The head is picked again, since those letters may become ours meanwhile.
          outgoing.behind = await context.withStore(() => isBehind(db, outgoing.owner, outgoing));
          if (outgoing.behind) await context.sleep(BEHIND_MS);
          continue;
        }
        queue.shift();
        if (ready) await ready;
        await deliver(outgoing);
      }
    } finally {
      queues.delete(lane);
    }
  }

  async function deliver(outgoing: Outgoing) {
    const name = outgoing.letter.to.platform;
    const platform = platformNamed(name);
    let reason: string | undefined;
    try {
      reason = platform
        ? await sendLetter(context, platform, outgoing)
        : `This hub is not connected to ${name}. Set its token, then retry.`;
    } catch (error) {
      if (error instanceof Halt) return;
      reason = reasonOf(error);
    }
    await settle(outgoing, reason === undefined ? undefined : context.redact(reason));
  }

  async function settle(outgoing: Outgoing, error: string | undefined) {
    const { id, letter } = outgoing;
    const held = { id, owner: outgoing.owner };
    const outcome = error === undefined ? successOf(outgoing) : { error };
    if (error !== undefined) log.error({ letter: id, reason: error }, "A letter was not delivered");
    let hookFailures = 0;
    async function record(tx: Tx) {
      const ours = await (error === undefined
        ? markDelivered(tx, held, outgoing)
        : markFailed(tx, held, outgoing, error));
      if (!ours || !outcome || hookFailures >= HOOK_TRIES) return;
      try {
        await context.onSettled(tx, { ...letter, id }, outcome);
      } catch (cause) {
        if (cause instanceof StoreUnavailable) throw cause;
        hookFailures++;
        log.error({ letter: id, reason: reasonOf(cause) }, "A letter's ending was not handled");
        throw cause;
      }
    }
    // The lane's next letter waits for this, and so may the feature that has tagged it.
    const patient = queues.get(outgoing.lane)?.length === 0 && !letter.tag;
    await context.withStore(() => db.transact(record, { patient }));
  }

  return {
    add(outgoing, ready) {
      const queue = queues.get(outgoing.lane);
      if (queue) {
        const before = queue.findLastIndex((other) => other.outgoing.position < outgoing.position);
        queue.splice(before + 1, 0, { outgoing, ready });
        return;
      }
      const started = [{ outgoing, ready }];
      queues.set(outgoing.lane, started);
      context.track(drain(outgoing.lane, started));
    },
    isBusy: (lane) => queues.has(lane),
  };
}

function successOf({ progress: { done, thread } }: Outgoing): Outcome | undefined {
  const [first] = done;
  if (first?.id === undefined) return undefined;
  return { address: first.address, receipt: { id: first.id, ...(thread && { thread }) } };
}
