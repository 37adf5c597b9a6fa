import { type Address, reasonOf } from "../../protocol/index.ts";
import type { Route } from "./courier.ts";
import { failureOf, type Office } from "./office.ts";
import type { Errand } from "./pacer.ts";

/** The sign that the bot is at work. */
export interface Typing {
  /** Puts off the next sign, since people have just seen something else happen. */
  postpone(): void;
  stop(): void;
}

/** Shows the sign at once, unless that is postponed in the same tick, and keeps it showing. */
export function startTyping(office: Office, { adapter, pacer }: Route, address: Address): Typing {
  const { clock, log } = office;
  const errand: Errand = { call: "typing", address };
  const period = adapter.capabilities.typingLasts * 0.8;
  let dueAt = 0;
  let stopped = false;
  /** Set once a sign may be showing, and settled once no call is in flight. */
  let shown: Promise<void> | undefined;
  let cancel = adapter.typing && clock.after(0, tick);

  function tick() {
    const wait = Math.max(dueAt - clock.now(), pacer.delay(errand, "spare"));
    if (wait > 0) {
      cancel = clock.after(wait, tick);
      return;
    }
    dueAt = clock.now() + period;
    shown = set(true).then((worthRepeating) => {
      if (worthRepeating && !stopped) tick();
    });
  }

  async function set(on: boolean): Promise<boolean> {
    try {
      await pacer.spend(errand, async () => adapter.typing?.(address, on));
      return true;
    } catch (error) {
      log.debug({ reason: reasonOf(error) }, "A typing sign was refused");
      return failureOf(error).kind !== "permanent";
    }
  }

  async function clear() {
    await shown;
    for (let wait = pacer.queue(errand, "now"); wait; wait = pacer.queue(errand, "now")) {
      if (office.isClosed()) return;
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
      if (shown) office.track(clear());
    },
  };
}
