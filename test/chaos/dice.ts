import { hash } from "node:crypto";

export type Dice = ReturnType<typeof diceOf>;

/** Seeded choices. Each part of a run has dice of its own, so that timing cannot reorder them. */
export function diceOf(seed: number, purpose: string) {
  let throws = 0;
  const next = () =>
    hash("md5", `${seed} ${purpose} ${throws++}`, "buffer").readUInt32BE() / 2 ** 32;
  const below = (limit: number) => Math.floor(next() * limit);
  const pick = <T>(options: T[]) => options[below(options.length)];
  return {
    below,
    pick,
    chance: (share: number) => next() < share,
    /** One of the keys, each as often as its weight says. */
    weighted: (weights: Record<string, number>) =>
      pick(Object.entries(weights).flatMap(([name, weight]) => Array<string>(weight).fill(name))),
  };
}
