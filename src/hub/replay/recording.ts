import { type Event, HubError, type Step } from "../../protocol/index.ts";
import { getBlob } from "../../store/blobs.ts";
import { type Conversation, getConversation } from "../../store/conversations.ts";
import type { Queries } from "../../store/db.ts";
import { promptEvents } from "../../store/events.ts";
import { landmarksOf } from "../../store/landmarks.ts";
import { getRun, type StoredRun } from "../../store/runs.ts";
import { WINDOW_EVENTS } from "../claim.ts";
import { trailAfter } from "../handoffs/targets.ts";

/** What the store holds of a run. */
export interface Recording {
  run: StoredRun;
  conversation: Conversation;
  /** The messages and tool calls of its prompts, and then its own. */
  log: Event[];
  /** Its model calls, each with the number of the event that it gave. */
  steps: (Step & { seq: number })[];
  landmarks: Awaited<ReturnType<typeof landmarksOf>>;
  /** The last `/new` before the run, or 0. */
  reset: number;
  /** A text that a snapshot names, unless it has been erased. */
  text(blob: string | undefined): Promise<string | undefined>;
  bytes(blob: string): Promise<Buffer | undefined>;
}

export async function recordingOf(db: Queries, id: string): Promise<Recording> {
  const run = await getRun(db, id);
  const conversation = run && (await getConversation(db, run.conversation));
  if (!run || !conversation) throw new HubError("not_found", "There is no such run.");

  const { firstSeq } = run;
  const own = await promptEvents(
    db,
    conversation.id,
    firstSeq,
    run.lastSeq ?? conversation.version,
  );
  const steps = own.flatMap((event) =>
    event.type === "agent.message.created" && event.run === id && event.step
      ? { ...event.step, seq: event.seq }
      : [],
  );
  const landmarks = await landmarksOf(db, conversation.id);
  const resets = landmarks.filter((it) => "change" in it && it.change === "reset");
  const reset = resets.findLast(({ seq }) => seq < firstSeq)?.seq ?? 0;
  const from =
    steps.length > 0
      ? Math.min(...steps.map(({ snapshot }) => snapshot.from))
      : Math.max(reset, firstSeq - WINDOW_EVENTS);
  const earlier = await promptEvents(db, conversation.id, from, firstSeq - 1);

  const bytes = (blob: string) => getBlob(db, conversation.id, blob);
  const text = async (blob?: string) => (blob ? (await bytes(blob))?.toString() : undefined);
  return { run, conversation, log: [...earlier, ...own], steps, landmarks, reset, text, bytes };
}

/** A run that is over, and so has nothing more to add. */
export async function finishedRecording(db: Queries, id: string): Promise<Recording> {
  const recording = await recordingOf(db, id);
  if (recording.run.ending) return recording;
  throw new HubError("conflict", "That run is in progress. Wait for its end, or stop it.");
}

/** The agent that had the run's last word. */
export function lastAgentOf({ log, run, conversation }: Recording): string {
  const agents = log.flatMap((event) =>
    event.run === run.id && event.type === "agent.message.created"
      ? (event.message.agent ?? [])
      : [],
  );
  return agents.at(-1) ?? conversation.firstAgent;
}

/** The conversation's `handedBy` as it was before an event: the agents that had passed it on. */
export function handedByBefore({ landmarks }: Recording, seq: number): string | null {
  let trail: string[] = [];
  for (const it of landmarks) {
    if (it.seq >= seq || it.type !== "agent.handoff" || it.kind !== "agent") continue;
    // Outside a run it was a person's choice, which leaves no trail.
    trail = it.run ? trailAfter(trail, it) : [];
  }
  return trail.join(" ") || null;
}
