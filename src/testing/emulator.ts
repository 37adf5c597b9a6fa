import type { Wire } from "./wire.ts";

/** Someone on the platform. Ids have the platform's own form. */
export interface User {
  id: string;
  name: string;
}

/** Somewhere to talk. For a thread or topic, `channel` is the channel that holds it. */
export interface Place {
  channel: string;
  thread?: string;
}

export interface Saying {
  /** Starts the message with a mention of the bot. */
  mention?: boolean;
  /** Starts the message with a mention of someone else. */
  mentionUser?: User;
  /** The id of a message to reply to. Slack has no replies but threads. */
  replyTo?: string;
  /** On Telegram, several files arrive as an album. `delayMs` slows the download. */
  files?: { name: string; mime: string; bytes: Buffer; delayMs?: number }[];
}

/** A message that a user has sent. */
export interface Said {
  id: string;
  /** Where the bot's answer belongs: on a Slack channel's main line, the thread under it. */
  place: Place;
  edit(text: string): void;
  /** Telegram tells bots nothing of this, but the message can no longer be replied to. */
  delete(): void;
  /** Delivers it once more, in the way that the platform does. */
  redeliver(): void;
}

/** A message from the bot, as people see it now. */
export interface Seen {
  id: string;
  place: Place;
  /** What a reader sees: markup applied, escapes resolved. */
  text: string;
  /** The text as it was sent. */
  raw: string;
  /** Every text that it has shown, oldest first. */
  versions: string[];
  /** A native stream that is still open. */
  streaming: boolean;
  /** Whoever any version notified: user ids, or words such as `everyone`. */
  pinged: string[];
  buttons: string[];
  files: { name: string; bytes: Buffer }[];
  replyTo?: string;
  speaker?: string;
  /** The id of the only user who can see it. */
  privateTo?: string;
}

export interface EmulatorOptions {
  /** Answer 429 at the platform's real rates. Size limits always hold. */
  rateLimits?: boolean;
  /** Deliver to the hub's webhook listener at this base URL, instead of over a connection. */
  webhookUrl?: string;
}

/** A loopback server that speaks one platform's wire protocol, and the people who use it. */
export interface Emulator {
  readonly platform: "slack" | "discord" | "telegram";
  /** The variables that point a hub at it. */
  readonly env: Record<string, string>;
  /** The calls that it has had, and the faults that it will answer with. */
  readonly wire: Wire;

  /** A new user. On Slack, a full member of the workspace unless `guest` is set. */
  user(name: string, traits?: { guest?: boolean; bot?: boolean }): User;
  dm(user: User): Place;
  channel(name: string): Place;
  /** A new thread or topic in a channel. Only Discord has private ones. */
  thread(channel: Place, traits?: { private?: boolean }): Place;

  say(user: User, place: Place, text: string, saying?: Saying): Said;
  /** A native command, such as `/status`. */
  command(user: User, place: Place, line: string): void;
  click(user: User, post: Seen, label: string): void;
  /** The native Stop button. Discord has none. */
  pressStop?(user: User, place: Place): void;
  /** An event of a type that no SDK knows. */
  sendUnknownEvent(): void;

  /** The bot's messages, oldest first: all of them, or those in exactly this place. */
  posts(place?: Place): Seen[];
  /** Hears of each new or changed post. */
  onPost(listener: (post: Seen) => void): void;
  /** The texts of drafts, which are shown for a moment and are not messages. */
  drafts(place: Place): string[];
  /** The names of the commands that the bot has registered. */
  commands(): string[];

  /** How many connections or polls of the bot are open. */
  connections(): number;
  /** How many events the bot has not acknowledged. Always 0 on Discord, which has no ack. */
  unacknowledged(): number;
  /** Drops the open connections. */
  disconnect(): void;
  /** Leaves the open connections open but silent for good. New ones work. */
  stall(): void;
  close(): Promise<void>;
}
