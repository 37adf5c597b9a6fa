import { ChannelType } from "discord-api-types/v10";
import { LRUCache } from "lru-cache";
import type { Adapter, Address, Allowance, Call, Surroundings } from "../../src/protocol/index.ts";
import { check } from "./check.ts";
import { type Client, createClient, type DiscordOptions, EVERYWHERE } from "./client.ts";
import { listen } from "./connect.ts";
import { addressOf, createDirectory, type Directory, roomOf } from "./directory.ts";
import { download } from "./download.ts";
import { createSender } from "./encode.ts";
import { earlier } from "./history.ts";
import { createInteractions, type Interactions } from "./interactions.ts";
import { fit } from "./render.ts";

/** What the adapter's files work with. */
export interface Parts extends Surroundings {
  options: DiscordOptions;
  client: Client;
  directory: Directory;
  interactions: Interactions;
  /** The nonces of our latest messages, by id, from receipts and from the gateway's echoes. */
  nonces: LRUCache<string, string>;
}

/** Discord, through its gateway and its HTTP API. */
export function createAdapter(options: DiscordOptions, surroundings: Surroundings): Adapter {
  const client = createClient(options, surroundings);
  const directory = createDirectory(client);
  const interactions = createInteractions(client);
  const nonces = new LRUCache<string, string>({ max: 5000 });
  const parts = { ...surroundings, options, client, directory, interactions, nonces };
  return {
    platform: "discord",
    capabilities: {
      ...fit,
      receiving: "connection",
      // A name and icon of its own would take a webhook, which has no nonce and cannot reply.
      speakers: false,
      uploadLimit: 10 * 1024 * 1024,
      typingLasts: 10_000,
      preview: () => "edit",
      pace,
    },
    listen: (link, signal) => listen(parts, link, signal),
    ...createSender(parts),
    earlier: (address, before, limit) => earlier(parts, address, before, limit),
    download: (attachment, signal) => download(parts, attachment, signal),
    check: () => check(parts),
    async locate(target) {
      const channel =
        "user" in target
          ? { id: await directory.openDm(target.user), type: ChannelType.DM }
          : await directory.channelOf(target.thread ?? target.channel);
      return addressOf(await client.account(), channel);
    },
  };
}

function pace(call: Call, address: Address): Allowance[] {
  return [
    { scope: EVERYWHERE, calls: 50, ms: 1000 },
    { scope: `${call}:${roomOf(address)}`, calls: 5, ms: 5000 },
  ];
}
