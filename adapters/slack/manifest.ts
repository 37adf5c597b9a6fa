import type { AppsManifestCreateArguments } from "@slack/web-api";

type Manifest = AppsManifestCreateArguments["manifest"];

/** The scopes that the bot needs, and what fails without each. */
export const REQUIRED_SCOPES = {
  "app_mentions:read": "hear mentions",
  "channels:history": "follow threads in public channels",
  "chat:write": "reply",
  "im:history": "hear DMs",
  "users:read": "tell members from guests",
} as const;

export const OPTIONAL_SCOPES = {
  "assistant:write": "show that it is working",
  "channels:read": "name public channels",
  "chat:write.customize": "speak under each agent's name",
  commands: "take slash commands",
  "files:read": "read files",
  "files:write": "send files",
  "groups:history": "follow threads in private channels",
  "groups:read": "name private channels",
  "im:write": "open DMs",
  "mpim:history": "follow threads in group DMs",
  "mpim:read": "name group DMs",
} as const;

/** Slack's own commands. One of them in a manifest makes Slack refuse all of it. */
const RESERVED = new Set(
  `active apps archive away call collapse commands dm dnd expand feed feedback help huddle invite
  join kick leave me msg mute open prefs pro remind remove rename search shortcuts shrug status
  topic who`.split(/\s+/),
);

export interface ManifestOptions {
  /** The bot's name in Slack. */
  name: string;
  commands: readonly { name: string; description: string }[];
  /** The public URL of the webhook, ending in `/slack`. Without it the app uses Socket Mode. */
  url?: string;
}

/** The Slack app's manifest. Slack takes it as JSON or YAML. */
export function manifest({ name, commands, url }: ManifestOptions) {
  const endpoint = url ? { request_url: url } : {};
  const main = { name: "partyline", description: "Run any command, such as help or status" };
  const offered = [main, ...commands.filter((command) => !RESERVED.has(command.name))];
  return {
    display_information: { name },
    features: {
      bot_user: { display_name: name, always_online: true },
      agent_view: { agent_description: "Answers in DMs, and in channels when mentioned." },
      app_home: { messages_tab_enabled: true, messages_tab_read_only_enabled: false },
      slash_commands: offered.map((command) => ({
        command: `/${command.name}`,
        description: command.description,
        ...(url && { url }),
      })),
    },
    oauth_config: { scopes: { bot: [...keysOf(REQUIRED_SCOPES), ...keysOf(OPTIONAL_SCOPES)] } },
    settings: {
      socket_mode_enabled: !url,
      interactivity: { is_enabled: true, ...endpoint },
      event_subscriptions: {
        ...endpoint,
        bot_events: [
          "agent_session_stopped",
          "app_home_opened",
          "app_mention",
          "message.channels",
          "message.groups",
          "message.im",
          "message.mpim",
        ],
      },
    },
  } satisfies Manifest;
}

function keysOf<Key extends string>(record: Record<Key, string>): Key[] {
  return Object.keys(record).filter((key): key is Key => key in record);
}
