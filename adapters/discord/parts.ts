import { LRUCache } from "lru-cache";
import type { Surroundings } from "../../src/protocol/index.ts";
import { createClient, type DiscordOptions } from "./client.ts";
import { createDirectory } from "./directory.ts";
import { createInteractions } from "./interactions.ts";

export type Parts = ReturnType<typeof assemble>;

/** What the receiving and the sending half share. */
export function assemble(options: DiscordOptions, surroundings: Surroundings) {
  const client = createClient(options, surroundings);
  const directory = createDirectory(client);
  const interactions = createInteractions(client);
  /** The nonces of our latest messages, by id, from receipts and from the gateway's echoes. */
  const nonces = new LRUCache<string, string>({ max: 5000 });
  return { ...surroundings, token: options.botToken, client, directory, interactions, nonces };
}
