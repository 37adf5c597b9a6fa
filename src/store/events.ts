import type { Event, EventBody } from "../protocol/index.ts";
import type { Queries, Tx } from "./db.ts";

/** The run that is writing, and the node that believes that it holds that run. */
export interface Holder {
  run: string;
  owner: string;
}

/** Another node has taken the run over. Its old holder must do nothing more. */
export class Superseded extends Error {}

interface Row {
  seq: number;
  at: number;
  run: string | null;
  body: string;
}

const PAGE = 500;
const SELECT = "SELECT seq, at, run, body FROM events WHERE conversation = ?";

function toEvent({ seq, at, run, body }: Row): Event {
  const event: Event = JSON.parse(body);
  event.seq = seq;
  event.at = at;
  if (run) event.run = run;
  return event;
}

/** Adds to a conversation's log. A run writes as its `holder`, and fails if it is that no longer. */
export async function append(
  tx: Tx,
  conversation: string,
  bodies: EventBody[],
  holder?: Holder,
): Promise<Event[]> {
  const row = await tx.get<{ version: number; run: string | null; owner: string | null }>(
    `UPDATE conversations SET version = version + ?, updated_at = ? WHERE id = ?
     RETURNING version, run, owner`,
    bodies.length,
    tx.now,
    conversation,
  );
  if (!row || (holder && (row.run !== holder.run || row.owner !== holder.owner))) {
    throw new Superseded(`Conversation ${conversation} has another owner`);
  }
  const events: Event[] = [];
  let seq = row.version - bodies.length;
  for (const body of bodies) {
    await tx.run(
      "INSERT INTO events (conversation, seq, at, run, type, body) VALUES (?, ?, ?, ?, ?, ?)",
      conversation,
      ++seq,
      tx.now,
      holder?.run,
      body.type,
      JSON.stringify(body),
    );
    events.push({ seq, at: tx.now, run: holder?.run, ...body });
  }
  tx.notify({ type: "events", conversation });
  return events;
}

/** Up to `limit` events that follow `seq`. */
export async function eventsAfter(db: Queries, conversation: string, seq: number, limit: number) {
  const sql = `${SELECT} AND seq > ? ORDER BY seq LIMIT ?`;
  return (await db.all<Row>(sql, conversation, seq, limit)).map(toEvent);
}

export async function eventAt(db: Queries, conversation: string, seq: number) {
  const row = await db.get<Row>(`${SELECT} AND seq = ?`, conversation, seq);
  return row && toEvent(row);
}

/** A conversation's whole log, a page at a time. */
export async function* logOf(db: Queries, conversation: string): AsyncGenerator<Event> {
  for (let after: number | undefined = 0; after !== undefined; ) {
    const page = await eventsAfter(db, conversation, after, PAGE);
    yield* page;
    after = page[PAGE - 1]?.seq;
  }
}

const FOR_PROMPT = `${SELECT} AND seq >= ? AND seq <= ? AND type IN
  ('agent.message.created', 'agent.tool.started', 'agent.tool.finished') ORDER BY seq`;

/** The messages and tool calls from `from` to `to`, which is all that a prompt is made of. */
export async function promptEvents(db: Queries, conversation: string, from: number, to: number) {
  return (await db.all<Row>(FOR_PROMPT, conversation, from, to)).map(toEvent);
}

/** Up to `limit` message events that come before `seq`, the latest first. */
export async function messagesBefore(
  db: Queries,
  conversation: string,
  seq: number,
  limit: number,
) {
  const sql = `${SELECT} AND seq < ? AND type = 'agent.message.created' ORDER BY seq DESC LIMIT ?`;
  return (await db.all<Row>(sql, conversation, seq, limit)).map(toEvent);
}

/** Replaces what an event says, for an edit, a deletion or an erasure. Its place stays. */
export async function rewrite(tx: Tx, conversation: string, event: Event): Promise<void> {
  const { seq, at: _at, run: _run, ...body } = event;
  const sql = "UPDATE events SET body = ? WHERE conversation = ? AND seq = ?";
  await tx.run(sql, JSON.stringify(body), conversation, seq);
}
