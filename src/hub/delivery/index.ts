import type { Tx } from "../../store/db.ts";
import { newId } from "../../store/ids.ts";
import {
  addLetter,
  adoptLetters,
  type DeliveryRecord,
  failedDeliveries,
  type Letter,
  type Owed,
  type Page,
  reviveLetter,
} from "../../store/outbox.ts";
import { type DeliveryOptions, type Outcome, openContext, type Platform } from "./context.ts";
import { createQueues } from "./letter-queues.ts";
import { createPacer } from "./pacer.ts";
import { type LivePreview, openPreview, type Preview } from "./preview.ts";
import type { PreviewRequest } from "./preview-messages.ts";

export type { Letter, Outcome };

/** The way from the hub to the platforms. Previews are disposable; a letter is owed. */
export interface Delivery {
  /**
   * Stores a letter in the caller's transaction, sends it after the commit, and gives its id.
   * A repeated id does nothing, and neither does a letter for a platform without an adapter.
   */
  post(tx: Tx, letter: Letter): Promise<string>;
  /** Starts showing a run. The letter whose id is the run's takes over what was shown. */
  preview(request: PreviewRequest): Preview;
  /** Takes over the letters of dead nodes, now and at each `outbox` or `nodes` notice. */
  start(): Promise<void>;
  /** Records the calls in flight that end within five seconds, and leaves the rest stored. */
  stop(): Promise<void>;
  failed(page?: Page): Promise<DeliveryRecord[]>;
  /** Sends what is missing of a failed letter. Gives false if no failed letter has that id. */
  retry(id: string): Promise<boolean>;
}

const NO_PREVIEW: Preview = {
  push() {},
  restart() {},
  task() {},
  speak() {},
  complete() {},
  close() {},
};

export function createDelivery(options: DeliveryOptions): Delivery {
  const { db, adapters, clock, limits, redact } = options;
  const context = openContext(options);
  const platforms = new Map<string, Platform>();
  const queues = createQueues(context, platformNamed);
  const previews = new Map<string, LivePreview>();
  let stopListening: (() => void) | undefined;

  function platformNamed(name: string): Platform | undefined {
    const adapter = adapters.get(name);
    if (adapter && !platforms.has(name)) {
      platforms.set(name, { adapter, pacer: createPacer(context, adapter.capabilities) });
    }
    return platforms.get(name);
  }

  /** Nobody knows how far the last try of these letters came. */
  function resume(owner: string, letters: Owed[]) {
    for (const owed of letters.toSorted((a, b) => a.position - b.position)) {
      queues.add({ ...owed, owner, uncertain: true, confirmedAt: clock.now() });
    }
  }

  // Letters for a platform that is not connected are left for a node that is, until overdue.
  function recover() {
    return db.transact(async (tx) => {
      const owner = tx.node ?? db.node;
      const overdue = tx.now - limits.deliveryHours * 3_600_000;
      for (const platform of [...adapters.keys(), undefined]) {
        const letters = await adoptLetters(tx, owner, { platform, overdue });
        tx.afterCommit(() => resume(owner, letters));
      }
    });
  }

  return {
    async post(tx, letter) {
      const id = letter.id ?? newId("letter", tx.now);
      if (!adapters.has(letter.to.platform)) return id;
      const clean = { ...letter, text: redact(letter.text) };
      if (letter.opensThread) clean.opensThread = redact(letter.opensThread);
      if (letter.file) clean.file = { ...letter.file, name: redact(letter.file.name) };
      // Looked up before the row is read: a preview that has left the map has stored everything.
      const preview = previews.get(id);
      const owner = tx.node ?? db.node;
      const owed = await addLetter(tx, { id, owner }, clean);
      if (!owed) return id;
      tx.afterCommit(() => {
        const outgoing = { ...owed, owner, uncertain: false, confirmedAt: clock.now() };
        queues.add(outgoing, preview?.handOver(outgoing));
      });
      return id;
    },

    preview(request) {
      const platform = platformNamed(request.address.platform);
      if (!platform || context.isClosed()) return NO_PREVIEW;
      const preview = openPreview({ context, platform, queues }, request, () => {
        if (previews.get(request.run) === preview) previews.delete(request.run);
      });
      previews.get(request.run)?.close();
      previews.set(request.run, preview);
      return preview;
    },

    start() {
      stopListening ??= db.listen(({ type }) => {
        if (type === "outbox" || type === "nodes") context.track(context.withStore(recover));
      });
      return recover();
    },

    stop() {
      stopListening?.();
      for (const preview of previews.values()) preview.close();
      return context.close();
    },

    failed: (page) => failedDeliveries(db, page),

    retry: (id) =>
      db.transact(async (tx) => {
        const owner = tx.node ?? db.node;
        const owed = await reviveLetter(tx, { id, owner });
        if (owed) tx.afterCommit(() => resume(owner, [owed]));
        return owed !== undefined;
      }),
  };
}
