import { PerformanceObserver } from "node:perf_hooks";
import { getHeapSpaceStatistics, setFlagsFromString } from "node:v8";

const YOUNG_BYTES = 16_000_000;

/**
 * V8 sizes its heap for the machine, not for the work. Left alone, it lets garbage grow to four
 * times what is in use, and on Node 24 takes 128 MB for new objects. A library must not do this to
 * its host, so only the program does.
 */
export function keepHeapSmall(): void {
  setFlagsFromString("--heap-growing-percent=30");
  // The young space's limit can be set only before Node starts, but its growth can be halted.
  let full = false;
  new PerformanceObserver(() => {
    const young = getHeapSpaceStatistics().find((space) => space.space_name === "new_space");
    const reached = (young?.space_size ?? 0) >= YOUNG_BYTES;
    if (reached === full) return;
    full = reached;
    setFlagsFromString(`--semi-space-growth-factor=${full ? 1 : 2}`);
  }).observe({ type: "gc" });
}
