import type { Place, Seen } from "./emulator.ts";

export type Screen = ReturnType<typeof createScreen>;

/** The bot's posts as people see them, in each place and oldest first. */
export function createScreen() {
  const all = new Set<Seen>();
  const byPlace = new Map<string, Set<Seen>>();
  const listeners: ((post: Seen) => void)[] = [];
  return {
    /** Shows a new or changed post. */
    show(post: Seen) {
      const key = keyOf(post.place);
      all.add(post);
      byPlace.set(key, (byPlace.get(key) ?? new Set<Seen>()).add(post));
      for (const listener of listeners) listener(post);
    },
    hide(post: Seen) {
      all.delete(post);
      byPlace.get(keyOf(post.place))?.delete(post);
    },
    posts: (place?: Place) => [...((place ? byPlace.get(keyOf(place)) : all) ?? [])],
    onPost: (listener: (post: Seen) => void) => void listeners.push(listener),
  };
}

export function keyOf({ channel, thread }: Place): string {
  return `${channel}/${thread ?? ""}`;
}

/** Tells a test that it has named something which is not there. */
export function known<T>(found: T | undefined, name: string): T {
  if (found === undefined) throw new Error(`The emulator has no ${name}.`);
  return found;
}
