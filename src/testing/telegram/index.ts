import type { Message } from "grammy/types";
import type { Emulator, EmulatorOptions, Place, Said, Saying, User } from "../emulator.ts";
import { keyOf } from "../screen.ts";
import { startWire } from "../wire.ts";
import { createPeople } from "./people.ts";
import { botApi, TOKEN } from "./routes.ts";
import { createUpdates } from "./updates.ts";
import { createWorld } from "./world.ts";

/** `channel` makes a supergroup with topics, in which the bot is an admin. */
export interface TelegramEmulator extends Emulator {
  pressStop(user: User, place: Place): void;
  /** A basic group, which has no topics. */
  group(name: string): Place;
  /** Turns a group into a supergroup, and gives its new place. Message ids start again there. */
  upgrade(group: Place): Place;
  /** Makes the bot an ordinary member of every group, who hears only commands and replies. */
  privacyMode(on?: boolean): void;
  /** A reply in a forum's General topic, which has a thread id but no topic flag. */
  replyInGeneral(user: User, channel: Place, text: string, saying?: Saying): Said;
  /** Forwards someone's text or file, under their name. Gives the copy's id. */
  forward(user: User, place: Place, said: Said): string;
  /** Sends any other kind of message, such as a sticker, in the Bot API's form. Gives its id. */
  send(user: User, place: Place, content: Partial<Message>): string;
}

/** A Bot API server on loopback, which delivers by long polling or to the webhook that is set. */
export async function startTelegram(options: EmulatorOptions = {}): Promise<TelegramEmulator> {
  const world = createWorld();
  const updates = createUpdates();
  const wire = await startWire(botApi(world, updates, options.rateLimits ?? false));
  const webhook = options.webhookUrl && { TELEGRAM_WEBHOOK_URL: `${options.webhookUrl}/telegram` };
  return {
    platform: "telegram",
    env: { TELEGRAM_BOT_TOKEN: TOKEN, TELEGRAM_API_ROOT: wire.url, ...webhook },
    wire,
    ...createPeople(world, updates),
    privacyMode(on = true) {
      world.settings.privacy = on;
    },
    sendUnknownEvent: () => updates.force(0, { hologram: { depth: 3 } }),
    posts: world.screen.posts,
    onPost: world.screen.onPost,
    drafts: (place) => [...(world.drafts.get(keyOf(place))?.texts ?? [])],
    commands: () => world.menus.get("default")?.map(({ command }) => command) ?? [],
    connections: updates.connections,
    unacknowledged: updates.unacknowledged,
    disconnect: updates.disconnect,
    stall: updates.stall,
    async close() {
      updates.close();
      await wire.close();
    },
  };
}
