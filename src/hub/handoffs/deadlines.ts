import { getConversation } from "../../store/conversations.ts";
import type { Tx } from "../../store/db.ts";
import { firstDue, type Handoff, lockHandoff, saveHandoff } from "../../store/handoffs.ts";
import type { Services } from "../hub.ts";
import { closeHandoff, pendingFor } from "./close.ts";
import { HOUR, MINUTE } from "./open.ts";
import { lastHeard } from "./person.ts";
import { targetNamed } from "./targets.ts";

/** Ends the handoffs whose time is up, and gives the next deadline. */
export async function expireHandoffs(services: Services): Promise<number | undefined> {
  const { db, clock } = services;
  for (;;) {
    const next = await firstDue(db);
    if (!next || next.dueAt > clock.now()) return next?.dueAt;
    await db.transact((tx) => expire(tx, services, next.id));
  }
}

async function expire(tx: Tx, services: Services, id: string): Promise<void> {
  const handoff = await lockHandoff(tx, id);
  if (handoff?.state !== "open" || handoff.dueAt > tx.now) return;
  const verdict = await judge(tx, services, handoff);
  if (typeof verdict === "number") await saveHandoff(tx, { ...handoff, dueAt: verdict });
  else await closeHandoff(tx, services, handoff, { state: "timed_out", outcome: verdict });
}

/** A later deadline for work that is still alive, or else the words for its ending. */
async function judge(tx: Tx, { config }: Services, handoff: Handoff): Promise<number | string> {
  const { to } = handoff.work;
  switch (handoff.kind) {
    case "channel":
      return "It was not resolved in time.";
    case "ask": {
      // Whatever it still waits for has a deadline of its own.
      const running = handoff.linked && (await getConversation(tx, handoff.linked))?.run;
      const alive = running || (await pendingFor(tx, handoff)).any;
      return alive ? tx.now + MINUTE : "The time for its answer ran out.";
    }
    case "person": {
      const heard = await lastHeard(tx, handoff);
      if (heard === undefined) return `Nobody from ${to} answered in time.`;
      const target = targetNamed(config, to);
      const until = heard + (target?.kind === "person" ? target.hours * HOUR : 0);
      return until > tx.now ? until : `The conversation with ${to} has gone quiet.`;
    }
  }
}
