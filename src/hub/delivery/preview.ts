import type { Post, Task } from "../../protocol/index.ts";
import type { Lanes } from "./lanes.ts";
import type { Office } from "./office.ts";
import { createScript } from "./script.ts";
import { createStage, type PreviewRequest, type Scene, type Stage } from "./stage.ts";
import type { Parcel, Route } from "./trip.ts";
import { startTyping, type Typing } from "./typing.ts";

/** Shows people that a run is at work, and its answer as it grows. No method waits or throws. */
export interface Preview {
  push(text: string): void;
  /** The text so far is void. It stays in view until there is new text. */
  restart(): void;
  /** Adds a tool at work, or updates the one with that id. Only native streams show it. */
  task(task: Task): void;
  speak(speaker: Post["speaker"]): void;
  /** Ends it. The messages stay, for the run's final letter or for the resumed run. */
  close(): void;
}

export interface LivePreview extends Preview {
  /** Closes it and gives the letter its messages, once the call in flight has ended. */
  handOver(parcel: Parcel): Promise<void> | undefined;
}

/** An answer that is whole within this time needs no preview and no typing sign. */
const GRACE_MS = 300;
const MOST_TASKS = 50;

/** `onEnd` is called once the preview is closed and all that it knows is stored. */
export function openPreview(
  { office, route, lanes }: { office: Office; route: Route; lanes: Lanes },
  request: PreviewRequest,
  onEnd: () => void,
): LivePreview {
  const { clock, redact } = office;
  const owner = office.db.node;
  const { capabilities } = route.adapter;
  const script = createScript(capabilities, redact, request.speaker);
  let { speaker } = request;
  let tasks: Task[] = [];
  let take = 0;
  let closed = false;
  /** The scene has changed since it was last read. */
  let changed = false;
  /** No step is taken before this time. */
  let restUntil: number | undefined;
  let waitingForChange = false;
  let stage: Stage | undefined;
  let typing: Typing | undefined;
  let stepping: Promise<void> | undefined;
  let cancel: (() => void) | undefined = clock.after(GRACE_MS, begin);

  function begin() {
    typing = startTyping(office, route, request.address);
    // Words make a sign needless, except beside a stream, whose Stop button comes with it.
    if (changed && capabilities.preview(request.address) !== "stream") typing.postpone();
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
    if (closed || ms === Number.POSITIVE_INFINITY) return;
    cancel = clock.after(Math.max(ms, (restUntil ?? 0) - clock.now()), () => {
      waitingForChange = false;
      stepping = step();
      office.track(stepping);
    });
  }

  function scene(): Scene {
    changed = false;
    return { parts: script.parts(), tasks, speaker, take };
  }

  async function step() {
    stage ??= createStage(office, route, lanes, { ...request, owner }, () => typing?.postpone());
    const { rest, idle } = await stage.step(scene);
    restUntil = clock.now() + rest;
    waitingForChange = idle !== undefined && !changed;
    schedule(waitingForChange && idle !== undefined ? idle : 0);
  }

  function afterStep(task: () => void) {
    if (stepping) return stepping.then(task, task);
    task();
    return undefined;
  }

  function close() {
    if (closed) return;
    closed = true;
    cancel?.();
    typing?.stop();
    stage?.close();
    void afterStep(onEnd);
  }

  return {
    push(text) {
      script.push(text);
      change();
    },
    restart() {
      script.restart();
      take++;
    },
    task(task) {
      if (capabilities.preview(request.address) !== "stream") return;
      const clean = { ...task, title: redact(task.title) };
      const index = tasks.findIndex(({ id }) => id === task.id);
      tasks = index < 0 ? [...tasks, clean].slice(-MOST_TASKS) : tasks.with(index, clean);
      change();
    },
    speak(next) {
      if (next?.name === speaker?.name) return;
      speaker = next;
      script.speak(next);
    },
    close,
    handOver(parcel) {
      close();
      return afterStep(() => stage?.handOver(parcel));
    },
  };
}
