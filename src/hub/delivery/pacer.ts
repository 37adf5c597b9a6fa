import type { Address, Allowance, Call, Capabilities } from "../../protocol/index.ts";
import { failureOf, type Office } from "./office.ts";

/**
 * `now` ignores our own count, unless the platform has lately answered 429. `owed` waits for room.
 * `spare` also leaves room for what is owed or promised. All three obey a wait.
 */
export type Urgency = "now" | "owed" | "spare";

/** A call, and where it goes. One without a `call` counts against nothing. */
export interface Errand {
  call?: Call;
  address: Address;
}

/** A preview's share of the allowance, and the room kept for the call that will finish it. */
export interface Booking {
  /** The time between updates at which every preview in the same scopes gets its turn. */
  gap(): number;
  /** Calling it again does nothing. */
  release(): void;
}

/** Keeps one platform's calls within its rate limits. */
export interface Pacer {
  /** The milliseconds until there may be room, or 0 if there is room now. */
  delay(errand: Errand, urgency: Urgency): number;
  /** Gives nothing if there is room now, and otherwise a wait after which to ask again. */
  queue(errand: Errand, urgency: Urgency): Promise<void> | undefined;
  /** Makes the call, counts it, and remembers a wait that it is answered with. */
  spend<T>(errand: Errand, work: () => Promise<T>): Promise<T>;
  /** Whether one more preview could count on this call to finish it without a long wait. */
  canPromise(finish: Call, address: Address): boolean;
  book(address: Address, calls: { update?: Call; finish: Call }): Booking;
}

interface Window extends Allowance {
  /** When the latest calls ended. The platform counted each at some time before that. */
  ended: number[];
  flying: number;
  promised: number;
  sharers: number;
  waiting: number;
  strictUntil: number;
}

/** How long a 429 makes even first parts keep to the allowance. */
const STRICT_MS = 60_000;
/** A window up to this long is soon over, so a final can wait for the next. */
const BRIEF_MS = 2000;
/** However crowded a scope is, each preview tries again this soon. */
const LONGEST_GAP_MS = 15_000;
const SWEEP_MS = 60_000;
/** Those who wait for one window wake this far apart, in the order of their coming. */
const STAGGER_MS = 5;

export function createPacer(
  { clock, sleep }: Pick<Office, "clock" | "sleep">,
  capabilities: Pick<Capabilities, "pace">,
): Pacer {
  const windows = new Map<string, Window>();
  const heldScopes = new Map<string, number>();
  const heldChats = new Map<string, number>();
  /** Chats in which an edit was told to wait. Only letters go there meanwhile. */
  const hushedChats = new Map<string, number>();
  let sweptAt = clock.now();

  function windowsOf({ call, address }: Errand): Window[] {
    if (!call) return [];
    return capabilities.pace(call, address).map(({ scope, calls, ms }) => {
      const key = `${scope} ${ms}`;
      let window = windows.get(key);
      if (!window) {
        const counts = { flying: 0, promised: 0, sharers: 0, waiting: 0, strictUntil: 0 };
        window = { scope, calls, ms, ended: [], ...counts };
        windows.set(key, window);
      }
      return window;
    });
  }

  function sweep(now: number) {
    sweptAt = now;
    for (const [key, window] of windows) {
      const inUse = used(window, now) + window.promised + window.sharers + window.waiting;
      if (inUse === 0 && window.strictUntil <= now) windows.delete(key);
    }
    for (const holds of [heldScopes, heldChats, hushedChats]) {
      for (const [key, until] of holds) if (until <= now) holds.delete(key);
    }
  }

  /** The longest wait that stands in the call's way, and the window that is full, if one is. */
  function obstacle(errand: Errand, urgency: Urgency): { ms: number; full?: Window } {
    const now = clock.now();
    const { channel } = errand.address;
    const optional = urgency === "spare" || errand.call === "typing";
    const hushed = (optional && hushedChats.get(channel)) || 0;
    let ms = Math.max(now, heldChats.get(channel) ?? 0, hushed) - now;
    let full: Window | undefined;
    for (const window of windowsOf(errand)) {
      const counted = urgency !== "now" || window.strictUntil > now;
      const keep = urgency === "spare" ? kept(window) + window.waiting : 0;
      const held = (heldScopes.get(window.scope) ?? 0) - now;
      const wait = Math.max(held, counted ? untilRoom(window, keep, now) : 0);
      if (wait > ms) [ms, full] = [wait, window];
    }
    return { ms, full };
  }

  function obey(errand: Errand, counted: Window[], wait: { ms: number; scope?: string }) {
    const until = clock.now() + wait.ms;
    const named = counted.filter((window) => window.scope === wait.scope);
    if (wait.scope !== undefined) hold(heldScopes, wait.scope, until);
    if (named.length === 0) hold(heldChats, errand.address.channel, until);
    else if (errand.call === "edit") hold(hushedChats, errand.address.channel, until);
    for (const window of named.length > 0 ? named : counted) window.strictUntil = until + STRICT_MS;
  }

  return {
    delay: (errand, urgency) => obstacle(errand, urgency).ms,

    queue(errand, urgency) {
      const { ms, full } = obstacle(errand, urgency);
      if (ms === 0) return undefined;
      if (!full) return sleep(ms);
      return sleep(ms + STAGGER_MS * full.waiting++).then(() => void full.waiting--);
    },

    async spend(errand, work) {
      const counted = windowsOf(errand);
      for (const window of counted) window.flying++;
      try {
        return await work();
      } catch (error) {
        const failure = failureOf(error);
        if (failure.kind === "wait") obey(errand, counted, failure);
        throw error;
      } finally {
        const now = clock.now();
        for (const window of counted) {
          window.flying--;
          if (window.ended.push(now) > window.calls) window.ended.shift();
        }
        if (now - sweptAt > SWEEP_MS) sweep(now);
      }
    },

    canPromise(call, address) {
      const now = clock.now();
      return windowsOf({ call, address }).every(
        (window) =>
          (heldScopes.get(window.scope) ?? 0) <= now &&
          (window.ms <= BRIEF_MS ||
            used(window, now) + window.promised + window.waiting < window.calls),
      );
    },

    book(address, { update, finish }) {
      const shared = windowsOf({ call: update, address });
      const promised = windowsOf({ call: finish, address });
      for (const window of shared) window.sharers++;
      for (const window of promised) window.promised++;
      return {
        gap: () => Math.max(0, ...shared.map(gapIn)),
        release() {
          for (const window of shared.splice(0)) window.sharers--;
          for (const window of promised.splice(0)) window.promised--;
        },
      };
    },
  };
}

function hold(holds: Map<string, number>, key: string, until: number) {
  holds.set(key, Math.max(until, holds.get(key) ?? 0));
}

function used({ ended, flying, ms }: Window, now: number): number {
  while ((ended[0] ?? now) <= now - ms) ended.shift();
  return ended.length + flying;
}

/** The calls that previews leave alone. */
function kept({ calls, ms, promised }: Window): number {
  return Math.min(promised, ms <= BRIEF_MS ? Math.floor(calls / 3) : calls - 1);
}

function gapIn(window: Window): number {
  return Math.min(LONGEST_GAP_MS, (window.ms * window.sharers) / (window.calls - kept(window)));
}

function untilRoom(window: Window, keep: number, now: number): number {
  const excess = used(window, now) + keep - window.calls;
  return excess < 0 ? 0 : (window.ended[excess] ?? now) + window.ms - now;
}
