import type { AgentSessionStoppedEvent } from "@slack/types";
import type { Emulator, EmulatorOptions, Place, Said, Saying, Seen, User } from "../emulator.ts";
import { keyOf, known } from "../screen.ts";
import { startWire } from "../wire.ts";
import { startDelivery } from "./delivery.ts";
import { type Settings, webApi } from "./methods.ts";
import { type Responder, routes, TOKENS } from "./routes.ts";
import { BOT, createWorkspace, type Message, TEAM } from "./workspace.ts";

export { signatureOf } from "./delivery.ts";

/** The emulator, with what only Slack can do. */
export interface SlackEmulator extends Emulator {
  /** `external` is someone from another workspace, in a shared channel. */
  user(name: string, traits?: { guest?: boolean; bot?: boolean; external?: boolean }): User;
  /** `mrkdwn` sends the text as Slack's own markup. Otherwise it is escaped, as typing is. */
  say(user: User, place: Place, text: string, saying?: Saying & { mrkdwn?: boolean }): Said;
  pressStop(user: User, place: Place): void;
  /** Delivers any event, as it is. With `retry`, it is marked as that attempt. */
  sendEvent(event: object, delivery?: { retry?: number }): void;
  /** Closes the open streams half way, as Slack does after some minutes. */
  closeStreams(): void;
  /** Whether streams can be started. They can at first. */
  setStreaming(available: boolean): void;
  /** Whether the app counts as an agent, which the newer status call needs. It does at first. */
  setAgentSessions(available: boolean): void;
  revokeScope(scope: string): void;
  /** Ends the life of every `response_url` given out so far. */
  expireHandles(): void;
  /** Asks the bot to move to a new socket, as Slack does every few hours. */
  refresh(): void;
  /** The status last set on a thread. */
  status(place: Place): string | undefined;
  /** The task cards on a streamed post. */
  tasks(post: Seen): { title: string; status: string }[];
}

const SCOPES = `app_mentions:read assistant:write channels:history channels:read chat:write
  chat:write.customize commands files:read files:write groups:history groups:read im:history
  im:write mpim:history mpim:read users:read`.split(/\s+/);

/** Starts a Slack workspace on a loopback port, with the bot in every channel. */
export async function startSlack(options: EmulatorOptions = {}): Promise<SlackEmulator> {
  const { rateLimits = false, webhookUrl } = options;
  const statuses = new Map<string, string>();
  const settings: Settings = { streaming: true, agentSessions: true, scopes: SCOPES, statuses };
  const responders = new Map<string, Responder>();
  const workspace = createWorkspace(announce);
  const methods = webApi(workspace, settings, () => wire.url);
  const wire = await startWire(routes({ workspace, methods, settings, responders, rateLimits }));
  const delivery = startDelivery(wire.server, webhookUrl);
  const { newId, newTs, screen } = workspace;
  workspace.users.set(BOT.user, { id: BOT.user, team_id: TEAM, name: "partyline", is_bot: true });

  function announce(channel: string, event: object, tries = 0) {
    const callback = { type: "event_callback", team_id: TEAM, api_app_id: BOT.app_id };
    const stamp = { event_id: newId("Ev"), event_time: Math.floor(Date.now() / 1000) };
    delivery.deliver("events_api", channel, { ...callback, ...stamp, event }, tries);
  }

  const channelAt = ({ channel }: Place) =>
    known(workspace.channels.get(channel), `channel ${channel}`);

  /** The fields that let the bot answer a command or click. */
  function handlesFor(user: User, place: Place) {
    const id = newId("R");
    responders.set(id, { place, user: user.id, uses: 0 });
    return { trigger_id: `${newTs()}.${id}`, response_url: `${wire.url}/respond/${id}` };
  }

  function say(user: User, place: Place, text: string, saying: Saying & { mrkdwn?: boolean } = {}) {
    const channel = channelAt(place);
    const profile = workspace.users.get(user.id);
    const named = [saying.mention && BOT.user, saying.mentionUser?.id].filter(Boolean);
    const written = (words: string) =>
      [...named.map((id) => `<@${id}>`), saying.mrkdwn ? words : escaped(words)].join(" ").trim();
    const files = saying.files?.map((file) => {
      const id = newId("F");
      workspace.files.set(id, file);
      const url_private = `${wire.url}/files/${id}`;
      return { id, name: file.name, mimetype: file.mime, size: file.bytes.length, url_private };
    });
    const message: Message = {
      type: "message",
      ts: newTs(),
      user: user.id,
      team: profile?.team_id,
      text: written(text),
      thread_ts: place.thread,
      ...(profile?.is_bot && { bot_id: `B${user.id.slice(1)}` }),
      ...(files && { subtype: "file_share", files }),
    };
    workspace.add(channel, message);
    const event = { ...message, channel: channel.id, event_ts: message.ts };
    const deliver = (tries: number) => {
      announce(channel.id, { ...event, channel_type: channel.user ? "im" : "channel" }, tries);
      if (channel.user || !event.text?.includes(`<@${BOT.user}>`)) return;
      announce(channel.id, { ...event, type: "app_mention" }, tries);
    };
    deliver(0);
    return {
      id: message.ts,
      place: channel.user || place.thread ? place : { channel: channel.id, thread: message.ts },
      edit(words: string) {
        const edited = { user: user.id, ts: newTs() };
        workspace.change(channel, message, { text: written(words), edited });
      },
      delete: () => workspace.remove(channel, message),
      redeliver: () => deliver(1),
    };
  }

  function closeStreams(posts: Seen[], code: string) {
    const open = posts.filter((seen) => seen.streaming);
    for (const { id, place } of open) {
      const post = workspace.posts.get(id);
      const content = post?.history.at(-1);
      if (!post || !content) continue;
      post.closedBy = code;
      workspace.revise(channelAt(place), post, content, false);
    }
    return open.map((seen) => seen.id);
  }

  return {
    platform: "slack",
    env: {
      SLACK_BOT_TOKEN: TOKENS.bot,
      SLACK_API_URL: `${wire.url}/api/`,
      ...(webhookUrl ? { SLACK_SIGNING_SECRET: TOKENS.signing } : { SLACK_APP_TOKEN: TOKENS.app }),
    },
    wire,

    user(name, traits = {}) {
      const id = newId("U");
      workspace.users.set(id, {
        id,
        team_id: traits.external ? "T0ELSEWHERE" : TEAM,
        name: name.toLowerCase(),
        profile: { display_name: name, real_name: name },
        is_restricted: Boolean(traits.guest),
        is_bot: Boolean(traits.bot),
      });
      return { id, name };
    },
    dm: (user) => ({ channel: workspace.dm(user.id).id }),
    channel: (name) => ({ channel: workspace.open(newId("C"), { name }).id }),
    thread(place) {
      const channel = channelAt(place);
      const ts = newTs();
      // A thread needs a root. This one predates the bot, so it raises no event.
      workspace.add(channel, { type: "message", ts, user: channel.user ?? "USLACKBOT", text: "" });
      return { channel: channel.id, thread: ts };
    },

    say,
    command(user, place, line) {
      const [, command = "", text = ""] = /^(\S+)\s*(.*)$/s.exec(line) ?? [];
      // `/status` is Slack's own, so people reach the bot's through its main command.
      const typed = command === "/status" ? { command: "/partyline", text: line.slice(1) } : {};
      delivery.deliver("slash_commands", place.channel, {
        command,
        text: escaped(text),
        ...typed,
        team_id: TEAM,
        api_app_id: BOT.app_id,
        channel_id: place.channel,
        channel_name: channelAt(place).name ?? "directmessage",
        user_id: user.id,
        user_name: user.name.toLowerCase(),
        ...handlesFor(user, place),
      });
    },
    click(user, seen, label) {
      // A card that has since lost its buttons can still be on someone's screen.
      const post = workspace.posts.get(seen.id);
      const buttons = post?.history.flatMap((content) => content.buttons);
      const button = buttons?.findLast(({ text }) => text.text === label);
      if (!button) throw new Error(`That post has never had a button labelled ${label}.`);
      const { channel, thread } = seen.place;
      const is_ephemeral = Boolean(seen.privateTo);
      delivery.deliver("interactive", channel, {
        type: "block_actions",
        team: { id: TEAM },
        user: { id: user.id, name: user.name, team_id: workspace.users.get(user.id)?.team_id },
        channel: { id: channel, name: channelAt(seen.place).name ?? "directmessage" },
        container: { type: "message", message_ts: seen.id, thread_ts: thread, is_ephemeral },
        message: is_ephemeral ? undefined : post?.message,
        actions: [{ ...button, action_ts: newTs() }],
        ...handlesFor(user, seen.place),
      });
    },
    pressStop(user, place) {
      if (!place.thread) throw new Error("Slack shows its Stop button only in threads.");
      announce(place.channel, {
        type: "agent_session_stopped",
        channel: place.channel,
        thread_ts: place.thread,
        user: user.id,
        streaming_message_ts: closeStreams(screen.posts(place), "stopped_by_user"),
        event_ts: newTs(),
      } satisfies AgentSessionStoppedEvent);
    },
    sendUnknownEvent: () => announce("", { type: "hologram_projected", event_ts: newTs() }),
    sendEvent: (event, { retry = 0 } = {}) => announce("", event, retry),

    posts: screen.posts,
    onPost: screen.onPost,
    drafts: () => [],
    // Slack takes commands from the app's manifest. A running bot cannot register any.
    commands: () => [],
    status: (place) => statuses.get(keyOf(place)),
    tasks: (seen) => [...(workspace.posts.get(seen.id)?.tasks.values() ?? [])],

    closeStreams: () => void closeStreams(screen.posts(), "message_not_in_streaming_state"),
    setStreaming(available) {
      settings.streaming = available;
    },
    setAgentSessions(available) {
      settings.agentSessions = available;
    },
    revokeScope(scope) {
      settings.scopes = settings.scopes.filter((granted) => granted !== scope);
    },
    expireHandles: () => responders.clear(),

    connections: delivery.connections,
    unacknowledged: delivery.unacknowledged,
    disconnect: delivery.disconnect,
    stall: delivery.stall,
    refresh: delivery.refresh,
    async close() {
      delivery.close();
      await wire.close();
    },
  };
}

function escaped(text: string) {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}
