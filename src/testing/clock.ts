import { type Clock, systemClock } from "../protocol/index.ts";

export interface TestClock extends Clock {
  /** Jumps ahead, and fires the timers that are then due. */
  advance(ms: number): void;
}

/** A clock that runs like a real one from `start`, and can also jump ahead. */
export function testClock(start = Date.now()): TestClock {
  let offset = start - Date.now();
  const now = () => Date.now() + offset;
  const timers = new Set<() => void>();
  return {
    now,
    after(ms, task) {
      const due = now() + ms;
      let disarm = () => {};
      const cancel = () => {
        disarm();
        timers.delete(arm);
      };
      const arm = () => {
        disarm();
        disarm = systemClock.after(Math.max(0, due - now()), fire);
      };
      const fire = () => {
        cancel();
        task();
      };
      timers.add(arm);
      arm();
      return cancel;
    },
    advance(ms) {
      offset += ms;
      for (const arm of timers) arm();
    },
  };
}
