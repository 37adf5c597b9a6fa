import { reasonOf } from "../../protocol/index.ts";
import { StoreUnavailable } from "../../store/db.ts";
import { isBehind, markDelivered, markFailed } from "../../store/outbox.ts";
import { carry } from "./courier.ts";
import { Halt, type Office, type Outcome } from "./office.ts";
import type { Parcel, Route } from "./trip.ts";

/** Sends each address's letters one after another, and different addresses' side by side. */
export interface Lanes {
  /** The letter waits for `ready`, if there is one, when its turn has come. */
  add(parcel: Parcel, ready?: Promise<void>): void;
  isBusy(lane: string): boolean;
}

interface Waiting {
  parcel: Parcel;
  ready?: Promise<void>;
}

/** How often to look whether another node has sent the letters ahead of ours. */
const BEHIND_MS = 250;
/** After this many failures of `onSettled` the ending is stored without it, to free the lane. */
const HOOK_TRIES = 5;

export function createLanes(
  office: Office,
  routeTo: (platform: string) => Route | undefined,
): Lanes {
  const { db, log } = office;
  const lanes = new Map<string, Waiting[]>();

  async function drain(lane: string, queue: Waiting[]) {
    try {
      for (let head = queue[0]; head && !office.isClosed(); head = queue[0]) {
        const { parcel, ready } = head;
        if (parcel.behind && parcel.owner === db.node) {
          // The head is picked again, since those letters may become ours meanwhile.
          parcel.behind = await office.stored(() => isBehind(db, parcel.owner, parcel));
          if (parcel.behind) await office.sleep(BEHIND_MS);
          continue;
        }
        queue.shift();
        if (ready) await ready;
        await deliver(parcel);
      }
    } finally {
      lanes.delete(lane);
    }
  }

  async function deliver(parcel: Parcel) {
    const { platform } = parcel.letter.to;
    const route = routeTo(platform);
    let reason: string | undefined;
    try {
      reason = route
        ? await carry(office, route, parcel)
        : `This hub is not connected to ${platform}. Set its token, then retry.`;
    } catch (error) {
      if (error instanceof Halt) return;
      reason = reasonOf(error);
    }
    await settle(parcel, reason === undefined ? undefined : office.redact(reason));
  }

  async function settle(parcel: Parcel, error: string | undefined) {
    const { id, letter } = parcel;
    const held = { id, owner: parcel.owner };
    const outcome = error === undefined ? successOf(parcel) : { error };
    if (error !== undefined) log.error({ letter: id, reason: error }, "A letter was not delivered");
    let hookFailures = 0;
    await office.stored(() =>
      db.transact(async (tx) => {
        const ours = await (error === undefined
          ? markDelivered(tx, held, parcel)
          : markFailed(tx, held, parcel, error));
        if (!ours || !outcome || hookFailures >= HOOK_TRIES) return;
        try {
          await office.onSettled(tx, { ...letter, id }, outcome);
        } catch (cause) {
          if (cause instanceof StoreUnavailable) throw cause;
          hookFailures++;
          log.error({ letter: id, reason: reasonOf(cause) }, "A letter's ending was not handled");
          throw cause;
        }
      }),
    );
  }

  return {
    add(parcel, ready) {
      const queue = lanes.get(parcel.lane);
      if (queue) {
        const before = queue.findLastIndex((other) => other.parcel.position < parcel.position);
        queue.splice(before + 1, 0, { parcel, ready });
        return;
      }
      const started = [{ parcel, ready }];
      lanes.set(parcel.lane, started);
      office.track(drain(parcel.lane, started));
    },
    isBusy: (lane) => lanes.has(lane),
  };
}

function successOf({ progress: { done, thread } }: Parcel): Outcome | undefined {
  const [first] = done;
  if (first?.id === undefined) return undefined;
  return { address: first.address, receipt: { id: first.id, ...(thread && { thread }) } };
}
