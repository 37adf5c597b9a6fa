import type { Behaviour } from "./script.ts";

/** A slow model, at which turns wait until they are released. */
export function gate() {
  const held: (() => void)[] = [];
  let room = 0;
  let gathered = () => {};

  const behaviour: Behaviour = ({ answer }) => {
    if (room === 0) return answer;
    if (--room === 0) gathered();
    return new Promise((pass) => held.push(() => pass(answer)));
  };

  return {
    behaviour,
    /** Holds the next so many turns, and resolves when they are all there. Later ones pass. */
    hold(count: number) {
      room = count;
      return new Promise<void>((resolve) => {
        gathered = resolve;
      });
    },
    release(count: number) {
      for (const pass of held.splice(0, count)) pass();
    },
  };
}
