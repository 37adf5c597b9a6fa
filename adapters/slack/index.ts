import type { Adapter, Address, Allowance, Call, Surroundings } from "../../src/protocol/index.ts";
import { check } from "./check.ts";
import { type Client, createClient, type SlackOptions } from "./client.ts";
import { listen } from "./connect.ts";
import { addressOf } from "./decode.ts";
import { createDirectory, type Directory } from "./directory.ts";
import { download } from "./download.ts";
import { createSender } from "./encode.ts";
import { earlier, find } from "./history.ts";
import { fit } from "./render.ts";
import { createStreams } from "./streams.ts";

/** What the adapter's files work with. */
export interface Parts extends Surroundings {
  options: SlackOptions;
  client: Client;
  directory: Directory;
}

/** Slack, through Socket Mode with an `appToken` or the Events API with a `signingSecret`. */
export function createAdapter(options: SlackOptions, surroundings: Surroundings): Adapter {
  const client = createClient(options, surroundings);
  const directory = createDirectory(client, surroundings);
  const parts = { ...surroundings, options, client, directory };
  const streams = createStreams(parts);
  return {
    platform: "slack",
    capabilities: {
      ...fit,
      receiving: options.appToken ? "connection" : "webhook",
      speakers: true,
      answersInThreads: true,
      uploadLimit: 2 ** 30,
      typingLasts: 120_000,
      preview: ({ thread }) => (thread && streams.available() ? "stream" : "edit"),
      pace,
    },
    listen: (link, signal) => listen(parts, link, signal),
    ...createSender(parts),
    edit: streams.edit,
    stream: streams.stream,
    find: (post, since) => find(parts, post, since),
    earlier: (address, before, limit) => earlier(parts, address, before, limit),
    download: (attachment, signal) => download(parts, attachment, signal),
    check: () => check(parts),
    async locate(target) {
      const self = await directory.self();
      if ("user" in target) return addressOf(self, await directory.openDm(target.user));
      return addressOf(self, target.channel, target.thread);
    },
  };
}

/** Each scope is the method's name, as in a `wait` failure. The rates are calls a minute. */
const RATES = {
  edit: ["chat.update", 50],
  open: ["chat.startStream", 20],
  stream: ["chat.appendStream", 100],
  close: ["chat.stopStream", 20],
  typing: ["agents.sessions.setStatus", 50],
} as const;

function pace(call: Call, { channel, thread }: Address): Allowance[] {
  if (call === "send") return [{ scope: `chat.postMessage:${channel}`, calls: 1, ms: 1000 }];
  if (call === "typing" && !thread) return [];
  const [scope, calls] = RATES[call];
  return [{ scope, calls, ms: 60_000 }];
}
