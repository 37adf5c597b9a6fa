import { isDeepStrictEqual } from "node:util";
import { type Block, type Call, type Post, reasonOf, type Task } from "../../protocol/index.ts";
import { newId } from "../../store/ids.ts";
import {
  adoptPreview,
  findLetter,
  holdsLetter,
  isBehind,
  laneOf,
  type Placed,
  savePreview,
} from "../../store/outbox.ts";
import { type Context, type Platform, TRUST_MS } from "./context.ts";
import { backoff, failureOf, Halt, isGone } from "./failures.ts";
import type { Outgoing } from "./letter-calls.ts";
import type { Queues } from "./letter-queues.ts";
import type { Reservation } from "./pacer.ts";

export interface PreviewRequest
  extends Pick<Post, "address" | "requester" | "replyTo" | "speaker"> {
  run: string;
  conversation: string;
}

export interface PreviewServices {
  context: Context;
  platform: Platform;
  queues: Queues;
}

/** What people should see now. */
export interface Content {
  parts: Block[][];
  tasks: Task[];
  speaker: Post["speaker"];
  /** How often the text has begun anew. */
  restarts: number;
}

/** When to step again: after `rest` at the earliest, then on any change or after `idle`. */
export interface NextStep {
  rest: number;
  idle?: number;
}

/** A preview's messages on the platform. */
export interface PreviewMessages {
  /** Makes at most one call that brings the messages nearer to the content. Throws only `Halt`. */
  step(content: () => Content): Promise<NextStep>;
  /** Starts no further call. The room for the call that finishes the preview stays reserved. */
  freeze(): void;
  /** Also gives up that room. */
  close(): void;
  /** Tells the final letter what is there. No step may be under way. */
  handOver(outgoing: Outgoing): void;
}

/** The shortest time between two updates of one preview. */
const GAP_MS = 700;
/** How often a preview that has no room looks again. */
const RETRY_MS = 250;
/** A preview that has this long to wait looks for another way. */
const STALL_MS = 3000;
/** A draft fades after 30 s. */
const DRAFT_REFRESH_MS = 20_000;

const SOON: NextStep = { rest: RETRY_MS };
const ON_CHANGE = { rest: 0, idle: Number.POSITIVE_INFINITY };

export function previewMessages(
  { context, platform, queues }: PreviewServices,
  request: PreviewRequest & { owner: string },
  onShown: () => void,
): PreviewMessages {
  const { db, clock, log } = context;
  const { adapter, pacer } = platform;
  const { run, conversation, address, requester, replyTo } = request;
  const held = { id: run, owner: request.owner };
  /** What each message reads now, by id, as far as is known. */
  const showing = new Map<string, Block[]>();
  let messages: Placed[] = [];
  let loaded = false;
  /** Another node may still owe an earlier answer here, which must stand above this one. */
  let behind = db.cluster !== undefined;
  let unsaved = false;
  let confirmedAt = 0;
  let style = adapter.stream ? adapter.capabilities.preview(address) : "edit";
  /** The stream that can be appended to, since all that it holds is known. */
  let stream: { id: string; restarts: number; tasks: Task[] } | undefined;
  let draft: { body: Block[]; at: number } | undefined;
  let reservation: Reservation | undefined;
  let failures = 0;
  let frozen = false;

  function release() {
    reservation?.release();
    reservation = undefined;
  }

  function reserve(calls: { update: Call; finish: Call }) {
    release();
    if (!frozen) reservation = pacer.reserve(address, calls);
  }

  /** A resumed run takes over the messages that it had before. */
  async function load() {
    if (await findLetter(db, run)) {
      const stored = await db.transact((tx) => adoptPreview(tx, held));
      if (!stored) throw new Halt();
      messages = stored;
    }
    loaded = true;
  }

  async function confirm(stillOurs: Promise<boolean>) {
    if (!(await stillOurs)) throw new Halt();
    confirmedAt = clock.now();
  }

  async function save() {
    await confirm(db.transact((tx) => savePreview(tx, held, { conversation, address, messages })));
    unsaved = false;
  }

  /** Makes the call if there is allowance to spare, and says when the next is due. */
  async function spend(call: Call | undefined, work: () => Promise<void>): Promise<NextStep> {
    if (!context.maySend(held.owner)) return SOON;
    const wait = pacer.delay({ call, address }, "spare");
    if (wait > 0) return { rest: Math.max(RETRY_MS, Math.min(wait, reservation?.gap() ?? wait)) };
    await pacer.spend({ call, address }, work);
    failures = 0;
    onShown();
    return { rest: reservation ? Math.max(GAP_MS, reservation.gap()) : 0 };
  }

  function showDraft(post: Post): Promise<NextStep> | NextStep {
    const fresh = draft ? draft.at + DRAFT_REFRESH_MS - clock.now() : 0;
    if (fresh > 0 && isDeepStrictEqual(draft?.body, post.body)) return { rest: 0, idle: fresh };
    reserve({ update: "stream", finish: "send" });
    return spend("stream", async () => {
      await natively(() => adapter.stream?.(post, undefined));
      draft = { body: post.body, at: clock.now() };
    });
  }

  /** Falls back to edits if the platform refuses its own kind of preview. */
  async function natively<T>(work: () => Promise<T> | undefined) {
    try {
      return await work();
    } catch (error) {
      if (failureOf(error).kind === "permanent") style = "edit";
      throw error;
    }
  }

  function canOpenStream() {
    const room = pacer.delay({ call: "open", address }, "spare") === 0;
    return style === "stream" && room && pacer.canReserve("close", address);
  }

  function create(post: Post, content: Content, growing: boolean): Promise<NextStep> | NextStep {
    release();
    // An earlier answer that is still going out must not be cut in two.
    if (queues.isBusy(laneOf(address))) return SOON;
    if (growing && style === "draft") return showDraft(post);
    const native = growing && canOpenStream();
    if (!native && post.body.length === 0) return ON_CHANGE;
    // Without a preview the answer is posted at once, which beats one that cannot be finished.
    if (growing && !native && !pacer.canReserve("edit", address)) return { rest: STALL_MS };

    return spend(native ? "open" : "send", async () => {
      if (native) reserve({ update: "stream", finish: "close" });
      else if (growing) reserve({ update: "edit", finish: "edit" });
      const key = newId("preview", clock.now());
      const speaker = post.speaker?.name;
      const message: Placed = { address, key, speaker, since: clock.now() };
      messages.push(message);
      let tried = false;
      try {
        // Stored first, so that a message made just before a crash can still be found.
        await save();
        if (frozen || !context.maySend(held.owner)) throw new Halt();
        tried = true;
        message.id = native
          ? await natively(() =>
              adapter.stream?.({ ...post, key, tasks: content.tasks }, undefined),
            )
          : (await adapter.send({ ...post, key })).id;
      } catch (error) {
        if (!tried || failureOf(error).kind !== "uncertain") messages.pop();
        release();
        throw error;
      } finally {
        unsaved = true;
      }
      if (message.id === undefined) return;
      showing.set(message.id, post.body);
      draft = undefined;
      if (!native) return;
      message.stream = true;
      stream = { id: message.id, restarts: content.restarts, tasks: content.tasks };
    });
  }

  /** A stream cannot take text back. One that is told to wait long gives way to edits. */
  function canAppend(id: string, { restarts }: Content) {
    if (stream?.id !== id) return false;
    if (stream.restarts !== restarts && showing.get(id)?.length !== 0) return false;
    const stalled = pacer.delay({ call: "stream", address }, "now") > STALL_MS;
    return !stalled || !pacer.canReserve("edit", address);
  }

  function append(id: string, post: Post, { tasks, restarts }: Content): Promise<NextStep> {
    return spend("stream", async () => {
      try {
        await natively(() => adapter.stream?.({ ...post, tasks }, id));
      } catch (error) {
        // An append that may have landed cannot be repeated, but an edit sets the whole text.
        if (failureOf(error).kind !== "wait") {
          stream = undefined;
          showing.delete(id);
        }
        throw error;
      }
      showing.set(id, post.body);
      stream = { id, restarts, tasks };
    });
  }

  function edit(message: Placed, id: string, post: Post, growing: boolean): Promise<NextStep> {
    // The call that finishes a message is the one that room was kept for.
    if (growing) reserve({ update: "edit", finish: "edit" });
    else release();
    return spend(message.stream ? "close" : "edit", async () => {
      showing.delete(id);
      stream = undefined;
      try {
        await adapter.edit(id, post);
      } catch (error) {
        if (!isGone(error)) throw error;
        return forget(message);
      }
      showing.set(id, post.body);
      unsaved ||= message.stream === true;
      message.stream = undefined;
    });
  }

  function remove(message: Placed, id: string): Promise<NextStep> {
    release();
    return spend(undefined, async () => {
      await adapter.remove(address, id).catch((error) => {
        if (!isGone(error)) throw error;
      });
      forget(message);
    });
  }

  function forget(message: Placed) {
    messages = messages.filter((other) => other !== message);
    unsaved = true;
  }

  /** Finds the first message that differs from the content, and makes one call about it. */
  function advance(content: Content): Promise<NextStep> | NextStep {
    const speaker = adapter.capabilities.speakers ? content.speaker : undefined;
    const onlyTasks = content.parts.length === 0 && content.tasks.length > 0 && style === "stream";
    const parts = onlyTasks ? [[]] : content.parts;
    if (parts.length === 0) return ON_CHANGE;

    // Void text goes, and so does another speaker's. What a resumed run found is kept for reuse.
    const last = messages.at(-1);
    if (last?.id !== undefined && !onlyTasks) {
      const { id } = last;
      if (last.speaker !== speaker?.name || (messages.length > parts.length && showing.has(id))) {
        return remove(last, id);
      }
    }

    for (const [index, body] of parts.entries()) {
      const message = messages[index];
      const growing = index === parts.length - 1;
      const key = message?.key ?? `${run}:${index}`;
      const post: Post = { key, address, body, requester, speaker };
      if (index === 0) post.replyTo = replyTo;
      if (!message) return create(post, content, growing);
      // Only the final letter settles whether this message was made.
      if (message.id === undefined) break;

      const shown = showing.get(message.id);
      const same = isDeepStrictEqual(shown, body);
      if (growing && canAppend(message.id, content)) {
        if (!same || stream?.tasks !== content.tasks) return append(message.id, post, content);
      } else if (body.length > 0 && (!same || message.stream)) {
        return edit(message, message.id, post, growing);
      }
    }
    return ON_CHANGE;
  }

  return {
    async step(content) {
      const before = style;
      try {
        if (!context.maySend(held.owner)) return SOON;
        const place = { lane: laneOf(address), position: Number.MAX_SAFE_INTEGER };
        behind &&= await isBehind(db, held.owner, place);
        if (behind) return SOON;
        if (!loaded) await load();
        if (messages.length > 0 && clock.now() - confirmedAt > TRUST_MS) {
          await confirm(holdsLetter(db, held));
        }
        if (frozen) throw new Halt();
        const next = await advance(content());
        if (unsaved) await save();
        return next;
      } catch (error) {
        if (error instanceof Halt) throw error;
        const failure = failureOf(error);
        log.debug({ run, failure: failure.kind, reason: reasonOf(error) }, "A preview failed");
        if (failure.kind === "moved") throw new Halt();
        if (failure.kind === "wait" || style !== before) return SOON;
        const rest = backoff(++failures, 30_000);
        return failure.kind === "permanent" ? { ...ON_CHANGE, rest } : { rest };
      }
    },
    freeze() {
      frozen = true;
    },
    close() {
      frozen = true;
      release();
    },
    handOver(outgoing) {
      if (loaded) outgoing.progress.spare = messages;
      outgoing.unsaved = unsaved;
      outgoing.showing = showing;
    },
  };
}
