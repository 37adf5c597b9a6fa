import type { Adapter, Address, Allowance, Call, Surroundings } from "../../src/protocol/index.ts";
import { check } from "./check.ts";
import { type Client, createClient, failedAs, refused, type SlackOptions } from "./client.ts";
import { listen } from "./connect.ts";
import { addressOf } from "./decode.ts";
import { createDirectory } from "./directory.ts";
import { download } from "./download.ts";
import { createHistory } from "./history.ts";
import { fit } from "./render.ts";
import { openDm, send } from "./send.ts";
import { createStreams } from "./streams.ts";

export type { SlackOptions };

/** Slack, through Socket Mode with an `appToken` or the Events API with a `signingSecret`. */
export function createAdapter(options: SlackOptions, surroundings: Surroundings): Adapter {
  const client = createClient(options, surroundings);
  const directory = createDirectory(client, surroundings);
  const history = createHistory(client, directory);
  const streams = createStreams(client, history, surroundings.clock);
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
    listen: (link, signal) => listen({ options, client, directory, surroundings }, link, signal),
    send: (post) => send(client, post),
    edit: streams.edit,
    stream: streams.stream,
    async remove({ channel }, ts) {
      await client
        .call("chat.delete", (web) => web.chat.delete({ channel, ts }))
        .catch((error) => {
          if (!refused(error, "message_not_found")) throw error;
        });
    },
    async locate(target) {
      const self = await directory.self();
      if ("user" in target) return addressOf(self, await openDm(client, target.user));
      return addressOf(self, target.channel, target.thread);
    },
    typing: threadStatus(client),
    find: history.find,
    earlier: history.earlier,
    download: (attachment, signal) => download(client, options.botToken, attachment, signal),
    check: () => check(options, client),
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

/** Slack's sign of work is a thread's status, so a DM's main line has none. */
function threadStatus({ call }: Client) {
  let isAgent = true;
  return async ({ channel: channel_id, thread: thread_ts }: Address, on: boolean) => {
    if (!thread_ts) return;
    if (isAgent) {
      try {
        const args = { channel_id, thread_ts, status: on ? "processing" : "active" };
        await call("agents.sessions.setStatus", (web) => web.agents.sessions.setStatus(args));
        return;
      } catch (error) {
        if (!failedAs(error, "permanent")) throw error;
        if (refused(error, "feature_disabled", "unknown_method", "missing_scope")) isAgent = false;
      }
    }
    const args = { channel_id, thread_ts, status: on ? "is thinking…" : "" };
    await call("assistant.threads.setStatus", (web) => web.assistant.threads.setStatus(args));
  };
}
