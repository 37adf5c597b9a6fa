import { hash } from "node:crypto";
import type { Db } from "../store/db.ts";

const RUNS = "runs ";

/**
 * Gives each conversation a home among the nodes that take work, so that they do not all race for
 * it, and one node's pacing sees a chat's calls. It is a preference: the claim decides.
 */
export interface Spread {
  isHome(conversation: string): boolean;
  /** Tells the other nodes whether this one takes work. */
  offer(taking: boolean): Promise<void> | undefined;
}

export function createSpread(db: Db): Spread {
  const duty = RUNS + db.node;
  return {
    isHome(conversation) {
      if (!db.cluster) return true;
      // The highest score wins, so a node that comes or goes moves only its own share.
      let home = { node: db.node, score: "" };
      for (const [name, node] of db.cluster.duties()) {
        const score = name.startsWith(RUNS) ? hash("sha256", name + conversation) : "";
        if (score > home.score) home = { node, score };
      }
      return home.node === db.node;
    },
    offer: (taking) => db.cluster?.want(duty, taking),
  };
}
