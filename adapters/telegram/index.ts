import type { Adapter, Address, Allowance, Call, Surroundings } from "../../src/protocol/index.ts";
import { PlatformError } from "../../src/protocol/index.ts";
import { check } from "./check.ts";
import { createClient, type TelegramOptions } from "./client.ts";
import { listen } from "./connect.ts";
import { createSender, MENTION_ROOM } from "./encode.ts";
import { fit } from "./render.ts";

export type { TelegramOptions };

/** Telegram, through the Bot API: by long polling, or by webhook when `webhookUrl` is set. */
export function createAdapter(options: TelegramOptions, surroundings: Surroundings): Adapter {
  const client = createClient(options, surroundings);
  return {
    platform: "telegram",
    capabilities: {
      ...fit,
      limit: Math.min(fit.limit, 4096 - MENTION_ROOM),
      receiving: options.webhookUrl ? "webhook" : "connection",
      speakers: false,
      uploadLimit: 50_000_000,
      typingLasts: 5000,
      preview: ({ dm }) => (dm ? "draft" : "edit"),
      pace,
    },
    ...createSender(client.api),
    listen: (link, signal) => listen({ ...surroundings, client, options }, link, signal),
    download: ({ ref }, signal) => client.download(ref, signal),
    check: () => check(client, options),
    async locate(target) {
      const channel = "user" in target ? target.user : target.channel;
      if (!/^-?\d+$/.test(channel)) {
        const message = `"${channel}" is no Telegram id. Use the number of the person or the chat.`;
        throw new PlatformError(message, { kind: "permanent" });
      }
      // By the Bot API's rules, a private chat has its person's id and every group's is negative.
      const dm = !channel.startsWith("-");
      const thread = "thread" in target && target.thread ? { thread: target.thread } : {};
      return { platform: "telegram", account: await client.account(), channel, dm, ...thread };
    },
  };
}

function pace(call: Call, { channel, dm }: Address): Allowance[] {
  if (call !== "send" && call !== "edit") {
    return [
      { scope: `signs:${channel}`, calls: 20, ms: 5000 },
      { scope: `signs-sustained:${channel}`, calls: 40, ms: 30_000 },
      // Telegram states no limit for signs across chats, so they keep to that for messages.
      ...(call === "typing" ? [{ scope: "typing", calls: 30, ms: 1000 }] : []),
    ];
  }
  const allowances = [
    { scope: "messages", calls: 30, ms: 1000 },
    { scope: `chat:${channel}`, calls: 1, ms: 1000 },
  ];
  if (!dm) allowances.push({ scope: `group:${channel}`, calls: 20, ms: 60_000 });
  return allowances;
}
