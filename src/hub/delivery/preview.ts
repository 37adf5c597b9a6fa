import { setImmediate as nextTurn } from "node:timers/promises";
import type { Post, Task } from "../../protocol/index.ts";
import type { Outgoing } from "./letter-calls.ts";
import {
  type Content,
  type PreviewMessages,
  type PreviewRequest,
  type PreviewServices,
  previewMessages,
} from "./preview-messages.ts";
import { previewText } from "./preview-text.ts";
import { startTyping, type Typing } from "./typing.ts";

/** Shows people that a run is at work, and its answer as it grows. No method waits or throws. */
export interface Preview {
  push(text: string): void;
  /** The text so far is void. It stays in view until there is new text. */
  restart(): void;
  /** Adds a tool at work, or updates the one with that id. Only native streams show it. */
  task(task: Task): void;
  speak(speaker: Post["speaker"]): void;
  /** The answer is whole. However long its letter takes to store, nothing more is shown. */
  complete(): void;
  /** Ends it. The messages stay, for the run's final letter or for the resumed run. */
  close(): void;
}

export interface LivePreview extends Preview {
  /** Closes it and gives the letter its messages, once the call in flight has ended. */
  handOver(outgoing: Outgoing): Promise<void> | undefined;
}

/** An answer that is whole within this time needs no preview and no typing sign. */
const GRACE_MS = 300;
const MOST_TASKS = 50;

/** `onEnd` is called once the preview is closed and all that it knows is stored. */
export function openPreview(
  services: PreviewServices,
  request: PreviewRequest,
  onEnd: () => void,
): LivePreview {
  const { context, platform } = services;
  const { clock, redact } = context;
  const owner = context.db.node;
  const { capabilities } = platform.adapter;
  const streams = () => capabilities.preview(request.address) === "stream";
  const text = previewText(capabilities, redact, request.speaker);
  let { speaker } = request;
  let tasks: Task[] = [];
  let restarts = 0;
  let frozen = false;
  let closed = false;
  /** The content has changed since it was last read. */
  let changed = false;
  /** No step is taken before this time. */
  let restUntil: number | undefined;
  let waitingForChange = false;
  let messages: PreviewMessages | undefined;
  let typing: Typing | undefined;
  let stepping: Promise<void> | undefined;
  let cancel: (() => void) | undefined = clock.after(GRACE_MS, begin);

  function begin() {
    typing = startTyping(context, platform, request.address);
    // Words make a sign needless, except beside a stream, whose Stop button comes with it.
    if (changed && !streams()) typing.postpone();
    if (changed) schedule(0);
    else waitingForChange = true;
  }

  function change() {
    changed = true;
    restUntil ??= clock.now() + GRACE_MS;
    if (!waitingForChange) return;
    waitingForChange = false;
    schedule(0);
  }

  function schedule(ms: number) {
    cancel?.();
    if (frozen || ms === Number.POSITIVE_INFINITY) return;
    cancel = clock.after(Math.max(ms, (restUntil ?? 0) - clock.now()), () => {
      waitingForChange = false;
      stepping = step();
      context.track(stepping);
    });
  }

  function content(): Content {
    changed = false;
    return { parts: text.parts(), tasks, speaker, restarts };
  }

  async function step() {
    // Timers run before sockets are read, and in a hub that lags the answer's end may wait in one.
    await nextTurn();
    if (frozen) return;
    messages ??= previewMessages(services, { ...request, owner }, () => typing?.postpone());
    const { rest, idle } = await messages.step(content);
    restUntil = clock.now() + rest;
    waitingForChange = idle !== undefined && !changed;
    schedule(waitingForChange && idle !== undefined ? idle : 0);
  }

  /** Runs the task at once, or else gives the wait for the step that is under way. */
  function afterStep(task: () => void) {
    if (stepping) return stepping.then(task, task);
    task();
    return undefined;
  }

  function freeze() {
    frozen = true;
    cancel?.();
    messages?.freeze();
  }

  function close() {
    if (closed) return;
    closed = true;
    freeze();
    typing?.stop();
    messages?.close();
    void afterStep(onEnd);
  }

  return {
    push(piece) {
      text.push(piece);
      change();
    },
    restart() {
      text.restart();
      restarts++;
    },
    task(task) {
      if (!streams()) return;
      const clean = { ...task, title: redact(task.title) };
      const index = tasks.findIndex(({ id }) => id === task.id);
      tasks = index < 0 ? [...tasks, clean].slice(-MOST_TASKS) : tasks.with(index, clean);
      change();
    },
    speak(next) {
      if (next?.name === speaker?.name) return;
      speaker = next;
      text.speak(next);
    },
    complete: freeze,
    close,
    handOver(outgoing) {
      close();
      return afterStep(() => messages?.handOver(outgoing));
    },
  };
}
