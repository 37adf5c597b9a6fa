import { HubError, pause } from "../protocol/index.ts";
import { Superseded } from "../store/events.ts";
import { conversationsWaiting } from "../store/inbox.ts";
import { releaseRuns, unheldRuns } from "../store/runs.ts";
import { claim } from "./claim.ts";
import type { Hub } from "./hub.ts";
import { execute, Interrupted } from "./run.ts";

/** Notices start the work. This look at the tables finds whatever one was missed for. */
const SWEEP_MS = 2000;
/** A run that two processes have died with is tried alone, so that it takes no other along. */
const SUSPECT_CRASHES = 1;
const ALONE_MS = 3000;
const ALL_ALONE_MS = 10_000;
const DRAIN_MS = 8000;

export interface Dispatch {
  /** How many runs are in progress here, and how many conversations wait for a turn. */
  load(): { running: number; queued: number };
  /** Lets runs finish for a few seconds, and leaves the rest for the next start or another node. */
  stop(): Promise<void>;
}

/** Runs one run at a time in each conversation, and lets conversations take turns. */
export function startDispatch(hub: Hub): Dispatch {
  const { db, clock, log } = hub;
  const busy = new Map<string, Promise<void>>();
  const queued = new Set<string>();
  const runs = new Map<string, AbortController>();
  const closing = new AbortController();
  let open = false;

  function wake(conversation: string) {
    queued.add(conversation);
    if (!busy.has(conversation)) startQueued();
  }

  function startQueued() {
    for (const conversation of queued) {
      if (!open || busy.size >= hub.config.limits.concurrentRuns) return;
      if (!busy.has(conversation)) drive(conversation);
    }
  }

  function drive(conversation: string): Promise<void> {
    queued.delete(conversation);
    const work = runNext(conversation)
      .catch((error) => {
        if (error instanceof Interrupted || error instanceof Superseded) return;
        log.error({ error, conversation }, "A run was left unfinished, and will be resumed");
      })
      .then(() => {
        busy.delete(conversation);
        // To the back of the line, behind those that have been waiting.
        if (queued.delete(conversation)) queued.add(conversation);
        startQueued();
      });
    busy.set(conversation, work);
    return work;
  }

  async function runNext(conversation: string) {
    const controller = new AbortController();
    let id = "";
    try {
      const claimed = await db.transact(async (tx) => {
        const next = await claim(tx, hub, conversation);
        // Known at once, for a Stop that shares this commit.
        if (typeof next === "object") {
          runs.delete(id);
          id = next.run.id;
          runs.set(id, controller);
        }
        return next;
      });
      if (typeof claimed === "number") clock.after(claimed - clock.now(), () => wake(conversation));
      else if (claimed) await execute(hub, claimed, controller);
    } finally {
      runs.delete(id);
    }
  }

  async function sweep() {
    const unheld = (await unheldRuns(db, db.node)).filter((run) => !busy.has(run.conversation));
    const suspects = unheld.filter((run) => run.crashes >= SUSPECT_CRASHES);
    const deadline = clock.now() + ALL_ALONE_MS;
    if (suspects.length > 0) open = false;
    for (const { conversation } of suspects) {
      const left = Math.min(ALONE_MS, deadline - clock.now());
      if (closing.signal.aborted || left <= 0) break;
      await within(left, drive(conversation));
    }
    open = !closing.signal.aborted;
    const ready = [...unheld.map((run) => run.conversation), ...(await conversationsWaiting(db))];
    for (const conversation of ready) if (!busy.has(conversation)) queued.add(conversation);
    startQueued();
  }

  async function within(ms: number, work: Promise<unknown>) {
    const done = new AbortController();
    await Promise.race([work, pause(clock, ms, done.signal)]);
    done.abort();
  }

  const stopListening = db.listen((notice) => {
    if (notice.type === "inbox") wake(notice.conversation);
    if (notice.type === "stop") runs.get(notice.run)?.abort(new HubError("stopped", "Stopped."));
  });

  const sweeping = (async () => {
    while (!closing.signal.aborted) {
      await sweep().catch((error) => log.warn({ error }, "Could not look for waiting work"));
      await pause(clock, SWEEP_MS, closing.signal);
    }
  })();

  return {
    load: () => ({ running: runs.size, queued: queued.size }),
    async stop() {
      open = false;
      closing.abort();
      await within(DRAIN_MS, Promise.all(busy.values()));
      for (const controller of runs.values()) controller.abort(new Interrupted());
      await Promise.all([sweeping, ...busy.values()]);
      stopListening();
      await db.transact((tx) => releaseRuns(tx, db.node));
    },
  };
}
