import type { Address, Allowance, Call, Capabilities, Clock } from "../../protocol/index.ts";
import { failureOf } from "./failures.ts";

/**
 * `now` ignores our own count, unless the platform has lately answered 429. `owed` waits for room.
 * `spare` also leaves room for what is owed or reserved. All three obey a wait.
 */
export type Urgency = "now" | "owed" | "spare";

/** A call, and where it goes. One without a `call` counts against nothing. */
export interface PacedCall {
  call?: Call;
  address: Address;
}

/** A preview's share of the allowance, and the room kept for the call that will finish it. */
export interface Reservation {
  /** The time between updates at which every preview in the same scopes gets its turn. */
  gap(): number;
  /** Calling it again does nothing. */
  release(): void;
}

/** Keeps one platform's calls within its rate limits. */
export interface Pacer {
  /** The milliseconds until there may be room, or 0 if there is room now. */
  delay(paced: PacedCall, urgency: Urgency): number;
  /** Gives nothing if there is room now, and otherwise a wait after which to ask again. */
  queue(paced: PacedCall, urgency: Urgency): Promise<void> | undefined;
  /** Makes the call, counts it, and remembers a wait that it is answered with. */
  spend<T>(paced: PacedCall, work: () => Promise<T>): Promise<T>;
  /** Whether one more preview could count on this call to finish it without a long wait. */
  canReserve(finish: Call, address: Address): boolean;
  reserve(address: Address, calls: { update?: Call; finish: Call }): Reservation;
}

/** The count of one allowance. */
interface Window extends Allowance {
  /** When the latest calls ended. The platform counted each at some time before that. */
  ended: number[];
  inFlight: number;
  /** Calls that will finish a preview. */
  reserved: number;
  /** Previews whose updates count against it. */
  sharers: number;
  /** Owed calls that wait for room. */
  waiting: number;
  /** Until then, even `now` keeps to the count. */
  strictUntil: number;
}

/** How long a 429 makes even first parts keep to the allowance. */
const STRICT_MS = 60_000;
/** A window up to this long is soon over, so a final reply can wait for the next. */
const BRIEF_MS = 2000;
/** However crowded a scope is, each preview tries again this soon. */
const LONGEST_GAP_MS = 15_000;
const SWEEP_MS = 60_000;
/** Those who wait for one window wake this far apart, in the order of their coming. */
const STAGGER_MS = 5;

export function createPacer(
  { clock, sleep }: { clock: Clock; sleep(ms: number): Promise<void> },
  capabilities: Pick<Capabilities, "pace">,
): Pacer {
  const windows = new Map<string, Window>();
  /** Until when the platform has told each scope, or chat, to wait. */
  const heldScopes = new Map<string, number>();
  const heldChats = new Map<string, number>();
  /** Chats in which an edit was told to wait. Only letters go there meanwhile. */
  const lettersOnly = new Map<string, number>();
  let sweptAt = clock.now();

  function windowsOf({ call, address }: PacedCall): Window[] {
    if (!call) return [];
    return capabilities.pace(call, address).map(({ scope, calls, ms }) => {
      const key = `${scope} ${ms}`;
      let window = windows.get(key);
      if (!window) {
        const counts = { inFlight: 0, reserved: 0, sharers: 0, waiting: 0, strictUntil: 0 };
        window = { scope, calls, ms, ended: [], ...counts };
        windows.set(key, window);
      }
      return window;
    });
  }

  function sweep(now: number) {
    sweptAt = now;
    for (const [key, window] of windows) {
      const inUse = used(window, now) + window.reserved + window.sharers + window.waiting;
      if (inUse === 0 && window.strictUntil <= now) windows.delete(key);
    }
    for (const holds of [heldScopes, heldChats, lettersOnly]) {
      for (const [key, until] of holds) if (until <= now) holds.delete(key);
    }
  }

  /** The longest wait that stands in the call's way, and the window that is full, if one is. */
  function obstacle(paced: PacedCall, urgency: Urgency): { ms: number; full?: Window } {
    const now = clock.now();
    const { channel } = paced.address;
    const optional = urgency === "spare" || paced.call === "typing";
    const barredUntil = (optional && lettersOnly.get(channel)) || 0;
    let ms = Math.max(now, heldChats.get(channel) ?? 0, barredUntil) - now;
    let full: Window | undefined;
    for (const window of windowsOf(paced)) {
      const counted = urgency !== "now" || window.strictUntil > now;
      const keep = urgency === "spare" ? kept(window) + window.waiting : 0;
      const held = (heldScopes.get(window.scope) ?? 0) - now;
      const wait = Math.max(held, counted ? untilRoom(window, keep, now) : 0);
      if (wait > ms) [ms, full] = [wait, window];
    }
    return { ms, full };
  }

  function obey(paced: PacedCall, counted: Window[], wait: { ms: number; scope?: string }) {
    const until = clock.now() + wait.ms;
    const named = counted.filter((window) => window.scope === wait.scope);
    if (wait.scope !== undefined) hold(heldScopes, wait.scope, until);
    if (named.length === 0) hold(heldChats, paced.address.channel, until);
    else if (paced.call === "edit") hold(lettersOnly, paced.address.channel, until);
    for (const window of named.length > 0 ? named : counted) window.strictUntil = until + STRICT_MS;
  }

  return {
    delay: (paced, urgency) => obstacle(paced, urgency).ms,

    queue(paced, urgency) {
      const { ms, full } = obstacle(paced, urgency);
      if (ms === 0) return undefined;
      if (!full) return sleep(ms);
      return sleep(ms + STAGGER_MS * full.waiting++).then(() => void full.waiting--);
    },

    async spend(paced, work) {
      const counted = windowsOf(paced);
      for (const window of counted) window.inFlight++;
      try {
        return await work();
      } catch (error) {
        const failure = failureOf(error);
        if (failure.kind === "wait") obey(paced, counted, failure);
        throw error;
      } finally {
        const now = clock.now();
        for (const window of counted) {
          window.inFlight--;
          if (window.ended.push(now) > window.calls) window.ended.shift();
        }
        if (now - sweptAt > SWEEP_MS) sweep(now);
      }
    },

    canReserve(call, address) {
      const now = clock.now();
      return windowsOf({ call, address }).every(
        (window) =>
          (heldScopes.get(window.scope) ?? 0) <= now &&
          (window.ms <= BRIEF_MS ||
            used(window, now) + window.reserved + window.waiting < window.calls),
      );
    },

    reserve(address, { update, finish }) {
      const shared = windowsOf({ call: update, address });
      const reserved = windowsOf({ call: finish, address });
      for (const window of shared) window.sharers++;
      for (const window of reserved) window.reserved++;
      return {
        gap: () => Math.max(0, ...shared.map(gapIn)),
        release() {
          for (const window of shared.splice(0)) window.sharers--;
          for (const window of reserved.splice(0)) window.reserved--;
        },
      };
    },
  };
}

function hold(holds: Map<string, number>, key: string, until: number) {
  holds.set(key, Math.max(until, holds.get(key) ?? 0));
}

function used({ ended, inFlight, ms }: Window, now: number): number {
  while ((ended[0] ?? now) <= now - ms) ended.shift();
  return ended.length + inFlight;
}

/** The calls that previews leave alone. */
function kept({ calls, ms, reserved }: Window): number {
  return Math.min(reserved, ms <= BRIEF_MS ? Math.floor(calls / 3) : calls - 1);
}

function gapIn(window: Window): number {
  return Math.min(LONGEST_GAP_MS, (window.ms * window.sharers) / (window.calls - kept(window)));
}

function untilRoom(window: Window, keep: number, now: number): number {
  const excess = used(window, now) + keep - window.calls;
  return excess < 0 ? 0 : (window.ended[excess] ?? now) + window.ms - now;
}
