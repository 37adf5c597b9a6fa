import type { Address, Post, Target } from "../protocol/index.ts";
import type { Queries, Tx } from "./db.ts";

/** Something that the hub owes a chat. It may take several of the platform's messages. */
export type Letter = {
  /** Posting an id again does nothing. A run's final letter has the run's id. */
  id?: string;
  conversation?: string;
  run?: string;
  to: Address | { platform: string; target: Target };
  /** Markdown, of any length. */
  text: string;
  /** Sent after the text. The blob is read with the letter's conversation. */
  file?: { blob: string; name: string; mime: string };
  /** An earlier letter, whose message is edited instead of posting a new one. */
  replaces?: string;
  /** Whose words or names it holds, for an erasure: identities, or a channel's id for anyone's. */
  quotes?: string[];
  /** For the poster's own use when the letter is settled. */
  tag?: string;
} & Pick<
  Post,
  "requester" | "replyTo" | "speaker" | "buttons" | "mentions" | "privateTo" | "opensThread"
>;

/** A message of ours on a platform. */
export interface Placed {
  address: Address;
  key: string;
  /** Missing while it is unknown whether the message was made. */
  id?: string;
  /** When it was first tried, as long as it has no id. */
  since?: number;
  /** The name that it was posted under, which no edit can change. */
  speaker?: string;
  /** It is a native stream that may still be open. */
  stream?: true;
  /** It can only be removed. */
  stale?: true;
}

/** How far a letter has come. */
export interface Progress {
  /** Where it really goes, once that has been looked up or has moved. */
  address?: Address;
  /** One message for each finished part. */
  done: Placed[];
  /** A preview's or a replaced letter's messages, which the next parts take over. */
  spare: Placed[];
  /** The thread that the first part opened. */
  thread?: string;
  /** The parts whose formatting was refused. */
  plain?: number[];
  /** Said instead of a file that cannot be sent. */
  apology?: string;
}

/** A letter that is still to be sent. */
export interface Owed {
  id: string;
  position: number;
  lane: string;
  letter: Letter;
  progress: Progress;
  at: number;
  owedFrom: number;
  /** Another node may hold an earlier letter of the lane. */
  behind: boolean;
}

/** What the console and the API show of a letter. */
export interface DeliveryRecord {
  position: number;
  id: string;
  conversation: string | null;
  run: string | null;
  platform: string;
  state: "pending" | "delivered" | "failed";
  error: string | null;
  at: number;
  settledAt: number | null;
}

/** Newest first. For the next page, pass the last record's `position` as `before`. */
export interface Page {
  before?: number;
  limit?: number;
}

/** A row of the outbox, and the node that claims it. */
export interface Held {
  id: string;
  owner: string;
}

type OwedRow = Omit<Owed, "letter" | "progress" | "behind"> & {
  letter: string;
  progress: string | null;
};

const OWED = `id, position, lane, letter, progress, at, owed_from AS "owedFrom"`;
const RECORD = `position, id, conversation, run, platform, state, error, at,
  settled_at AS "settledAt"`;

/** Names one chat, thread or topic. */
export function laneOf(to: Letter["to"]): string {
  const place = "target" in to ? to.target : to;
  if ("user" in place) return `${to.platform} @${place.user}`;
  return `${to.platform} ${place.channel} ${place.thread ?? ""}`;
}

function progressOf(stored: string | null): Progress {
  return stored === null ? { done: [], spare: [] } : JSON.parse(stored);
}

function owedOf(row: OwedRow): Owed {
  return {
    ...row,
    letter: JSON.parse(row.letter),
    progress: progressOf(row.progress),
    behind: true,
  };
}

/**
 * Stores a letter, unless its id is taken. The one statement also brings back all that sending
 * needs to know: the preview's messages, and whether another node is ahead in the lane.
 */
export async function addLetter(tx: Tx, held: Held, letter: Letter): Promise<Owed | undefined> {
  const lane = laneOf(letter.to);
  const row = await tx.get<{ position: number; progress: string | null; ahead: number | null }>(
    `INSERT INTO outbox (id, conversation, run, platform, lane, state, owner, letter, at, owed_from)
     VALUES (?, ?, ?, ?, ?, 'pending', ?, ?, ?, ?)
     ON CONFLICT (id) DO UPDATE SET
       position = excluded.position, platform = excluded.platform, lane = excluded.lane,
       state = 'pending', owner = excluded.owner, letter = excluded.letter,
       at = excluded.at, owed_from = excluded.owed_from
     WHERE outbox.state = 'preview'
     RETURNING position, progress, (
       SELECT 1 FROM outbox AS other
       WHERE other.lane = ? AND other.state = 'pending' AND other.owner <> ? LIMIT 1
     ) AS ahead`,
    held.id,
    letter.conversation,
    letter.run,
    letter.to.platform,
    lane,
    held.owner,
    JSON.stringify(letter),
    tx.now,
    tx.now,
    lane,
    held.owner,
  );
  return (
    row && {
      id: held.id,
      position: row.position,
      lane,
      letter,
      progress: progressOf(row.progress),
      at: tx.now,
      owedFrom: tx.now,
      behind: row.ahead !== null,
    }
  );
}

/** Takes over the pending letters of dead nodes: a platform's, and any from before `overdue`. */
export async function adoptLetters(
  tx: Tx,
  owner: string,
  which: { platform?: string; overdue: number },
): Promise<Owed[]> {
  const rows = await tx.all<OwedRow>(
    `UPDATE outbox SET owner = ? WHERE state = 'pending' AND position IN (
       SELECT position FROM outbox
       WHERE state = 'pending' AND (platform = ? OR owed_from < ?)
         AND owner <> ? AND owner NOT IN (SELECT id FROM nodes)
       FOR UPDATE SKIP LOCKED
     ) RETURNING ${OWED}`,
    owner,
    which.platform,
    which.overdue,
    owner,
  );
  return rows.map(owedOf);
}

/** Makes a failed letter pending again, with a new deadline. */
export async function reviveLetter(tx: Tx, { id, owner }: Held): Promise<Owed | undefined> {
  const row = await tx.get<OwedRow>(
    `UPDATE outbox SET state = 'pending', owner = ?, owed_from = ?, error = NULL, settled_at = NULL
     WHERE id = ? AND state = 'failed' RETURNING ${OWED}`,
    owner,
    tx.now,
    id,
  );
  return row && owedOf(row);
}

/** Whether another node still has to send an earlier letter of the lane. */
export async function isBehind(
  db: Queries,
  owner: string,
  owed: Pick<Owed, "lane" | "position">,
): Promise<boolean> {
  const row = await db.get(
    `SELECT 1 FROM outbox
     WHERE lane = ? AND state = 'pending' AND position < ? AND owner <> ? LIMIT 1`,
    owed.lane,
    owed.position,
    owner,
  );
  return row !== undefined;
}

export async function holdsLetter(db: Queries, { id, owner }: Held): Promise<boolean> {
  const row = await db.get(
    "SELECT 1 FROM outbox WHERE id = ? AND owner = ? AND state IN ('preview', 'pending')",
    id,
    owner,
  );
  return row !== undefined;
}

export async function findLetter(db: Queries, id: string) {
  const row = await db.get<{
    state: DeliveryRecord["state"] | "preview";
    lane: string;
    progress: string | null;
  }>("SELECT state, lane, progress FROM outbox WHERE id = ?", id);
  return row && { ...row, progress: progressOf(row.progress) };
}

/** Gives false if the letter is no longer this node's. */
export async function saveProgress(tx: Tx, held: Held, progress: Progress): Promise<boolean> {
  const changed = await tx.run(
    "UPDATE outbox SET progress = ? WHERE id = ? AND owner = ? AND state = 'pending'",
    JSON.stringify(progress),
    held.id,
    held.owner,
  );
  return changed > 0;
}

/** Keeps the messages and drops the text. Gives false if the letter is no longer this node's. */
export async function markDelivered(tx: Tx, held: Held, owed: Owed): Promise<boolean> {
  const { done, thread } = owed.progress;
  const progress = JSON.stringify({ done, thread, spare: [] } satisfies Progress);
  const changed = await tx.run(
    `UPDATE outbox SET state = 'delivered', letter = NULL, progress = ?, settled_at = ?
     WHERE id = ? AND owner = ? AND state = 'pending'`,
    progress,
    tx.now,
    held.id,
    held.owner,
  );
  // The first letter may be replaced again, and then it is these messages that are meant.
  if (changed > 0 && owed.letter.replaces) {
    await tx.run(
      "UPDATE outbox SET progress = ? WHERE id = ? AND state = 'delivered'",
      progress,
      owed.letter.replaces,
    );
  }
  return changed > 0;
}

/** Keeps the letter for a retry. Gives false if it is no longer this node's. */
export async function markFailed(tx: Tx, held: Held, owed: Owed, error: string): Promise<boolean> {
  const changed = await tx.run(
    `UPDATE outbox SET state = 'failed', progress = ?, error = ?, settled_at = ?
     WHERE id = ? AND owner = ? AND state = 'pending'`,
    JSON.stringify(owed.progress),
    error,
    tx.now,
    held.id,
    held.owner,
  );
  return changed > 0;
}

/** Takes over the preview of a resumed run. Gives nothing if the run has its final letter. */
export async function adoptPreview(tx: Tx, { id, owner }: Held): Promise<Placed[] | undefined> {
  const row = await tx.get<{ progress: string | null }>(
    "UPDATE outbox SET owner = ? WHERE id = ? AND state = 'preview' RETURNING progress",
    owner,
    id,
  );
  return row && progressOf(row.progress).spare;
}

/** Stores a preview's messages. Gives false if the run is no longer this node's. */
export async function savePreview(
  tx: Tx,
  held: Held,
  preview: { conversation: string; address: Address; messages: Placed[] },
): Promise<boolean> {
  const changed = await tx.run(
    `INSERT INTO outbox (id, conversation, run, platform, lane, state, owner, progress, at, owed_from)
     VALUES (?, ?, ?, ?, ?, 'preview', ?, ?, ?, ?)
     ON CONFLICT (id) DO UPDATE SET progress = excluded.progress
     WHERE outbox.owner = excluded.owner AND outbox.state IN ('preview', 'pending')`,
    held.id,
    preview.conversation,
    held.id,
    preview.address.platform,
    laneOf(preview.address),
    held.owner,
    JSON.stringify({ done: [], spare: preview.messages } satisfies Progress),
    tx.now,
    tx.now,
  );
  return changed > 0;
}

function bounds({ before = Number.MAX_SAFE_INTEGER, limit = 50 }: Page) {
  return [before, Math.max(1, Math.min(limit, 500))];
}

export function failedDeliveries(db: Queries, page: Page = {}): Promise<DeliveryRecord[]> {
  return db.all(
    `SELECT ${RECORD} FROM outbox WHERE state = 'failed' AND position < ?
     ORDER BY position DESC LIMIT ?`,
    ...bounds(page),
  );
}

/** What became of a conversation's letters, or of those of one run in it. */
export function deliveriesOf(
  db: Queries,
  of: { conversation: string; run?: string },
  page: Page = {},
): Promise<DeliveryRecord[]> {
  return db.all(
    `SELECT ${RECORD} FROM outbox
     WHERE conversation = ? AND coalesce(run, '') = coalesce(?, run, '')
       AND state <> 'preview' AND position < ?
     ORDER BY position DESC LIMIT ?`,
    of.conversation,
    of.run,
    ...bounds(page),
  );
}

/** Forgets a conversation's undelivered letters, which are the only ones that hold text. */
export async function eraseLetters(tx: Tx, conversation: string): Promise<void> {
  await tx.run("DELETE FROM outbox WHERE conversation = ? AND letter IS NOT NULL", conversation);
}

/** Forgets up to `limit` rows from before that time that are not pending, and gives how many. */
export function pruneLetters(tx: Tx, before: number, limit = 1000): Promise<number> {
  return tx.run(
    `DELETE FROM outbox WHERE owed_from < ? AND position IN (
       SELECT position FROM outbox WHERE state <> 'pending' AND owed_from < ?
       ORDER BY position LIMIT ?
     )`,
    before,
    before,
    limit,
  );
}
