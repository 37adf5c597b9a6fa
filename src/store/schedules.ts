import {
  type Address,
  type Author,
  type ErrorShape,
  identityOf,
  type Role,
} from "../protocol/index.ts";
import type { Param, Queries, Tx } from "./db.ts";

/** What is to be done, when and for whom. */
export interface Job {
  when: string;
  timezone: string;
  missed: "run" | "skip";
  prompt: string;
  owner: Author;
  agent?: string;
  /** The limits of the request that made it. */
  tools?: string[];
  ceiling?: Role;
  /** The destination as it was named, if it was: `platform:id`. */
  channel?: string;
  topic?: string;
}

/** How an occurrence ended. */
export interface Last {
  /** When it was due. */
  at: number;
  status: "succeeded" | "waiting" | "stopped" | "missed" | "failed";
  /** How long people are waited for. */
  until?: number;
  error?: ErrorShape;
  conversation?: string;
  run?: string;
}

export interface Destination {
  /** Our id for the address's channel. */
  channel: string;
  address: Address;
}

export interface Schedule {
  position: number;
  id: string;
  source: "config" | "api" | "chat";
  token: string | null;
  job: Job;
  /** Missing until a configured destination has been found. */
  to?: Destination;
  paused: boolean;
  nextAt: number | null;
  /** The conversation of the occurrence in progress. */
  running: string | null;
  last?: Last;
  /** The latest result has not reached the chat yet. */
  posting: boolean;
  skipped: number;
}

type Row = Omit<Schedule, "job" | "to" | "paused" | "last" | "posting"> &
  Record<"channel" | "address" | "platformId" | "last" | "letter", string | null> & {
    job: string;
    paused: number;
  };

const DUE = "s.paused = 0 AND s.channel IS NOT NULL AND s.next_at IS NOT NULL";
/** As many of an owner's finished jobs are kept, to show how they ended. */
const KEPT_FINISHED = 20;

async function select(db: Queries, where: string, ...params: Param[]): Promise<Schedule[]> {
  const rows = await db.all<Row>(
    `SELECT s.position, s.id, s.source, s.token, s.job, s.channel, s.address, s.paused,
       s.next_at AS "nextAt", s.running, s.last, s.skipped,
       (SELECT platform_id FROM channels WHERE id = s.channel) AS "platformId",
       (SELECT state FROM outbox WHERE id = s.last_run) AS letter
     FROM schedules s WHERE ${where}`,
    ...params,
  );
  return rows.map(({ channel, address, platformId, letter, ...row }) => ({
    ...row,
    job: JSON.parse(row.job),
    // The channel's own row knows if it has moved.
    to:
      channel && address
        ? { channel, address: { ...JSON.parse(address), channel: platformId } }
        : undefined,
    paused: row.paused === 1,
    last: row.last ? JSON.parse(row.last) : undefined,
    posting: letter === "pending",
  }));
}

async function count(db: Queries, where: string, ...params: Param[]): Promise<number> {
  const sql = `SELECT count(*) AS count FROM schedules WHERE ${where}`;
  return (await db.get<{ count: number }>(sql, ...params))?.count ?? 0;
}

export async function lockSchedule(tx: Tx, id: string): Promise<Schedule | undefined> {
  return (await select(tx, "s.id = ? FOR UPDATE OF s", id))[0];
}

/** The most overdue jobs that no other node is taking. */
export function lockDue(tx: Tx, limit: number) {
  const where = `${DUE} AND s.next_at <= ? ORDER BY s.next_at LIMIT ? FOR UPDATE OF s SKIP LOCKED`;
  return select(tx, where, tx.now, limit);
}

export async function nextDue(db: Queries): Promise<number | undefined> {
  const sql = `SELECT s.next_at AS at FROM schedules s WHERE ${DUE} ORDER BY s.next_at LIMIT 1`;
  return (await db.get<{ at: number }>(sql))?.at;
}

export function countRunning(db: Queries) {
  return count(db, "running IS NOT NULL");
}

export function configuredSchedules(db: Queries) {
  return select(db, "s.source = 'config'");
}

export type Whose = { by: "owner" | "token" | "channel"; is: string };

/** Newest first. */
export function listSchedules(
  db: Queries,
  whose: Whose | undefined,
  { before = Number.MAX_SAFE_INTEGER, limit = 2 ** 31 - 1 } = {},
) {
  const page = "s.position < ? ORDER BY s.position DESC LIMIT ?";
  return whose
    ? select(db, `s.${whose.by} = ? AND ${page}`, whose.is, before, limit)
    : select(db, page, before, limit);
}

/** Holds off other transactions that count what an owner has. A token may have no row yet. */
async function lockOwner(tx: Tx, owner: Author): Promise<string> {
  const id = identityOf(owner);
  await tx.run(
    `INSERT INTO identities (id, person, name) VALUES (?, ?, ?)
     ON CONFLICT (id) DO UPDATE SET name = identities.name`,
    id,
    id,
    owner.name,
  );
  return id;
}

/** Counts an owner's jobs that have a next time, and holds off others who would add one. */
export async function lockAndCount(tx: Tx, owner: Author): Promise<number> {
  const id = await lockOwner(tx, owner);
  return count(tx, "owner = ? AND next_at IS NOT NULL AND source <> 'config'", id);
}

export async function pruneFinished(tx: Tx, owner: string): Promise<void> {
  await tx.run(
    `DELETE FROM schedules WHERE position IN (
       SELECT position FROM schedules
       WHERE owner = ? AND next_at IS NULL AND running IS NULL AND source <> 'config'
       ORDER BY position DESC LIMIT 1000 OFFSET ${KEPT_FINISHED}
     )`,
    owner,
  );
}

/** Stores a job, or changes the one of that id, which keeps its pause and its past. */
export async function putSchedule(
  tx: Tx,
  { id, source, job, to, nextAt }: Pick<Schedule, "id" | "source" | "job" | "to" | "nextAt">,
): Promise<void> {
  await tx.run(
    `INSERT INTO schedules (id, source, owner, token, job, channel, address, next_at)
     VALUES (?, ?, ?, ?, ?, ?, ?, ?)
     ON CONFLICT (id) DO UPDATE SET owner = excluded.owner, token = excluded.token,
       job = excluded.job, channel = excluded.channel, address = excluded.address,
       next_at = excluded.next_at`,
    id,
    source,
    identityOf(job.owner),
    job.owner.platform === "api" ? job.owner.id.split("/")[0] : null,
    JSON.stringify(job),
    to?.channel,
    to && JSON.stringify(to.address),
    nextAt,
  );
  tx.notify({ type: "due" });
}

/** Stores how far a job has come. Lock it first. */
export async function saveState(tx: Tx, schedule: Schedule): Promise<void> {
  const { id, paused, nextAt, running, last, skipped } = schedule;
  await tx.run(
    `UPDATE schedules SET paused = ?, next_at = ?, running = ?, last = ?, last_run = ?, skipped = ?
     WHERE id = ?`,
    Number(paused),
    nextAt,
    running,
    JSON.stringify(last),
    last?.run,
    skipped,
    id,
  );
}

/** Gives true once a day for a job, and for at most `most` jobs of one owner. */
export async function claimAlert(tx: Tx, { id, job }: Schedule, day: string, most: number) {
  const owner = await lockOwner(tx, job.owner);
  if ((await count(tx, "owner = ? AND alerted_on = ?", owner, day)) >= most) return false;
  const sql = "UPDATE schedules SET alerted_on = ? WHERE id = ? AND coalesce(alerted_on, '') <> ?";
  return (await tx.run(sql, day, id, day)) > 0;
}

export async function dropSchedule(tx: Tx, id: string): Promise<void> {
  await tx.run("DELETE FROM schedules WHERE id = ?", id);
}
