import { ChannelType, ComponentType, InteractionType } from "discord-api-types/v10";
import type { Emulator, EmulatorOptions, Place, User } from "../emulator.ts";
import { createScreen, known } from "../screen.ts";
import { startWire } from "../wire.ts";
import { createGateway } from "./gateway.ts";
import { createPosts } from "./posts.ts";
import { createRest } from "./rest.ts";
import { createWorld, placeOf } from "./world.ts";

export interface DiscordEmulatorOptions extends EmulatorOptions {
  /** How often the bot is asked for a heartbeat. Discord asks every 41.25 seconds. */
  heartbeatMs?: number;
}

export interface DiscordEmulator extends Emulator {
  /** The bot's user id, and the id of the role that Discord manages for it. */
  readonly bot: { id: string; role: string };
  /** Ends every session and drops its connection. What is said next is found only in history. */
  expireSessions(): void;
  /** Closes with 4014 from now on, as when the Message Content intent is switched off. */
  refuseIntents(): void;
  /** Sends the routine request to reconnect and resume. */
  askToReconnect(): void;
  /** Ages the commands and clicks so far beyond the 15 minutes in which they can be answered. */
  expireInteractions(): void;
  /** Sends any event to the bot. */
  dispatch(type: string, data: unknown): void;
}

/**
 * Starts a Discord with one server. As on the real one, what is said before the bot first connects
 * is not delivered.
 */
export async function startDiscord(options: DiscordEmulatorOptions = {}): Promise<DiscordEmulator> {
  const { serve, intentsRefused, ...gateway } = createGateway(options.heartbeatMs ?? 41_250);
  const world = createWorld(gateway.dispatch);
  const screen = createScreen();
  const posts = createPosts(world, screen);
  const wire = await startWire(createRest(world, posts, { ...options, intentsRefused }));
  serve(wire.server, world, wire.url.replace("http", "ws"));

  const roomAt = ({ channel, thread = channel }: Place) =>
    known(world.rooms.get(thread), `channel ${thread}`);
  const account = ({ id }: User) => known(world.users.get(id), `user ${id}`);

  function interact(user: User, place: Place, type: InteractionType, details: object) {
    const room = roomAt(place);
    const id = world.snowflake();
    const token = `interaction-token-${id}`;
    world.interactions.set(token, { id, user: user.id, room, at: Date.now(), acknowledged: false });
    gateway.dispatch("INTERACTION_CREATE", {
      id,
      type,
      token,
      version: 1,
      application_id: world.bot.id,
      channel_id: room.id,
      channel: world.describe(room),
      ...world.within(room),
      ...(room.recipient
        ? { user: account(user) }
        : { member: { user: account(user), roles: [] } }),
      ...details,
    });
  }

  return {
    ...gateway,
    platform: "discord",
    env: { DISCORD_BOT_TOKEN: world.token, DISCORD_API_URL: `${wire.url}/api` },
    wire,
    bot: { id: world.bot.id, role: world.botRole.id },

    user: (name, traits) => ({ id: world.addUser(name, traits?.bot).id, name }),
    dm: (user) => placeOf(world.dmWith(account(user))),
    channel: (name) => placeOf(world.addRoom({ type: ChannelType.GuildText, name })),
    thread({ channel }, traits) {
      const type = traits?.private ? ChannelType.PrivateThread : ChannelType.PublicThread;
      return placeOf(world.addRoom({ type, name: "thread", parent: channel }));
    },

    say(user, place, text, { mention, mentionUser, replyTo, files = [] } = {}) {
      const room = roomAt(place);
      const named = [mention && world.bot.id, mentionUser?.id].filter(Boolean);
      const lead = named.map((id) => `<@${id}> `).join("");
      const message = world.compose(room, account(user), (lead + text).trim(), replyTo);
      if (message.referenced_message) message.mentions.push(message.referenced_message.author);
      message.attachments = files.map((file) => world.attach(wire.url, file));
      world.publish(room, message);
      return {
        id: message.id,
        place,
        edit: (next) => world.revise(room, message, lead + next),
        delete: () => world.retract(room, message.id),
        redeliver: () => world.announce("MESSAGE_CREATE", room, message),
      };
    },
    command(user, place, line) {
      const [, name, value] = /^\/?(\S*)\s*(.*)$/s.exec(line) ?? [];
      const option = world.commands.find((command) => command.name === name)?.options?.[0];
      const options = value ? [{ type: 3, name: option?.name ?? "text", value }] : undefined;
      const data = { id: world.snowflake(), type: 1, name, options };
      interact(user, place, InteractionType.ApplicationCommand, { data });
    },
    click(user, post, label) {
      const { message } = known(posts.all.get(post.id), `post ${post.id}`);
      const custom_id = known(posts.buttons.get(`${post.id} ${label}`), `button "${label}"`);
      const data = { component_type: ComponentType.Button, custom_id };
      interact(user, post.place, InteractionType.MessageComponent, { data, message });
    },
    sendUnknownEvent: () => gateway.dispatch("HOLOGRAM_CREATE", { id: world.snowflake() }),

    posts: screen.posts,
    onPost: screen.onPost,
    drafts: () => [],
    commands: () => world.commands.map(({ name }) => name),

    unacknowledged: () => 0,
    expireInteractions() {
      for (const interaction of world.interactions.values()) interaction.at = 0;
    },
    close() {
      gateway.disconnect();
      return wire.close();
    },
  };
}
