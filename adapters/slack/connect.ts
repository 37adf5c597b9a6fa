import { once } from "node:events";
import { type Link, PlatformError } from "../../src/protocol/index.ts";
import { channelOf, decode } from "./decode.ts";
import type { Directory } from "./directory.ts";
import type { Parts } from "./index.ts";
import { readPayload } from "./payloads.ts";

/** What a way of receiving works with. */
export interface Reception {
  link: Link;
  /** Aborts when listening ends, for whatever reason. */
  signal: AbortSignal;
  /** Stores what Slack delivered. Acknowledge it only once this resolves. */
  store(body: unknown): Promise<void>;
}

/** Receives through Socket Mode or the webhook until the signal aborts or the connection dies. */
export async function listen(parts: Parts, link: Link, stop: AbortSignal): Promise<void> {
  if (stop.aborted) return;
  const ended = new AbortController();
  const signal = AbortSignal.any([stop, ended.signal]);
  try {
    const prepared = Promise.all([loadReceiver(parts), parts.directory.self()]);
    await Promise.race([prepared, once(signal, "abort")]);
    if (signal.aborted) return;
    const [receive] = await prepared;
    if (!signal.aborted) await receive({ link, signal, store: intake(link, parts.directory) });
  } finally {
    ended.abort();
  }
}

/** Loads only the way of receiving that is in use. */
async function loadReceiver(parts: Parts): Promise<(reception: Reception) => Promise<void>> {
  const { appToken, signingSecret } = parts.options;
  if (appToken) {
    const { receiveOverSocket } = await import("./socket.ts");
    return (reception) => receiveOverSocket(parts, appToken, reception);
  }
  if (signingSecret) {
    const { receiveOverWebhook } = await import("./webhook.ts");
    return (reception) => receiveOverWebhook(parts, signingSecret, reception);
  }
  throw new PlatformError(NO_WAY_IN, { kind: "permanent" });
}

export const NO_WAY_IN =
  "Slack has no way to reach the bot. Set SLACK_APP_TOKEN for Socket Mode, " +
  "or SLACK_SIGNING_SECRET for the Events API.";

/** Decodes side by side, but hands each channel's items over in the order in which they came. */
function intake(link: Link, directory: Directory) {
  const tails = new Map<string, Promise<unknown>>();
  return async (body: unknown) => {
    const payload = readPayload(body);
    if (!payload) return;
    const skipped = payload.type === "skipped";
    const channel = skipped ? "" : channelOf(payload);
    const decoded = skipped ? payload : decode(payload, directory);
    // The next item waits for this call to `receive`, not for its commit, so they can share one.
    const handed = Promise.all([decoded, directory.self(), tails.get(channel)]).then(
      ([item, self]) => ({ stored: item && link.receive(self.user, [item]) }),
    );
    const release = () => tails.get(channel) === tail && tails.delete(channel);
    const tail: Promise<unknown> = handed.then(release, release);
    tails.set(channel, tail);
    await (await handed).stored;
  };
}
