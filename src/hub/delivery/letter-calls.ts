import { isDeepStrictEqual } from "node:util";
import { type Block, type Post, type Receipt, reasonOf } from "../../protocol/index.ts";
import type { Tx } from "../../store/db.ts";
import { holdsLetter, type Owed, type Placed, saveProgress } from "../../store/outbox.ts";
import { type Context, type Platform, TRUST_MS } from "./context.ts";
import { backoff, failureOf, Halt, isGone } from "./failures.ts";
import type { PacedCall, Urgency } from "./pacer.ts";

/** A letter that this node is to send. */
export interface Outgoing extends Owed {
  /** The id under which this node took it. */
  owner: string;
  /** The next part may have been sent already. */
  uncertain: boolean;
  /** When the store last said that the letter is ours. */
  confirmedAt: number;
  /** What the preview's messages read now, by id, as far as is known. */
  showing?: Map<string, Block[]>;
  /** The stored list of the preview's messages is out of date, and would mislead a later owner. */
  unsaved?: boolean;
}

/** One letter's calls. Each waits its turn, and throws `Halt` once the letter is not ours to send. */
export interface LetterCalls {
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
/** How often a node that may have been declared dead looks again. */
const DOUBT_MS = 250;

export function callsFor(
  context: Context,
  { adapter, pacer }: Platform,
  outgoing: Outgoing,
): LetterCalls {
  const { db, clock, log } = context;
  const { id, letter, progress } = outgoing;
  const held = { id, owner: outgoing.owner };

  async function confirm(stillOurs: () => Promise<boolean>) {
    if (!(await context.withStore(stillOurs))) throw new Halt();
    outgoing.confirmedAt = clock.now();
  }

  function save(also?: (tx: Tx) => Promise<void>) {
    return confirm(() =>
      db.transact(async (tx) => {
        await also?.(tx);
        return saveProgress(tx, held, progress);
      }),
    );
  }

  async function call<T>(paced: PacedCall, urgency: Urgency, work: () => Promise<T>): Promise<T> {
    for (;;) {
      if (context.isClosed()) throw new Halt();
      if (clock.now() - outgoing.confirmedAt > TRUST_MS) await confirm(() => holdsLetter(db, held));
      if (!context.maySend(held.owner)) {
        await context.sleep(DOUBT_MS);
        continue;
      }
      const wait = pacer.queue(paced, urgency);
      if (!wait) return pacer.spend(paced, work);
      await wait;
    }
  }

  async function find(post: Post, since = outgoing.at): Promise<Receipt | undefined> {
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
    const urgency = progress.done.length === 0 ? "now" : "owed";
    return call({ call: "send", address: post.address }, urgency, async () => {
      try {
        return await adapter.send(post);
      } catch (error) {
        if (failureOf(error).kind === "uncertain") outgoing.uncertain = true;
        throw error;
      }
    });
  }

  return {
    save,

    send: async (post) => (outgoing.uncertain && (await find(post))) || create(post),

    async rewrite(message, part) {
      const post = { ...part, key: message.key };
      if (message.id === undefined) {
        // Its key lets the platform answer with the preview, which then still needs its edit.
        message.id = ((await find(post, message.since)) ?? (await create(post))).id;
        await save();
      }
      const receipt = { id: message.id };
      const same = isDeepStrictEqual(outgoing.showing?.get(receipt.id), post.body);
      if (same && !message.stream && !post.buttons) return receipt;
      const paced: PacedCall = { call: message.stream ? "close" : "edit", address: post.address };
      const urgency = letter.replaces && progress.done.length === 0 ? "now" : "owed";
      await call(paced, urgency, () => adapter.edit(receipt.id, post));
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
          await context.sleep(backoff(tries, 5000));
        }
      }
    },
  };
}
