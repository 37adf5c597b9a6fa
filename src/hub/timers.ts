import { pause } from "../protocol/index.ts";
import type { Feature, Hub } from "./hub.ts";

const LONGEST_MS = 60_000;
const RETRY_MS = 2000;

/** Calls each feature's `tick` when it is due. A slow one holds up no other. */
export function startTimers({ db, clock, log, features }: Hub): { stop(): Promise<void> } {
  let stopped = false;
  let nudge = new AbortController();
  const wakeAll = () => {
    const sleepers = nudge;
    nudge = new AbortController();
    sleepers.abort();
  };
  const stopListening = db.listen(({ type }) => (type === "due" || type === "nodes") && wakeAll());

  async function keepTicking(feature: Feature) {
    while (feature.tick && !stopped) {
      const { signal } = nudge;
      const next = await feature.tick().catch((error) => {
        log.warn({ error }, "Timed work failed, and will be tried again");
        return clock.now() + RETRY_MS;
      });
      await pause(clock, Math.min(LONGEST_MS, (next ?? Infinity) - clock.now()), signal);
    }
  }

  const ticking = features.map(keepTicking);
  return {
    async stop() {
      stopped = true;
      stopListening();
      wakeAll();
      await Promise.all([...features.map((feature) => feature.close?.()), ...ticking]);
    },
  };
}
