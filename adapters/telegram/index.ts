import {
  type Adapter,
  type Address,
  type Allowance,
  type Call,
  PlatformError,
  type Surroundings,
} from "../../src/protocol/index.ts";
import { check } from "./check.ts";
import { type Client, createClient, type TelegramOptions } from "./client.ts";
import { listen } from "./connect.ts";
import { download } from "./download.ts";
import { createSender } from "./encode.ts";
import { fit } from "./render.ts";

/** What the adapter's files work with. */
export interface Parts extends Surroundings {
  options: TelegramOptions;
  client: Client;
}

/** Telegram, through the Bot API: by long polling, or by webhook when `webhookUrl` is set. */
export function createAdapter(options: TelegramOptions, surroundings: Surroundings): Adapter {
  const client = createClient(options, surroundings);
  const parts = { ...surroundings, options, client };
  return {
    platform: "telegram",
    capabilities: {
      ...fit,
      receiving: options.webhookUrl ? "webhook" : "connection",
      speakers: false,
      uploadLimit: 50_000_000,
      typingLasts: 5000,
      preview: ({ dm }) => (dm ? "draft" : "edit"),
      pace,
    },
    listen: (link, signal) => listen(parts, link, signal),
    ...createSender(parts),
    download: (attachment, signal) => download(parts, attachment, signal),
    check: () => check(parts),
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
