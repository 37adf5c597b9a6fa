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
import type { Lanes } from "./lanes.ts";
import { backoff, failureOf, Halt, isGone, type Office, TRUST_MS } from "./office.ts";
import type { Booking } from "./pacer.ts";
import type { Parcel, Route } from "./trip.ts";

export interface PreviewRequest
  extends Pick<Post, "address" | "requester" | "replyTo" | "speaker"> {
  run: string;
  conversation: string;
}

/** What people should see now. */
export interface Scene {
  parts: Block[][];
  tasks: Task[];
  speaker: Post["speaker"];
  /** Counts the times that the text began anew. */
  take: number;
}

/** When to step again: after `rest` at the earliest, then on any change or after `idle`. */
export interface Cue {
  rest: number;
  idle?: number;
}

/** A preview's messages on the platform. */
export interface Stage {
  /** Makes at most one call that brings the messages nearer to the scene. Throws only `Halt`. */
  step(scene: () => Scene): Promise<Cue>;
  /** Gives up the allowance, and starts no further call. */
  close(): void;
  /** Tells the final letter what is there. No step may be under way. */
  handOver(parcel: Parcel): void;
}

/** The shortest time between two updates of one preview. */
const GAP_MS = 700;
/** How often a preview that has no room looks again. */
const RETRY_MS = 250;
/** A preview that has this long to wait looks for another way. */
const STALL_MS = 3000;
/** A draft fades after 30 s. */
const DRAFT_REFRESH_MS = 20_000;
const DRAFT_LASTS_MS = 30_000;
const FOREVER = Number.POSITIVE_INFINITY;

export function createStage(
  office: Office,
  { adapter, pacer }: Route,
  lanes: Lanes,
  request: PreviewRequest & { owner: string },
  onShown: () => void,
): Stage {
  const { db, clock, log } = office;
  const { run, conversation, address, requester, replyTo } = request;
  const held = { id: run, owner: request.owner };
  const showing = new Map<string, Block[]>();
  let messages: Placed[] = [];
  let loaded = false;
  /** Another node may still owe an earlier answer here, which must stand above this one. */
  let behind = db.cluster !== undefined;
  let unsaved = false;
  let confirmedAt = 0;
  let style = adapter.stream ? adapter.capabilities.preview(address) : "edit";
  /** The stream that can be appended to, since all that it holds is known. */
  let stream: { id: string; take: number; tasks: Task[] } | undefined;
  let draft: { body: Block[]; at: number } | undefined;
  let booking: Booking | undefined;
  let failures = 0;
  let closed = false;

  function book(calls?: { update: Call; finish: Call }) {
    booking?.release();
    booking = calls && !closed ? pacer.book(address, calls) : undefined;
  }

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
  async function spend(call: Call | undefined, work: () => Promise<void>): Promise<Cue> {
    if (!office.maySend(held.owner)) return { rest: RETRY_MS };
    const wait = pacer.delay({ call, address }, "spare");
    if (wait > 0) return { rest: Math.max(RETRY_MS, Math.min(wait, booking?.gap() ?? wait)) };
    await pacer.spend({ call, address }, work);
    failures = 0;
    onShown();
    return { rest: booking ? Math.max(GAP_MS, booking.gap()) : 0 };
  }

  function showDraft(post: Post): Promise<Cue> | Cue {
    const fresh = draft ? draft.at + DRAFT_REFRESH_MS - clock.now() : 0;
    if (fresh > 0 && isDeepStrictEqual(draft?.body, post.body)) return { rest: 0, idle: fresh };
    book({ update: "stream", finish: "send" });
    return spend("stream", async () => {
      await natively(() => adapter.stream?.(post, undefined));
      draft = { body: post.body, at: clock.now() };
    });
  }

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
    return style === "stream" && room && pacer.canPromise("close", address);
  }

  function create(post: Post, scene: Scene, growing: boolean): Promise<Cue> | Cue {
    book();
    // An earlier answer that is still going out must not be cut in two.
    if (lanes.isBusy(laneOf(address))) return { rest: RETRY_MS };
    if (growing && style === "draft") return showDraft(post);
    const native = growing && canOpenStream();
    if (!native && post.body.length === 0) return { rest: 0, idle: FOREVER };
    // Without a preview the answer is posted at once, which beats one that cannot be finished.
    if (growing && !native && !pacer.canPromise("edit", address)) return { rest: STALL_MS };

    return spend(native ? "open" : "send", async () => {
      if (native) book({ update: "stream", finish: "close" });
      else if (growing) book({ update: "edit", finish: "edit" });
      const key = newId("preview", clock.now());
      const speaker = post.speaker?.name;
      const message: Placed = { address, key, speaker, since: clock.now() };
      messages.push(message);
      let tried = false;
      try {
        // Stored first, so that a message made just before a crash can still be found.
        await save();
        if (closed || !office.maySend(held.owner)) throw new Halt();
        tried = true;
        message.id = native
          ? await natively(() => adapter.stream?.({ ...post, key, tasks: scene.tasks }, undefined))
          : (await adapter.send({ ...post, key })).id;
      } catch (error) {
        if (!tried || failureOf(error).kind !== "uncertain") messages.pop();
        book();
        throw error;
      } finally {
        unsaved = true;
      }
      if (message.id === undefined) return;
      showing.set(message.id, post.body);
      draft = undefined;
      if (!native) return;
      message.stream = true;
      stream = { id: message.id, take: scene.take, tasks: scene.tasks };
    });
  }

  function canAppend(id: string, { take }: Scene) {
    if (stream?.id !== id) return false;
    if (stream.take !== take && showing.get(id)?.length !== 0) return false;
    const stalled = pacer.delay({ call: "stream", address }, "now") > STALL_MS;
    return !stalled || !pacer.canPromise("edit", address);
  }

  function append(id: string, post: Post, { tasks, take }: Scene): Promise<Cue> {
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
      stream = { id, take, tasks };
    });
  }

  function edit(message: Placed, id: string, post: Post, growing: boolean): Promise<Cue> {
    // The call that finishes a message is the one that room was kept for.
    book(growing ? { update: "edit", finish: "edit" } : undefined);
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

  function remove(message: Placed, id: string): Promise<Cue> {
    book();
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

  function advance(scene: Scene): Promise<Cue> | Cue {
    const speaker = adapter.capabilities.speakers ? scene.speaker : undefined;
    const onlyTasks = scene.parts.length === 0 && scene.tasks.length > 0 && style === "stream";
    const parts = onlyTasks ? [[]] : scene.parts;
    if (parts.length === 0) return { rest: 0, idle: FOREVER };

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
      if (!message) return create(post, scene, growing);
      // Only the final letter settles whether this message was made.
      if (message.id === undefined) break;

      const shown = showing.get(message.id);
      const same = isDeepStrictEqual(shown, body);
      if (growing && canAppend(message.id, scene)) {
        if (!same || stream?.tasks !== scene.tasks) return append(message.id, post, scene);
      } else if (body.length > 0 && (!same || message.stream)) {
        return edit(message, message.id, post, growing);
      }
    }
    return { rest: 0, idle: FOREVER };
  }

  return {
    async step(scene) {
      const before = style;
      try {
        if (!office.maySend(held.owner)) return { rest: RETRY_MS };
        const place = { lane: laneOf(address), position: Number.MAX_SAFE_INTEGER };
        behind &&= await isBehind(db, held.owner, place);
        if (behind) return { rest: RETRY_MS };
        if (!loaded) await load();
        if (messages.length > 0 && clock.now() - confirmedAt > TRUST_MS) {
          await confirm(holdsLetter(db, held));
        }
        if (closed) throw new Halt();
        const cue = await advance(scene());
        if (unsaved) await save();
        return cue;
      } catch (error) {
        if (error instanceof Halt) throw error;
        const failure = failureOf(error);
        log.debug({ run, failure: failure.kind, reason: reasonOf(error) }, "A preview failed");
        if (failure.kind === "moved") throw new Halt();
        if (failure.kind === "wait" || style !== before) return { rest: RETRY_MS };
        const rest = backoff(++failures, 30_000);
        return failure.kind === "permanent" ? { rest, idle: FOREVER } : { rest };
      }
    },
    close() {
      closed = true;
      book();
    },
    handOver(parcel) {
      if (loaded) parcel.progress.spare = messages;
      parcel.unsaved = unsaved;
      parcel.showing = showing;
      parcel.drafted = draft !== undefined && clock.now() - draft.at < DRAFT_LASTS_MS;
    },
  };
}
