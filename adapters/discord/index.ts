import { ChannelType, Routes } from "discord-api-types/v10";
import type { Adapter, Capabilities, Surroundings } from "../../src/protocol/index.ts";
import { check } from "./check.ts";
import { type DiscordOptions, EVERYWHERE } from "./client.ts";
import { listen } from "./connect.ts";
import { addressOf, roomOf } from "./directory.ts";
import { createEncoder } from "./encode.ts";
import { download, earlier } from "./history.ts";
import { assemble } from "./parts.ts";
import { fit } from "./render.ts";

export type { DiscordOptions };

const capabilities: Capabilities = {
  ...fit,
  receiving: "connection",
  // A name and icon of its own would take a webhook, which has no nonce and cannot reply.
  speakers: false,
  uploadLimit: 10 * 1024 * 1024,
  typingLasts: 10_000,
  preview: () => "edit",
  pace: (call, address) => [
    { scope: EVERYWHERE, calls: 50, ms: 1000 },
    { scope: `${call}:${roomOf(address)}`, calls: 5, ms: 5000 },
  ],
};

/** Discord, through its gateway and its HTTP API. */
export function createAdapter(options: DiscordOptions, surroundings: Surroundings): Adapter {
  const parts = assemble(options, surroundings);
  const { client, directory } = parts;
  const { openDm, ...sending } = createEncoder(parts);
  return {
    platform: "discord",
    capabilities,
    ...sending,
    listen: (link, signal) => listen(parts, link, signal),
    async locate(target) {
      const channel =
        "user" in target
          ? { id: await openDm(target.user), type: ChannelType.DM }
          : await directory.channelOf(target.thread ?? target.channel, undefined);
      return addressOf(await client.account(), channel);
    },
    async typing(address, on) {
      if (on) await client.post(Routes.channelTyping(roomOf(address)));
    },
    download: (attachment, signal) => download(parts, attachment, signal),
    earlier: (address, before, limit) => earlier(parts, address, { before, limit }),
    check: () => check(client),
  };
}
