import { type Address, PlatformError, type Post, reasonOf } from "../../protocol/index.ts";
import { getBlob } from "../../store/blobs.ts";
import { findLetter, type Letter, laneOf, type Placed } from "../../store/outbox.ts";
import type { Context, Platform } from "./context.ts";
import { backoff, failureOf, Halt } from "./failures.ts";
import { callsFor, type Outgoing } from "./letter-calls.ts";
import { partsOf } from "./parts.ts";

const LONGEST_BACKOFF_MS = 300_000;
const SHORTEST_WAIT_MS = 100;
const MOST_MOVES = 3;

/**
 * Sends what is left of a letter, part by part, and gives the reason if it cannot be done. The last
 * part's progress is left for the caller to store, together with the ending.
 */
export async function sendLetter(
  context: Context,
  platform: Platform,
  outgoing: Outgoing,
): Promise<string | undefined> {
  const { db, clock, log, limits } = context;
  const { capabilities } = platform.adapter;
  const { id, letter, progress } = outgoing;
  const calls = callsFor(context, platform, outgoing);
  let parts = partsOf(capabilities, letter, progress);
  let failures = 0;
  let moves = 0;

  const file = () => (progress.apology === undefined ? letter.file : undefined);
  const partsLeft = () => parts.length + (file() ? 1 : 0) - progress.done.length;
  const mayGoPlain = () => !progress.plain?.includes(progress.done.length);

  async function destination(): Promise<Address> {
    const { to, replaces } = letter;
    if (replaces) {
      const earlier = await context.withStore(() => findLetter(db, replaces));
      if (earlier?.state === "pending" && earlier.lane !== outgoing.lane) {
        throw new PlatformError("The message to replace was never sent.", { kind: "temporary" });
      }
      progress.spare = earlier?.progress.done ?? [];
      progress.thread = earlier?.progress.thread;
      if (progress.spare[0]) return progress.spare[0].address;
    }
    return "target" in to ? platform.adapter.locate(to.target) : to;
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

  async function loadFile({
    blob,
    name,
    mime,
  }: NonNullable<Letter["file"]>): Promise<Post["file"]> {
    const { uploadLimit } = capabilities;
    const bytes = await context.withStore(() => getBlob(db, letter.conversation, blob));
    if (bytes && bytes.length <= uploadLimit) return { name, mime, bytes };
    const reason = bytes
      ? `It is ${megabytes(bytes.length)}, and the limit here is ${megabytes(uploadLimit)}.`
      : "It is no longer stored.";
    throw new PlatformError(reason, { kind: "permanent" });
  }

  /** Edits the first spare message that will do into this part, if there is one. */
  async function takeOver(post: Post) {
    for (const message of progress.spare.filter(({ stale }) => !stale)) {
      if (!canBecome(message, post, letter)) break;
      try {
        const receipt = await calls.rewrite(message, post);
        progress.spare = progress.spare.filter((other) => other !== message);
        return receipt;
      } catch (error) {
        const failure = failureOf(error);
        if (failure.kind !== "permanent") throw error;
        if (failure.because === "format" && mayGoPlain()) throw error;
        message.stale = true;
      }
    }
    // What is left stands above the new message, so later parts cannot use it either.
    for (const message of progress.spare) message.stale = true;
    return undefined;
  }

  async function sendNextPart(home: Address) {
    const post = nextPost(home);
    const attachment = progress.done.length === parts.length && file();
    if (attachment) post.file = await loadFile(attachment);
    const receipt = (await takeOver(post)) ?? (await calls.send(post));

    progress.done.push({ address: post.address, key: post.key, id: receipt.id });
    progress.thread ??= receipt.thread;
    outgoing.uncertain = false;
    failures = 0;
    if (partsLeft() > 0 || progress.spare.length > 0) await calls.save();
  }

  /** Changes the letter so that it may pass, if there is a way. */
  function workAround(because: string | undefined, reason: string): boolean {
    const index = progress.done.length;
    const refused = progress.address && index === parts.length && file();
    if (refused) {
      progress.apology = context.redact(`I could not send ${refused.name}. ${reason}`);
    } else if (because === "format" && mayGoPlain()) {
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
      if (!workAround(failure.because, reason)) return reason;
      await calls.save();
    } else if (failure.kind === "moved") {
      if (!from || ++moves > MOST_MOVES) return reason;
      progress.address = { ...from, channel: failure.channel };
      await calls.save((tx) => context.onMoved(tx, from, failure.channel));
    } else {
      const left = outgoing.owedFrom + limits.deliveryHours * 3_600_000 - clock.now();
      if (left <= 0) return `Given up after ${limits.deliveryHours} h. ${reason}`;
      log.warn({ letter: id, failure: failure.kind, reason }, "A letter will be tried again");
      await context.sleep(
        failure.kind === "wait"
          ? Math.max(failure.ms, SHORTEST_WAIT_MS)
          : Math.min(backoff(++failures, LONGEST_BACKOFF_MS), left),
      );
    }
    return undefined;
  }

  if (outgoing.unsaved) await calls.save();
  while (partsLeft() > 0 || (letter.replaces && !progress.address)) {
    if (context.isClosed()) throw new Halt();
    try {
      progress.address ??= await destination();
      if (partsLeft() > 0) await sendNextPart(progress.address);
    } catch (error) {
      if (error instanceof Halt) throw error;
      const reason = await recover(error);
      if (reason !== undefined) return reason;
    }
  }
  for (const message of progress.spare) await calls.remove(message);
  return undefined;
}

/** An edit cannot notify, hide, attach, open a thread or change the name on a message. */
function canBecome(message: Placed, post: Post, letter: Letter): boolean {
  if (post.file || laneOf(message.address) !== laneOf(post.address)) return false;
  if (letter.replaces) return true;
  const special = post.mentions?.length || post.privateTo || post.opensThread;
  return !special && message.speaker === post.speaker?.name;
}

function megabytes(bytes: number): string {
  return `${(bytes / 2 ** 20).toFixed(1)} MB`;
}
