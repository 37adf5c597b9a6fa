import type { RequestListener } from "node:http";
import type { Readable } from "node:stream";
import type { Block, Fit } from "./document.ts";
import type { Attachment, Inbound } from "./inbound.ts";
import type { Address, Author, Remark } from "./message.ts";

/**
 * Translates between one platform and the protocol. It never retries, waits out a rate limit,
 * splits or deduplicates: the hub does. Every call has a deadline and fails with a `PlatformError`.
 * The sending half works whether or not `listen` is running.
 */
export interface Adapter {
  readonly platform: string;
  readonly capabilities: Capabilities;
  /**
   * Receives until the signal aborts, then resolves. Rejects, with everything closed, when the
   * connection dies; the hub calls it again after a backoff unless the failure is permanent.
   */
  listen(link: Link, signal: AbortSignal): Promise<void>;
  send(post: Post): Promise<Receipt>;
  /** Makes a message of ours read exactly as `post`, closing its stream if it has one. */
  edit(id: string, post: Post): Promise<void>;
  remove(address: Address, id: string): Promise<void>;
  /** Turns a user or channel id from the config into an address, opening the DM if need be. */
  locate(target: Target): Promise<Address>;
  /** Looks for a post that may have been sent since that time. Omit it if nothing can tell. */
  find?(post: Post, since: number): Promise<Receipt | undefined>;
  /**
   * Shows a growing text natively, where `capabilities.preview` says `stream` or `draft`. A stream
   * gives its message's id, which comes back on later calls and is finished by `edit`. A draft
   * gives none and is finished by `send`. After a permanent failure the hub goes on by editing.
   */
  stream?(post: Post, id: string | undefined): Promise<string | undefined>;
  /** Shows or clears the sign that the bot is at work. */
  typing?(address: Address, on: boolean): Promise<void>;
  /** The bytes of an attachment. The hub keeps the size limit, and its signal the deadline. */
  download?(attachment: Attachment, signal: AbortSignal): Promise<Readable>;
  /** Up to `limit` messages of the thread that came before the message `before`, oldest first. */
  earlier?(address: Address, before: string, limit: number): Promise<Remark[]>;
  /** Compares what the hub needs with what the platform grants. */
  check?(): Promise<Finding[]>;
}

export interface Capabilities extends Fit {
  /** A connection is held by one node at a time; a webhook is served by all. */
  receiving: "connection" | "webhook";
  /** A post can carry its own name and icon. Elsewhere the hub writes the name into the text. */
  speakers: boolean;
  /** A message on a channel's main line is answered in a new thread, which has its id. */
  answersInThreads?: boolean;
  /** The largest file that can be sent, in bytes. */
  uploadLimit: number;
  /** How long a typing sign lasts, in milliseconds. */
  typingLasts: number;
  preview(address: Address): "stream" | "draft" | "edit";
  /** The rate limits that such a call counts against. */
  pace(call: Call, address: Address): Allowance[];
}

/** `open` and `close` are a native stream's first call and the edit that finishes it. */
export type Call = "send" | "edit" | "open" | "stream" | "close" | "typing";

/** So many calls in a window. Calls with the same `scope` share it. */
export interface Allowance {
  scope: string;
  calls: number;
  ms: number;
}

/** The hub, as an adapter sees it. */
export interface Link {
  /** For native registration. */
  readonly commands: readonly { name: string; description: string }[];
  /**
   * Stores the items and the cursors in one commit, in the order of the calls. Acknowledge only
   * once it resolves. A cursor set to `null` is dropped.
   */
  receive(account: string, items: Inbound[], cursors?: Cursors): Promise<void>;
  cursors(account: string): Promise<Record<string, string>>;
  /** Says that messages can arrive now. Health follows this and `listen` alone. */
  ready(): void;
  /** Answers `POST /<platform>` on the webhook listener until `listen` ends. */
  serve(handler: RequestListener): void;
}

export type Cursors = Record<string, string | null>;

export type Target = { user: string } | { channel: string; thread?: string };

/** One platform message, already cut to fit. */
export interface Post {
  /** The same on every try of this post and on no other, for a nonce or metadata. */
  key: string;
  address: Address;
  body: Block[];
  /** Who is being answered. */
  requester?: Author;
  /** A message to reply to. If it is gone, the post goes out all the same. */
  replyTo?: string;
  speaker?: { name: string; icon?: string };
  buttons?: Button[];
  /** Ids of users or groups to notify. Nothing in `body` ever notifies anyone. */
  mentions?: string[];
  /** Shown to this user alone where the platform can do that, and in the open otherwise. */
  privateTo?: { user: string; handle?: string };
  /** A post with a file has an empty body. */
  file?: { name: string; mime: string; bytes: Buffer };
  /** Opens a thread with this title under the post, where the channel has threads. */
  opensThread?: string;
  /** Tools at work, for a native stream. */
  tasks?: Task[];
}

export interface Button {
  label: string;
  /** At most 64 bytes. Comes back in a click. */
  value: string;
  style?: "primary" | "danger";
}

export interface Task {
  id: string;
  title: string;
  status: "running" | "done" | "failed";
}

export interface Receipt {
  id: string;
  /** The thread that `opensThread` opened. */
  thread?: string;
}

/** One line of a diagnosis. A fault names its fix. */
export interface Finding {
  level: "ok" | "warning" | "fault";
  message: string;
}
