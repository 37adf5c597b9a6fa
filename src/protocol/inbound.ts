import type { Address, Author, Remark } from "./message.ts";

/** A file that the platform holds. `ref` means something only to the adapter's `download`. */
export interface Attachment {
  ref: string;
  name: string;
  mime?: string;
  size?: number;
}

interface Act {
  /** The same for every delivery of one message or act, and unique within its channel. */
  id: string;
  /** Where the answer goes. For a mention on a Slack channel's main line, the thread under it. */
  address: Address;
  author: Author;
  /**
   * `member`: the platform vouches for them, as for a full member of the Slack workspace.
   * `anonymous`: the id is not one person's, so it can carry no role.
   * `unknown`: the platform could not be asked just now, so what it last said still holds.
   */
  standing?: "member" | "anonymous" | "unknown";
  channelName?: string;
}

export interface InboundMessage extends Act {
  type: "message";
  /** Plain Markdown, with names for mentions, and without a leading mention of the bot. */
  text: string;
  /**
   * `bot`: a DM, a mention or a reply to it. `thread`: a follow-up that names nobody, answered
   * once the bot has joined that thread. `other`: it addresses someone else. `nobody`: chatter.
   */
  to: "bot" | "thread" | "other" | "nobody";
  attachments?: Attachment[];
  /** The message that this one replies to. */
  quoted?: Remark;
  /** Who wrote it, if it is forwarded whole and the platform says so. */
  forwardedFrom?: Author;
  /** Messages with the same album id make one turn. */
  album?: string;
  /** It stands in a thread with earlier messages, which `Adapter.earlier` can fetch. */
  hasEarlier?: boolean;
}

/** A native command, without its slash. Commands typed as text arrive as messages. */
export interface InboundCommand extends Act {
  type: "command";
  name: string;
  args: string;
  /** Comes back in `Post.privateTo`. */
  handle?: string;
}

export interface InboundClick extends Act {
  type: "click";
  value: string;
  /** Comes back in `Post.privateTo`. The hub answers every click. */
  handle?: string;
}

/** What a platform told us, decoded. The platform's Stop button is the command `stop`. */
export type Inbound =
  | InboundMessage
  | InboundCommand
  | InboundClick
  | { type: "edit"; address: Address; id: string; text: string }
  | { type: "delete"; address: Address; id: string }
  | { type: "moved"; address: Address; channel: string }
  /** Something unknown or unusable. The reason is recorded, so it holds no message text. */
  | { type: "skipped"; id: string; reason: string };
