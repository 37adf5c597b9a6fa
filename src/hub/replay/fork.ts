import type { Event } from "../../protocol/index.ts";
import { channelsSharing } from "../../store/audience.ts";
import { type Conversation, setAgent } from "../../store/conversations.ts";
import type { Tx } from "../../store/db.ts";
import { promptEvents } from "../../store/events.ts";
import { copyBlob, noteFork, seedConversation } from "../../store/forks.ts";
import { newId } from "../../store/ids.ts";
import { arrive, keyOf } from "../../store/inbox.ts";
import { handedByBefore, type Recording } from "./recording.ts";

/** How far back a fork's history reaches, where the prompt's window does not reach further. */
const HISTORY_EVENTS = 2000;

/**
 * Fills a new conversation with another's history, as it stood at the end of a run. What the model
 * had been told of earlier times, the summary and facts, becomes the fork's summary.
 */
export async function fillFork(tx: Tx, recording: Recording, fork: Conversation): Promise<void> {
  const { run, conversation, steps, landmarks, reset } = recording;
  const { snapshot } = steps.at(-1) ?? {};
  const end = run.lastSeq ?? run.firstSeq;
  const windowFrom = snapshot?.from ?? recording.log[0]?.seq ?? end;
  const start = Math.min(windowFrom, Math.max(reset, end - HISTORY_EVENTS));
  const originals = await promptEvents(tx, conversation.id, start, end);

  const events: Event[] = [];
  for (const original of originals) {
    const copy = { ...original, seq: events.length + 1 };
    // A step's snapshot means nothing in another log.
    if (copy.type === "agent.message.created") copy.step = undefined;
    events.push(original.seq >= windowFrom ? await withOwnBlobs(tx, copy, fork.id) : copy);
  }
  const moves = landmarks.flatMap((it) =>
    it.type === "agent.flow.moved" && it.seq > reset && it.seq <= end ? [[it.flow, it.state]] : [],
  );
  await seedConversation(tx, fork.id, {
    events,
    windowFrom: originals.filter(({ seq }) => seq < windowFrom).length + 1,
    summary: await recording.text(snapshot?.background),
    flows: moves.length > 0 ? JSON.stringify(Object.fromEntries(moves)) : undefined,
  });
  await setAgent(tx, fork.id, fork.agent, handedByBefore(recording, end));
  await leaveTraces(tx, recording, fork, events);
}

/** A conversation can read only its own blobs. Their ids are in parts, and in notes to the model. */
async function withOwnBlobs(tx: Tx, event: Event, conversation: string): Promise<Event> {
  let json = JSON.stringify(event);
  for (const blob of blobsOf(event)) {
    const id = newId("blob", tx.now);
    await copyBlob(tx, blob, { id, conversation });
    json = json.replaceAll(blob, id);
  }
  return JSON.parse(json);
}

function blobsOf(event: Event): string[] {
  if (event.type === "agent.tool.finished") {
    return event.result.status === "done" && event.result.whole ? [event.result.whole.blob] : [];
  }
  if (event.type !== "agent.message.created") return [];
  const { content } = event.message;
  return typeof content === "string" ? [] : content.flatMap((it) => ("blob" in it ? it.blob : []));
}

/** Lets an edit or a deletion find the copy of a message, and an erasure the whole fork. */
async function leaveTraces(tx: Tx, recording: Recording, fork: Conversation, events: Event[]) {
  const { conversation, run } = recording;
  for (const channel of await channelsSharing(tx, conversation.channel)) {
    await noteFork(tx, fork.dmWith, channel);
  }
  for (const event of events) {
    if (event.type !== "agent.message.created") continue;
    const { id, author, quoted, address = run.request.address } = event.message;
    for (const said of [{ id, author }, quoted]) {
      if (!said?.author) continue;
      const key = `${fork.id} ${event.seq} < ${said.id}`;
      const trace = { key, conversation: fork.id, quotes: keyOf(address, said.id) };
      await arrive(tx, trace, { state: "taken", seq: event.seq });
    }
  }
}
