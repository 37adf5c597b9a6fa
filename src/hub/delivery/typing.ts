import { type Address, reasonOf } from "../../protocol/index.ts";
import type { Context, Platform } from "./context.ts";
import { failureOf } from "./failures.ts";
import type { PacedCall, Reservation } from "./pacer.ts";

/** The sign that the bot is at work. */
export interface Typing {
  /** Puts off the next sign, since people have just seen something else happen. */
  postpone(): void;
  stop(): void;
}

/** The least time after which a sign that has no room looks again. */
const RETRY_MS = 1000;

/** Shows the sign at once, unless that is postponed in the same tick, and keeps it showing. */
export function startTyping(
  context: Context,
  { adapter, pacer }: Platform,
  address: Address,
): Typing {
  const { db, clock, log } = context;
  const owner = db.node;
  const paced: PacedCall = { call: "typing", address };
  const period = adapter.capabilities.typingLasts * 0.8;
  let dueAt = 0;
  let stopped = false;
  /** Set once a sign may be showing, and settled once no call is in flight. */
  let shown: Promise<void> | undefined;
  /** Room for the call that clears it. */
  let reservation: Reservation | undefined;
  let cancel = adapter.typing && clock.after(0, tick);

  function tick() {
    const early = dueAt - clock.now();
    if (early > 0) {
      cancel = clock.after(early, tick);
      return;
    }
    reservation?.release();
    reservation = pacer.reserve(address, { finish: "typing" });
    const wait = pacer.delay(paced, "spare");
    if (wait > 0) {
      if (!shown) reservation.release();
      // At a random time, so that a crowd that came together does not keep waking together.
      cancel = clock.after(RETRY_MS + Math.random() * period, tick);
      return;
    }
    dueAt = clock.now() + period;
    shown = set(true).then((worthRepeating) => {
      if (worthRepeating && !stopped) tick();
    });
  }

  /** Gives false if there is no use in trying again. */
  async function set(on: boolean): Promise<boolean> {
    try {
      if (owner !== db.node) return false;
      if (!context.maySend(owner)) return true;
      await pacer.spend(paced, async () => adapter.typing?.(address, on));
      return true;
    } catch (error) {
      log.debug({ reason: reasonOf(error) }, "A typing sign was refused");
      return failureOf(error).kind !== "permanent";
    }
  }

  async function clear() {
    await shown;
    reservation?.release();
    for (let wait = pacer.queue(paced, "owed"); wait; wait = pacer.queue(paced, "owed")) {
      if (context.isClosed()) return;
      await wait;
    }
    await set(false);
  }

  return {
    postpone() {
      dueAt = clock.now() + period;
    },
    stop() {
      stopped = true;
      cancel?.();
      if (shown) context.track(clear());
    },
  };
}
