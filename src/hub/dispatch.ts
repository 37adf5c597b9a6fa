import { HubError, pause, waitAtMost } from "../protocol/index.ts";
import { Superseded } from "../store/events.ts";
import { conversationsWaiting } from "../store/inbox.ts";
import { releaseRuns, stoppedRuns, unheldRuns } from "../store/runs.ts";
import { claim } from "./claim.ts";
import type { Hub } from "./hub.ts";
import { execute, Interrupted, MOST_CRASHES, STOPPED } from "./run.ts";
import { createSpread } from "./spread.ts";

/** Notices start the work. This look at the tables finds whatever one was missed for. */
const SWEEP_MS = 2000;
/** A run that two processes have died with gets a head start, during which no other is begun. */
const SUSPECT_CRASHES = 2;
/**
 * One more death gives such a run up, so a node has one at a time, however long it takes. A run that
 * kills has been in each death of its bystanders, so it cannot be beside them on their last try.
 */
const LAST_TRY_CRASHES = MOST_CRASHES - 1;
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
  const runs = new Map<string, { owner: string; controller: AbortController }>();
  const spread = createSpread(db);
  const closing = new AbortController();
  let nudge = new AbortController();
  /** What the last sweep left to other nodes. If it is still there at the next, this one helps. */
  let left = new Set<string>();
  let open = false;
  /** Conversations whose run broke off here. The next sweep takes them up again. */
  const dropped = new Set<string>();
  /** The conversation whose run has its last try here. A later sweep finds those that wait. */
  let lastTry: string | undefined;

  const mustWait = (conversation: string, crashes: number) =>
    crashes === LAST_TRY_CRASHES && lastTry !== undefined && lastTry !== conversation;

  function admit(conversation: string, crashes: number): boolean {
    if (mustWait(conversation, crashes)) return false;
    if (crashes === LAST_TRY_CRASHES) lastTry = conversation;
    return true;
  }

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
        dropped.add(conversation);
        if (error instanceof Interrupted || error instanceof Superseded) return;
        log.error({ error, conversation }, "A run was left unfinished, and will be resumed");
      })
      .then(() => {
        busy.delete(conversation);
        // A run that broke off is still this node's, and keeps its turn.
        if (lastTry === conversation && !dropped.has(conversation)) lastTry = undefined;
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
        const next = await claim(tx, hub, conversation, (crashes) => admit(conversation, crashes));
        // Known at once, for a Stop that shares this commit.
        if (typeof next === "object") {
          runs.delete(id);
          id = next.run.id;
          runs.set(id, { owner: next.run.owner, controller });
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
    if (db.cluster && runs.size > 0) for (const run of await stoppedRuns(db, db.node)) halt(run);
    const overdue = left;
    left = new Set();
    const isOurs = (conversation: string) => {
      if (busy.has(conversation)) return false;
      if (spread.isHome(conversation) || overdue.has(conversation)) return true;
      left.add(conversation);
      return false;
    };
    const unheld = (await unheldRuns(db)).filter(
      ({ conversation, crashes, stopped }) =>
        isOurs(conversation) && (stopped || !mustWait(conversation, crashes)),
    );
    const suspects = unheld.filter((run) => run.crashes >= SUSPECT_CRASHES);
    const deadline = clock.now() + ALL_ALONE_MS;
    if (suspects.length > 0) open = false;
    for (const { conversation } of suspects) {
      const ms = Math.min(ALONE_MS, deadline - clock.now());
      if (closing.signal.aborted || ms <= 0) break;
      if (!busy.has(conversation)) await waitAtMost(clock, ms, drive(conversation));
    }
    open = !closing.signal.aborted;
    const ready = [...unheld.map((run) => run.conversation), ...(await conversationsWaiting(db))];
    for (const conversation of ready) if (isOurs(conversation)) queued.add(conversation);
    for (const conversation of dropped) queued.add(conversation);
    dropped.clear();
    startQueued();
  }

  function halt(run: string) {
    runs.get(run)?.controller.abort(new HubError("stopped", STOPPED));
  }

  const stopListening = db.listen((notice) => {
    if (notice.type === "inbox" && spread.isHome(notice.conversation)) wake(notice.conversation);
    if (notice.type === "stop") halt(notice.run);
    if (notice.type !== "nodes") return;
    for (const { owner, controller } of runs.values()) {
      if (owner !== db.node) controller.abort(new Interrupted());
    }
    left.clear();
    nudge.abort();
  });

  const sweeping = (async () => {
    await spread.offer(true);
    while (!closing.signal.aborted) {
      nudge = new AbortController();
      await sweep().catch((error) => log.warn({ error }, "Could not look for waiting work"));
      await pause(clock, SWEEP_MS, nudge.signal);
    }
  })();

  return {
    load: () => ({ running: runs.size, queued: queued.size }),
    async stop() {
      open = false;
      closing.abort();
      nudge.abort();
      await waitAtMost(clock, DRAIN_MS, Promise.all([spread.offer(false), ...busy.values()]));
      for (const { controller } of runs.values()) controller.abort(new Interrupted());
      await Promise.all([sweeping, ...busy.values()]);
      stopListening();
      await db.transact((tx) => releaseRuns(tx, db.node));
    },
  };
}
