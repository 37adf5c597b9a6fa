import { setImmediate } from "node:timers/promises";
import type { Update } from "grammy/types";
import { type Link, PlatformError, pause, reasonOf } from "../../src/protocol/index.ts";
import type { Signal } from "./client.ts";
import { ALLOWED_UPDATES, decode } from "./decode.ts";
import type { Parts } from "./index.ts";
import { receiveOverWebhook } from "./webhook.ts";

/** What a way of receiving works with. */
export interface Reception {
  link: Link;
  signal: Signal;
  /** Stores what Telegram delivered. Acknowledge it only once this resolves. */
  store(updates: Update[]): Promise<void>;
}

const POLL_SECONDS = 25;

/** Receives by webhook or by long polling until the signal aborts or the path dies. */
export async function listen(parts: Parts, link: Link, stop: AbortSignal): Promise<void> {
  const { client, options, log } = parts;
  const ended = new AbortController();
  const signal = AbortSignal.any([stop, ended.signal]);
  try {
    const me = await client.identify(signal);
    const commands = new Set(["start", ...link.commands.map(({ name }) => name)]);
    const bot = { id: me.id, username: String(me.username).toLowerCase(), commands };
    const store = async (updates: Update[]) => {
      const items = updates.flatMap((update) => decode(update, bot) ?? []);
      if (items.length > 0) await link.receive(String(me.id), items);
    };
    register(parts, link, signal).catch((error) => {
      if (!signal.aborted) log.warn({ reason: reasonOf(error) }, "Telegram shows no command menu");
    });
    const reception = { link, signal, store };
    if (options.webhookUrl) await receiveOverWebhook(parts, options.webhookUrl, reception);
    else await poll(parts, reception);
  } catch (error) {
    if (stop.aborted) return;
    if (error instanceof PlatformError) throw error;
    throw new PlatformError(`Telegram's updates were not stored: ${reasonOf(error)}`, {
      kind: "temporary",
    });
  } finally {
    ended.abort();
  }
}

/** In groups the commands are ephemeral, which lets even a bot without rights answer in private. */
async function register({ client: { api } }: Parts, { commands }: Link, signal: Signal) {
  const menu = commands.map(({ name, description }) => ({ command: name, description }));
  await api.setMyCommands({ commands: menu }, signal);
  const ephemeral = menu.map((command) => ({ ...command, is_ephemeral: true }));
  await api.setMyCommands({ commands: ephemeral, scope: { type: "all_group_chats" } }, signal);
}

/** Telegram keeps the position: a batch is acknowledged by the next poll's offset, and no sooner. */
async function poll({ client: { api }, clock }: Parts, { link, signal, store }: Reception) {
  await api.deleteWebhook({}, signal);
  let offset: number | undefined;
  // The first poll does not wait, so that it proves the path before health says so.
  for (let timeout = 0; !signal.aborted; timeout = POLL_SECONDS) {
    const asked = clock.now();
    const request = { offset, timeout, allowed_updates: ALLOWED_UPDATES };
    const updates = await api.getUpdates(request, signal);
    if (timeout === 0) link.ready();
    await store(updates);
    // People wait for the model, so the requests that this batch has caused leave first.
    await setImmediate();
    // Not the highest id ever seen: after an idle week the ids start again anywhere.
    const last = updates.at(-1);
    if (last) offset = last.update_id + 1;
    // A server that does not hold polls open must not make this loop spin.
    else if (timeout > 0 && clock.now() - asked < 1000) await pause(clock, 20, signal);
  }
}
