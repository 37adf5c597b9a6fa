import { pause } from "../../protocol/index.ts";
import { getConversation } from "../../store/conversations.ts";
import { listSchedules, nextDue, saveState } from "../../store/schedules.ts";
import type { Feature, Services } from "../hub.ts";
import { alertInChannel } from "./alerts.ts";
import { schedulesCommand } from "./command.ts";
import { locateConfigured, syncConfigured } from "./configured.ts";
import { removeJobs, stopJobsIn } from "./ending.ts";
import { startDue } from "./occurrence.ts";
import { recordRun, recordUndelivered, statusAfter } from "./outcome.ts";
import { occurrenceOf } from "./places.ts";
import { scheduleTool } from "./tool.ts";

/** Between batches, so that people's messages get their turn. */
const BREATH_MS = 10;
/** Until the next look, while the most runs are in progress that may be. */
const FULL_MS = 100;
const LOCATE_AGAIN_MS = 60_000;

/** Work that starts at a set time. */
export function schedules(services: Services): Feature {
  const { db, clock, log } = services;
  const closing = new AbortController();
  let locating: Promise<void> | undefined;

  /** Beside the ticks, so that a platform that is down holds up no other's jobs. */
  async function keepLocating() {
    const { signal } = closing;
    while (!signal.aborted) {
      const done = await locateConfigured(services, signal).catch((error) =>
        log.warn({ error }, "Could not look up where scheduled jobs post"),
      );
      if (done) return;
      await pause(clock, LOCATE_AGAIN_MS, signal);
    }
  }

  return {
    tools: [scheduleTool(services)],
    commands: [schedulesCommand],

    async tick() {
      if (!locating) await syncConfigured(services);
      locating ??= keepLocating();
      const next = await nextDue(db);
      if (next === undefined || next > clock.now()) return next;
      const started = await db.transact((tx) => startDue(tx, services));
      return clock.now() + (started ? BREATH_MS : FULL_MS);
    },

    // A failure goes to the owner as an alert, and not to the channel.
    withholds: (run, outcome) =>
      occurrenceOf(run.conversation) !== undefined &&
      ["failed", "stopped"].includes(statusAfter(outcome)),

    finishing: (tx, run, end) => recordRun(tx, services, run, end),

    async settled(tx, letter, outcome) {
      if (!("error" in outcome)) return;
      await recordUndelivered(tx, services, letter, outcome.error);
      await alertInChannel(tx, services, letter);
    },

    async stopping(tx, id) {
      const here = await getConversation(tx, id);
      return here !== undefined && stopJobsIn(tx, here);
    },

    async erasing(tx, identities) {
      for (const is of identities) {
        const owned = await listSchedules(tx, { by: "owner", is });
        await removeJobs(
          tx,
          services,
          owned.filter(({ source }) => source !== "config"),
        );
        for (const schedule of owned.filter(({ source }) => source === "config")) {
          // The erasure takes its queued message too, so no run may ever report back.
          await saveState(tx, { ...schedule, running: null, last: undefined });
        }
      }
    },

    async exporting(identities) {
      const owned = await Promise.all(
        identities.map((is) => listSchedules(db, { by: "owner", is })),
      );
      return {
        schedules: owned
          .flat()
          .map(({ id, job, to, last }) => ({ id, ...job, to: to?.address, last })),
      };
    },

    async close() {
      closing.abort();
      await locating;
    },
  };
}
