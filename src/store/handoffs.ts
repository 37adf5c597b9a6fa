import { type Address, identityOf } from "../protocol/index.ts";
import type { Conversation } from "./conversations.ts";
import type { Param, Queries, Tx } from "./db.ts";
import type { Letter } from "./outbox.ts";
import type { Request } from "./runs.ts";
import { containing } from "./sql.ts";

export type HandoffEnding = "resolved" | "failed" | "timed_out" | "stopped";

/** Work that has left its conversation, and whose ending is owed to it. */
export interface Handoff {
  id: string;
  kind: "ask" | "channel" | "person";
  state: "open" | HandoffEnding;
  conversation: string;
  run: string;
  /** The conversation of this hub in which it is worked on. */
  linked: string | null;
  at: number;
  dueAt: number;
  work: Work;
}

/** A message that is relayed. */
export type Relayed = Pick<Letter, "text" | "quotes">;

export interface Work {
  /** The agent that passed it on, and the agent or destination that it went to. */
  from: string;
  to: string;
  /** The question or the brief. */
  reason: string;
  /** Of the run that passed it on, with this hop counted. */
  request: Request & { hops: number };
  /** Our id for the channel of that run. */
  channel: string;
  /** It goes to a thread in another channel, whose address is `there` once it is open. */
  away?: true;
  there?: Address;
  /** What is to be relayed as soon as that thread is open. */
  held?: Relayed[];
  /** The outcome that waits for a member to send it, and the id of the letter that shows it. */
  proposed?: { outcome: string; hops: number; card: string };
  /** It goes to another hub, where its conversation has this id once it is open. */
  remote?: { id?: string };
  /** The answer, or why there is none. */
  outcome?: string;
  /** The identities whose words are in that outcome, or in the proposed one. */
  authors?: string[];
}

async function select(db: Queries, where: string, ...params: Param[]): Promise<Handoff[]> {
  const rows = await db.all<Omit<Handoff, "work"> & { work: string }>(
    `SELECT id, kind, state, conversation, run, linked, at, due_at AS "dueAt", work
     FROM handoffs WHERE ${where}`,
    ...params,
  );
  return rows.map((row) => ({ ...row, work: JSON.parse(row.work) }));
}

export async function insertHandoff(tx: Tx, handoff: Handoff): Promise<void> {
  await tx.run(
    `INSERT INTO handoffs (id, kind, state, conversation, run, identity, linked, work, at, due_at)
     VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`,
    handoff.id,
    handoff.kind,
    handoff.state,
    handoff.conversation,
    handoff.run,
    identityOf(handoff.work.request.requester),
    handoff.linked,
    JSON.stringify(handoff.work),
    handoff.at,
    handoff.dueAt,
  );
}

/** Stores the changes to a handoff that `lockHandoff` gave. */
export async function saveHandoff(tx: Tx, { id, state, linked, work, dueAt }: Handoff) {
  const sql = "UPDATE handoffs SET state = ?, linked = ?, work = ?, due_at = ? WHERE id = ?";
  await tx.run(sql, state, linked, JSON.stringify(work), dueAt, id);
}

export async function getHandoff(db: Queries, id: string): Promise<Handoff | undefined> {
  return (await select(db, "id = ?", id))[0];
}

/** Reads a handoff and keeps other transactions from changing it. */
export async function lockHandoff(tx: Tx, id: string): Promise<Handoff | undefined> {
  return (await select(tx, "id = ? FOR UPDATE", id))[0];
}

export function handoffsOfRun(db: Queries, run: string) {
  return select(db, "run = ? ORDER BY at, id", run);
}

/** The open handoffs that began in a conversation. */
export function openFrom(db: Queries, conversation: string) {
  return select(db, "conversation = ? AND state = 'open' ORDER BY at", conversation);
}

/** The open handoffs that began anywhere in a channel. */
export function openFromChannel(db: Queries, channel: string) {
  const origin = "(SELECT channel FROM conversations c WHERE c.id = handoffs.conversation)";
  return select(db, `state = 'open' AND ${origin} = ? ORDER BY at`, channel);
}

/** The open handoff that is worked on in a conversation. There is at most one. */
export async function openIn(db: Queries, conversation: string): Promise<Handoff | undefined> {
  return (await select(db, "linked = ? AND state = 'open'", conversation))[0];
}

/** The channels whose main line an open handoff has taken, for want of threads. */
export function takenMainLines(db: Queries) {
  return db.all<Pick<Conversation, "platform" | "platformId" | "formerId" | "thread">>(
    `SELECT h.platform, h.platform_id AS "platformId", h.former_id AS "formerId", c.thread
     FROM handoffs o JOIN conversations c ON c.id = o.linked JOIN channels h ON h.id = c.channel
     WHERE o.state = 'open' AND c.thread = ''`,
  );
}

/** The open handoff with the earliest deadline. */
export async function firstDue(db: Queries): Promise<Handoff | undefined> {
  return (await select(db, "state = 'open' ORDER BY due_at LIMIT 1"))[0];
}

/** The open questions to other hubs. */
export function openRemote(db: Queries) {
  return select(db, "state = 'open' AND kind = 'ask' AND linked IS NULL");
}

export function handoffsOf(db: Queries, identity: string) {
  return select(db, "identity = ? ORDER BY at", identity);
}

/** Drops an identity's words from other people's handoffs: what is held, proposed or the outcome. */
export async function dropWordsOf(tx: Tx, identity: string): Promise<void> {
  const named = containing(JSON.stringify(identity));
  for (const handoff of await select(tx, "work LIKE ? ESCAPE '!' FOR UPDATE", named)) {
    const { work } = handoff;
    work.held &&= work.held.filter(({ quotes }) => !quotes?.includes(identity));
    if (work.authors?.includes(identity)) {
      work.proposed = undefined;
      work.outcome &&= "[Erased]";
    }
    await saveHandoff(tx, handoff);
  }
}

export async function dropHandoffsOf(tx: Tx, identity: string): Promise<void> {
  await tx.run("DELETE FROM handoffs WHERE identity = ?", identity);
}

/** Forgets up to `limit` handoffs that ended before a time. Their events and audit entries stay. */
export function pruneHandoffs(tx: Tx, before: number, limit: number): Promise<number> {
  return tx.run(
    `DELETE FROM handoffs WHERE id IN (SELECT id FROM handoffs
       WHERE state IN ('resolved', 'failed', 'timed_out', 'stopped') AND due_at < ? LIMIT ?)`,
    before,
    limit,
  );
}
