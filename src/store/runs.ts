import {
  type Address,
  type Author,
  type Ending,
  identityOf,
  type Role,
} from "../protocol/index.ts";
import type { Queries, Tx } from "./db.ts";

/** On whose behalf a run works and where it answers. It is carried unchanged into child runs. */
export interface Request {
  requester: Author;
  address: Address;
  replyTo?: string;
  /** From `meta.tools`: the only tools that may be used. */
  tools?: string[];
  parent?: string;
  /** The id of a call that has been approved. */
  approved?: string;
  /** How many handoffs led here, on this hub and on others. */
  hops?: number;
  /** From `meta.role`: the highest role that the run may have. */
  ceiling?: Role;
  /** The handoff that the run works on. */
  handoff?: string;
  /** Where the requester spoke, if the run answers elsewhere. Role and budget are that place's. */
  origin?: { address: Address; channel: string };
  /** Its reply goes to the agent that asked, and is not posted. Cards and files still are. */
  quiet?: true;
}

export interface StoredRun {
  id: string;
  conversation: string;
  request: Request;
  firstSeq: number;
  lastSeq: number | null;
  crashes: number;
  stopped: number;
  ending: Ending | null;
  startedAt: number;
  finishedAt: number | null;
}

export async function getRun(db: Queries, id: string): Promise<StoredRun | undefined> {
  const row = await db.get<Omit<StoredRun, "request"> & { request: string }>(
    `SELECT id, conversation, request, first_seq AS "firstSeq", last_seq AS "lastSeq", crashes,
       stopped, ending, started_at AS "startedAt", finished_at AS "finishedAt"
     FROM runs WHERE id = ?`,
    id,
  );
  return row && { ...row, request: JSON.parse(row.request) };
}

export async function insertRun(
  tx: Tx,
  run: Pick<StoredRun, "id" | "conversation" | "request" | "firstSeq">,
): Promise<void> {
  await tx.run(
    `INSERT INTO runs (id, conversation, parent, identity, request, first_seq, started_at)
     VALUES (?, ?, ?, ?, ?, ?, ?)`,
    run.id,
    run.conversation,
    run.request.parent,
    identityOf(run.request.requester),
    JSON.stringify(run.request),
    run.firstSeq,
    tx.now,
  );
}

/** Gives a conversation to a run and a node, or frees it. */
export async function hold(tx: Tx, conversation: string, run: string | null, owner: string | null) {
  await tx.run(
    "UPDATE conversations SET run = ?, owner = ? WHERE id = ?",
    run,
    owner,
    conversation,
  );
}

/** Leaves this node's unfinished runs for another, which will not count that as a crash. */
export async function releaseRuns(tx: Tx, owner: string): Promise<void> {
  await tx.run("UPDATE conversations SET owner = NULL WHERE owner = ? AND run IS NOT NULL", owner);
}

export async function countCrash(tx: Tx, id: string): Promise<void> {
  await tx.run("UPDATE runs SET crashes = crashes + 1 WHERE id = ?", id);
}

export async function endRun(tx: Tx, id: string, ending: Ending, lastSeq: number): Promise<void> {
  const sql = "UPDATE runs SET ending = ?, last_seq = ?, finished_at = ? WHERE id = ?";
  await tx.run(sql, ending, lastSeq, tx.now, id);
}

/** Asks a run to stop, wherever it is running and even if it is resumed later. */
export async function stopRun(tx: Tx, run: string): Promise<void> {
  await tx.run("UPDATE runs SET stopped = 1 WHERE id = ?", run);
  tx.notify({ type: "stop", run });
}

/** The runs in progress that an identity has asked for in a channel. */
export function runsOf(db: Queries, channel: string, identity: string) {
  return db.all<{ conversation: string }>(
    `SELECT r.conversation FROM conversations c JOIN runs r ON r.id = c.run
     WHERE c.run IS NOT NULL AND c.channel = ? AND r.identity = ?`,
    channel,
    identity,
  );
}

export async function isAlive(db: Queries, node: string): Promise<boolean> {
  return (await db.get("SELECT 1 FROM nodes WHERE id = ?", node)) !== undefined;
}

/** Unfinished runs that no living node holds. `crashes` includes the one that a claim will count. */
export function unheldRuns(db: Queries) {
  return db.all<{ conversation: string; crashes: number; stopped: number }>(
    `SELECT c.id AS conversation, r.stopped,
       r.crashes + CASE WHEN c.owner IS NULL THEN 0 ELSE 1 END AS crashes
     FROM conversations c JOIN runs r ON r.id = c.run
     WHERE c.run IS NOT NULL
       AND (c.owner IS NULL OR c.owner NOT IN (SELECT id FROM nodes))
     ORDER BY crashes`,
  );
}

/** The runs that a node holds and has been asked to stop. */
export async function stoppedRuns(db: Queries, node: string): Promise<string[]> {
  const rows = await db.all<{ id: string }>(
    `SELECT r.id FROM conversations c JOIN runs r ON r.id = c.run
     WHERE c.run IS NOT NULL AND c.owner = ? AND r.stopped = 1`,
    node,
  );
  return rows.map((row) => row.id);
}
