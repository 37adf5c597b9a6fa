import { isDeepStrictEqual } from "node:util";
import {
  type Adapter,
  type Block,
  type Post,
  type Receipt,
  reasonOf,
} from "../../protocol/index.ts";
import type { Tx } from "../../store/db.ts";
import { holdsLetter, type Owed, type Placed, saveProgress } from "../../store/outbox.ts";
import { backoff, DOUBT_MS, failureOf, Halt, isGone, type Office, TRUST_MS } from "./office.ts";
import type { Errand, Pacer, Urgency } from "./pacer.ts";

/** One platform's way out. */
export interface Route {
  adapter: Adapter;
  pacer: Pacer;
}

/** A letter in this node's hands. */
export interface Parcel extends Owed {
  /** The id under which this node took it. */
  owner: string;
  /** The next part may have been sent already. */
  uncertain: boolean;
  /** When the store last said that the letter is ours. */
  confirmedAt: number;
  /** What the preview's messages read now, by id, as far as is known. */
  showing?: Map<string, Block[]>;
  /** The store names a preview that was never made, which a later owner would make. */
  unsaved?: boolean;
  /** People can read a draft of it. */
  drafted?: boolean;
}

/** One letter's calls. Each waits its turn, and throws `Halt` once the letter is not ours to send. */
export interface Trip {
  /** Stores the letter's progress, in one transaction with `also`. */
  save(also?: (tx: Tx) => Promise<void>): Promise<void>;
  /** Posts a message, unless an earlier try turns out to have done so. */
  send(post: Post): Promise<Receipt>;
  /** Makes a message that is already there read as `post`. */
  rewrite(message: Placed, post: Post): Promise<Receipt>;
  /** Tries a few times. The answer is whole by then, so a message that stays is no failure. */
  remove(message: Placed): Promise<void>;
}

const REMOVAL_TRIES = 4;

export function startTrip(office: Office, { adapter, pacer }: Route, parcel: Parcel): Trip {
  const { db, clock, log } = office;
  const { id, letter, progress } = parcel;
  const held = { id, owner: parcel.owner };

  async function confirm(stillOurs: () => Promise<boolean>) {
    if (!(await office.stored(stillOurs))) throw new Halt();
    parcel.confirmedAt = clock.now();
  }

  function save(also?: (tx: Tx) => Promise<void>) {
    return confirm(() =>
      db.transact(async (tx) => {
        await also?.(tx);
        return saveProgress(tx, held, progress);
      }),
    );
  }

  async function call<T>(errand: Errand, urgency: Urgency, work: () => Promise<T>): Promise<T> {
    for (;;) {
      if (office.isClosed()) throw new Halt();
      if (clock.now() - parcel.confirmedAt > TRUST_MS) await confirm(() => holdsLetter(db, held));
      if (!office.maySend(held.owner)) {
        await office.sleep(DOUBT_MS);
        continue;
      }
      const wait = pacer.queue(errand, urgency);
      if (!wait) return pacer.spend(errand, work);
      await wait;
    }
  }

  async function find(post: Post, since = parcel.at): Promise<Receipt | undefined> {
    if (!adapter.find) return undefined;
    try {
      return await call({ address: post.address }, "owed", async () => adapter.find?.(post, since));
    } catch (error) {
      // Where the bot may not look, nothing can tell, and repeating beats losing.
      if (failureOf(error).kind !== "permanent") throw error;
      return undefined;
    }
  }

  function create(post: Post): Promise<Receipt> {
    const urgency = progress.done.length === 0 && !parcel.drafted ? "now" : "owed";
    return call({ call: "send", address: post.address }, urgency, async () => {
      try {
        return await adapter.send(post);
      } catch (error) {
        if (failureOf(error).kind === "uncertain") parcel.uncertain = true;
        throw error;
      }
    });
  }

  return {
    save,

    send: async (post) => (parcel.uncertain && (await find(post))) || create(post),

    async rewrite(message, part) {
      const post = { ...part, key: message.key };
      if (message.id === undefined) {
        // Its key lets the platform answer with the preview, which then still needs its edit.
        message.id = ((await find(post, message.since)) ?? (await create(post))).id;
        await save();
      }
      const receipt = { id: message.id };
      const same = isDeepStrictEqual(parcel.showing?.get(receipt.id), post.body);
      if (same && !message.stream && !post.buttons) return receipt;
      const errand: Errand = { call: message.stream ? "close" : "edit", address: post.address };
      const urgency = letter.replaces && progress.done.length === 0 ? "now" : "owed";
      await call(errand, urgency, () => adapter.edit(receipt.id, post));
      return receipt;
    },

    async remove({ address, key, id: known, since }) {
      for (let tries = 1; tries <= REMOVAL_TRIES; tries++) {
        try {
          const found = known ?? (await find({ key, address, body: [] }, since))?.id;
          if (found) await call({ address }, "owed", () => adapter.remove(address, found));
          return;
        } catch (error) {
          if (error instanceof Halt) throw error;
          if (isGone(error)) return;
          const { kind } = failureOf(error);
          log.warn({ letter: id, reason: reasonOf(error) }, "A preview could not be removed");
          if (kind === "permanent" || kind === "moved") return;
          await office.sleep(backoff(tries, 5000));
        }
      }
    },
  };
}
