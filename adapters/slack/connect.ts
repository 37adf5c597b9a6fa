import { type Link, PlatformError, type Surroundings } from "../../src/protocol/index.ts";
import type { Client, SlackOptions } from "./client.ts";
import { channelOf, decode } from "./decode.ts";
import type { Directory } from "./directory.ts";
import { readPayload } from "./payloads.ts";

/** What a way of receiving works with. */
export interface Reception {
  link: Link;
  signal: AbortSignal;
  /** Stores what Slack delivered. Acknowledge it only once this resolves. */
  take(body: unknown): Promise<void>;
}

interface Parts {
  options: SlackOptions;
  client: Client;
  directory: Directory;
  surroundings: Surroundings;
}

/** Receives through Socket Mode or the webhook, and loads only the one that is in use. */
export async function listen(parts: Parts, link: Link, signal: AbortSignal): Promise<void> {
  const { options, client, directory, surroundings } = parts;
  const reception = { link, signal, take: intake(link, directory) };

  async function load() {
    const { appToken, signingSecret } = options;
    if (appToken) {
      const { receiveOverSocket } = await import("./socket.ts");
      return () => receiveOverSocket(appToken, reception, client, surroundings);
    }
    if (signingSecret) {
      const { receiveOverWebhook } = await import("./webhook.ts");
      return () => receiveOverWebhook(signingSecret, reception, surroundings);
    }
    throw new PlatformError(NO_WAY_IN, { kind: "permanent" });
  }

  const prepared = Promise.all([load(), directory.self()]);
  await new Promise((resolve, reject) => {
    if (signal.aborted) resolve(undefined);
    signal.addEventListener("abort", resolve);
    prepared.then(resolve, reject).finally(() => signal.removeEventListener("abort", resolve));
  });
  if (signal.aborted) return;
  const [receive] = await prepared;
  if (!signal.aborted) await receive();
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
