import { isDeepStrictEqual } from "node:util";
import {
  type Adapter,
  type Address,
  type Block,
  PlatformError,
  type Post,
  type Receipt,
  reasonOf,
} from "../../protocol/index.ts";
import { getBlob } from "../../store/blobs.ts";
import type { Tx } from "../../store/db.ts";
import {
  findLetter,
  holdsLetter,
  laneOf,
  type Owed,
  type Placed,
  saveProgress,
} from "../../store/outbox.ts";
import { backoff, failureOf, Halt, type Office, TRUST_MS } from "./office.ts";
import type { Errand, Pacer, Urgency } from "./pacer.ts";
import { partsOf } from "./parts.ts";

/** One platform's way out. */
export interface Route {
  adapter: Adapter;
  pacer: Pacer;
}

/** A letter in this node's hands. */
export interface Parcel extends Owed {
  /** The next part may have been sent already. */
  uncertain: boolean;
  /** When the store last said that the letter is ours. */
  confirmedAt: number;
  /** What the preview's messages read now, by id, as far as is known. */
  showing?: Map<string, Block[]>;
  /** People can read a draft of it. */
  drafted?: boolean;
}

const LONGEST_BACKOFF_MS = 300_000;
const MOST_MOVES = 3;
const REMOVAL_TRIES = 4;

/**
 * Sends what is left of a letter, part by part, and gives the reason if it cannot be done. The last
 * part's progress is left for the caller to store, together with the ending.
 */
export async function carry(
  office: Office,
  { adapter, pacer }: Route,
  parcel: Parcel,
): Promise<string | undefined> {
  const { db, clock, log } = office;
  const { capabilities } = adapter;
  const { id, letter, progress } = parcel;
  const held = { id, owner: db.node };
  const deadline = parcel.owedFrom + office.limits.deliveryHours * 3_600_000;
  let parts = partsOf(capabilities, letter, progress);
  let failures = 0;
  let moves = 0;

  const hasFile = () => letter.file !== undefined && progress.apology === undefined;
  const partsLeft = () => parts.length + Number(hasFile()) - progress.done.length;

  async function confirm(stillOurs: () => Promise<boolean>) {
    if (!(await office.stored(stillOurs))) throw new Halt();
    parcel.confirmedAt = clock.now();
  }

  function save(also?: (tx: Tx) => Promise<void>) {
    return confirm(() =>
      db.transact(async (tx) => {
        await also?.(tx);
        return saveProgress(tx, held, progress);
      }),
    );
  }

  async function call<T>(errand: Errand, urgency: Urgency, work: () => Promise<T>): Promise<T> {
    for (;;) {
      if (clock.now() - parcel.confirmedAt > TRUST_MS) await confirm(() => holdsLetter(db, held));
      if (office.isClosed()) throw new Halt();
      const wait = pacer.queue(errand, urgency);
      if (!wait) return pacer.spend(errand, work);
      await wait;
    }
  }

  async function destination(): Promise<Address> {
    if (progress.address) return progress.address;
    if (letter.replaces) {
      const { replaces } = letter;
      const earlier = await office.stored(() => findLetter(db, replaces));
      if (earlier?.state === "pending" && earlier.lane !== parcel.lane) {
        throw new PlatformError("The message to replace was never sent.", { kind: "temporary" });
      }
      progress.spare = earlier?.progress.done ?? [];
      progress.address = progress.spare[0]?.address;
      progress.thread = progress.spare[1]?.address.thread;
    }
    progress.address ??= "target" in letter.to ? await adapter.locate(letter.to.target) : letter.to;
    return progress.address;
  }

  function nextPost(home: Address): Post {
    const index = progress.done.length;
    const { requester, replyTo, mentions, opensThread, privateTo } = letter;
    return {
      key: `${id}:${index}`,
      address: index > 0 && progress.thread ? { ...home, thread: progress.thread } : home,
      body: parts[index] ?? [],
      requester,
      privateTo,
      speaker: capabilities.speakers ? letter.speaker : undefined,
      ...(index === 0 && { replyTo, mentions, opensThread }),
      ...(index === parts.length - 1 && { buttons: letter.buttons }),
    };
  }

  /** An edit cannot notify, hide, attach, open a thread or change the name on a message. */
  function canTakeOver(message: Placed, post: Post): boolean {
    if (post.file || laneOf(message.address) !== laneOf(post.address)) return false;
    if (letter.replaces) return true;
    const special = post.mentions?.length || post.privateTo || post.opensThread;
    return !special && message.speaker === post.speaker?.name;
  }

  async function find(post: Post, since: number): Promise<Receipt | undefined> {
    try {
      return adapter.find && (await call(post, "owed", async () => adapter.find?.(post, since)));
    } catch (error) {
      // Where the bot may not look, nothing can tell, and repeating beats losing.
      if (failureOf(error).kind !== "permanent") throw error;
      return undefined;
    }
  }

  function send(post: Post): Promise<Receipt> {
    const urgency = progress.done.length === 0 && !parcel.drafted ? "now" : "owed";
    return call({ call: "send", address: post.address }, urgency, async () => {
      try {
        return await adapter.send(post);
      } catch (error) {
        if (failureOf(error).kind === "uncertain") parcel.uncertain = true;
        throw error;
      }
    });
  }

  async function rewrite(message: Placed, post: Post): Promise<Receipt> {
    if (message.id === undefined) {
      // Its own key lets the platform answer with the preview, which then still needs its edit.
      const again = { ...post, key: message.key };
      message.id = ((await find(again, message.since ?? parcel.at)) ?? (await send(again))).id;
      await save();
    }
    const messageId = message.id;
    const same = isDeepStrictEqual(parcel.showing?.get(messageId), post.body);
    if (same && !message.stream && !post.buttons) return { id: messageId };
    const errand: Errand = { call: message.stream ? "close" : "edit", address: post.address };
    const urgency = letter.replaces && progress.done.length === 0 ? "now" : "owed";
    await call(errand, urgency, () => adapter.edit(messageId, { ...post, key: message.key }));
    return { id: messageId };
  }

  async function attach(post: Post, file: NonNullable<typeof letter.file>) {
    const bytes = await office.stored(() => getBlob(db, letter.conversation, file.blob));
    if (bytes && bytes.length <= capabilities.uploadLimit) {
      post.file = { name: file.name, mime: file.mime, bytes };
      return;
    }
    const reason = bytes
      ? `It is ${megabytes(bytes.length)}, and the limit here is ${megabytes(capabilities.uploadLimit)}.`
      : "It is no longer stored.";
    throw new PlatformError(reason, { kind: "permanent" });
  }

  async function sendNextPart(home: Address) {
    const post = nextPost(home);
    if (letter.file && progress.done.length === parts.length) await attach(post, letter.file);

    let message = progress.spare.find(({ stale }) => !stale);
    if (message && !canTakeOver(message, post)) {
      // The others stand above the new message, so later parts cannot use them either.
      for (const other of progress.spare) other.stale = true;
      message = undefined;
    }

    let receipt: Receipt | undefined;
    if (message) {
      try {
        receipt = await rewrite(message, post);
      } catch (error) {
        const failure = failureOf(error);
        if (failure.kind !== "permanent" || (failure.because === "format" && !isPlain()))
          throw error;
        message.stale = true;
        if (failure.because === "gone") progress.spare.splice(progress.spare.indexOf(message), 1);
        return;
      }
      progress.spare.splice(progress.spare.indexOf(message), 1);
    }
    if (parcel.uncertain) receipt ??= await find(post, parcel.at);
    receipt ??= await send(post);

    progress.done.push({ address: post.address, key: message?.key ?? post.key, id: receipt.id });
    progress.thread ??= receipt.thread;
    parcel.uncertain = false;
    failures = 0;
    if (partsLeft() > 0 || progress.spare.length > 0) await save();
  }

  function isPlain() {
    return progress.plain?.includes(progress.done.length) ?? false;
  }

  /** Changes the letter so that it may pass, if there is a way. */
  function soften(because: string | undefined, reason: string): boolean {
    const index = progress.done.length;
    if (hasFile() && index === parts.length && progress.address) {
      progress.apology = office.redact(`I could not send ${letter.file?.name}. ${reason}`);
    } else if (because === "format" && !isPlain()) {
      progress.plain = [...(progress.plain ?? []), index];
    } else {
      return false;
    }
    parts = partsOf(capabilities, letter, progress);
    return true;
  }

  /** Does what the failure asks for, and gives the reason if that is to give up. */
  async function recover(error: unknown): Promise<string | undefined> {
    const failure = failureOf(error);
    const reason = reasonOf(error);
    const from = progress.address;
    if (failure.kind === "permanent") {
      if (!soften(failure.because, reason)) return reason;
      await save();
    } else if (failure.kind === "moved") {
      if (!from || ++moves > MOST_MOVES) return reason;
      progress.address = { ...from, channel: failure.channel };
      await save((tx) => office.onMoved(tx, from, failure.channel));
    } else {
      const left = deadline - clock.now();
      if (left <= 0) return `Given up after ${office.limits.deliveryHours} hours. ${reason}`;
      log.warn({ letter: id, failure: failure.kind, reason }, "A letter will be tried again");
      const ms = failure.kind === "wait" ? failure.ms : backoff(++failures, LONGEST_BACKOFF_MS);
      await office.sleep(failure.kind === "wait" ? ms : Math.min(ms, left));
    }
    return undefined;
  }

  /** The answer is whole by now, so a message that will not go is not worth failing for. */
  async function remove({ address, key, id: known, since }: Placed) {
    for (let tries = 1; tries <= REMOVAL_TRIES; tries++) {
      try {
        const found = known ?? (await find({ key, address, body: [] }, since ?? parcel.at))?.id;
        if (found) await call({ address }, "owed", () => adapter.remove(address, found));
        return;
      } catch (error) {
        if (error instanceof Halt) throw error;
        const { kind } = failureOf(error);
        log.warn({ letter: id, reason: reasonOf(error) }, "A preview could not be removed");
        if (kind === "permanent" || kind === "moved") return;
        await office.sleep(backoff(tries, LONGEST_BACKOFF_MS));
      }
    }
  }

  while (partsLeft() > 0 || (letter.replaces && !progress.address)) {
    if (office.isClosed()) throw new Halt();
    try {
      const home = await destination();
      if (partsLeft() > 0) await sendNextPart(home);
    } catch (error) {
      if (error instanceof Halt) throw error;
      const reason = await recover(error);
      if (reason !== undefined) return reason;
    }
  }
  for (const message of progress.spare) await remove(message);
  return undefined;
}

function megabytes(bytes: number): string {
  return `${(bytes / 2 ** 20).toFixed(1)} MB`;
}
