import type { Ending, EventOf, Role } from "../protocol/index.ts";
import type { Param, Queries } from "./db.ts";
import type { Request } from "./runs.ts";
import { among, containing } from "./sql.ts";

/** A place in a listing that is ordered by a time and then by id, the latest first. */
export interface Mark {
  at: number;
  id: string;
}

/** A condition with its parameters, or something falsy to leave it out. */
type Condition = [sql: string, ...params: Param[]] | false | "" | undefined;

function where(...conditions: Condition[]) {
  const given = conditions.filter((condition) => Array.isArray(condition));
  return {
    sql: given.length > 0 ? `WHERE ${given.map(([sql]) => `(${sql})`).join(" AND ")}` : "",
    params: given.flatMap(([, ...params]) => params),
  };
}

/** Holds if one of the columns has these characters in it. */
function anyHolds(text: string | undefined, ...columns: string[]): Condition {
  if (!text) return undefined;
  const tests = columns.map((column) => `lower(${column}) LIKE lower(?) ESCAPE '!'`);
  return [tests.join(" OR "), ...columns.map(() => containing(text))];
}

interface ConversationFilter {
  id?: string;
  platform?: string;
  channel?: string;
  running?: boolean;
  /** Part of the name of the channel, or of the person in a DM; or else one of `ids`. */
  search?: { text: string; ids: string[] };
  before?: Mark;
  limit: number;
}

interface ConversationRow {
  id: string;
  channel: string;
  thread: string;
  firstAgent: string;
  agent: string | null;
  token: string | null;
  version: number;
  run: string | null;
  createdAt: number;
  updatedAt: number;
  platform: string;
  platformId: string;
  formerId: string | null;
  channelName: string | null;
  channelAgent: string | null;
  dmWith: string | null;
  first: string | null;
  last: string | null;
  finished: string | null;
}

/** No search by what was said gives more conversations. */
const MOST_FOUND = 50;
const CHANNEL_NAME = "coalesce(i.name, h.name)";
const NAMED_CHANNELS = "channels h LEFT JOIN identities i ON i.id = h.dm_with";

const outermost = (type: string, order: "ASC" | "DESC") =>
  `(SELECT body FROM events WHERE conversation = c.id AND type = '${type}'
    ORDER BY seq ${order} LIMIT 1)`;

function found({ text, ids }: NonNullable<ConversationFilter["search"]>): Condition {
  const named = where(anyHolds(text, CHANNEL_NAME, "h.platform_id"));
  // Padded, so that there is one statement to prepare, however many were found.
  // The text itself may be an id.
  const slots = [text, ...Array.from({ length: MOST_FOUND }, (_, index) => ids[index] ?? text)];
  return [
    `c.id IN ${among(slots)} OR c.channel IN (SELECT h.id FROM ${NAMED_CHANNELS} ${named.sql})`,
    ...slots,
    ...named.params,
  ];
}

/** Conversations by their latest activity, each with its first and last message. */
export async function listConversations(db: Queries, filter: ConversationFilter) {
  const { id, platform, channel, running, search, before, limit } = filter;
  const { sql, params } = where(
    id && ["c.id = ?", id],
    channel && ["c.channel = ?", channel],
    platform && ["(SELECT platform FROM channels WHERE id = c.channel) = ?", platform],
    running && ["c.id IN (SELECT id FROM conversations WHERE run IS NOT NULL)"],
    search && found(search),
    before && ["(c.updated_at, c.id) < (?, ?)", before.at, before.id],
  );
  // The page is chosen first, so that only its own logs are looked into.
  const rows = await db.all<ConversationRow>(
    `SELECT c.id, c.channel, c.thread, c.first_agent AS "firstAgent", c.agent, c.token, c.version,
       c.run, c.created_at AS "createdAt", c.updated_at AS "updatedAt", h.platform,
       h.platform_id AS "platformId", h.former_id AS "formerId", ${CHANNEL_NAME} AS "channelName",
       h.agent AS "channelAgent", h.dm_with AS "dmWith",
       ${outermost("agent.message.created", "ASC")} AS first,
       ${outermost("agent.message.created", "DESC")} AS last,
       ${outermost("agent.run.finished", "DESC")} AS finished
     FROM (
       SELECT c.* FROM conversations c ${sql} ORDER BY c.updated_at DESC, c.id DESC LIMIT ?
     ) AS c
     JOIN channels h ON h.id = c.channel LEFT JOIN identities i ON i.id = h.dm_with
     ORDER BY c.updated_at DESC, c.id DESC`,
    ...params,
    limit,
  );
  return rows.map((row) => ({
    ...row,
    first: bodyOf<"agent.message.created">(row.first)?.message,
    last: bodyOf<"agent.message.created">(row.last)?.message,
    finished: bodyOf<"agent.run.finished">(row.finished),
  }));
}

function bodyOf<Type extends "agent.message.created" | "agent.run.finished">(
  json: string | null,
): Omit<EventOf<Type>, "seq" | "at"> | undefined {
  return json === null ? undefined : JSON.parse(json);
}

interface RunFilter {
  conversation?: string;
  ending?: Ending;
  /** A run's id. */
  before?: string;
  limit: number;
}

interface RunRow {
  id: string;
  conversation: string;
  request: string;
  ending: Ending | null;
  startedAt: number;
  finishedAt: number | null;
  started: string | null;
  finished: string | null;
}

/** Runs, the latest first. */
export async function listRuns(db: Queries, { conversation, ending, before, limit }: RunFilter) {
  const { sql, params } = where(
    conversation && [
      "r.id IN (SELECT run FROM events WHERE conversation = ? AND type = 'agent.run.started')",
      conversation,
    ],
    ending && ["r.ending = ?", ending],
    before && ["r.id < ?", before],
  );
  const rows = await db.all<RunRow>(
    `SELECT r.id, r.conversation, r.request, r.ending, r.started_at AS "startedAt",
       r.finished_at AS "finishedAt",
       (SELECT body FROM events WHERE conversation = r.conversation AND seq >= r.first_seq
          AND type = 'agent.run.started' ORDER BY seq LIMIT 1) AS started,
       (SELECT body FROM events WHERE conversation = r.conversation AND seq = r.last_seq) AS finished
     FROM runs r ${sql} ORDER BY r.id DESC LIMIT ?`,
    ...params,
    limit,
  );
  return rows.map(({ started, finished, ...row }) => {
    const request: Request = JSON.parse(row.request);
    const start: { agent?: string } = JSON.parse(started ?? "{}");
    const { usage, error } = bodyOf<"agent.run.finished">(finished) ?? {};
    return { ...row, request, agent: start.agent, usage, error };
  });
}

export interface IdentityRow {
  id: string;
  person: string;
  name: string;
  role: Role | "blocked" | null;
  standing: "member" | "anonymous" | null;
  minute: number;
  sent: number;
}

/** Identities by the minute in which they last wrote, which is what `before.at` counts in. */
export function listIdentities(db: Queries, filter: { q?: string; before?: Mark; limit: number }) {
  const { q, before, limit } = filter;
  const { sql, params } = where(
    anyHolds(q, "name", "id"),
    before && ["(minute, id) < (?, ?)", before.at, before.id],
  );
  return db.all<IdentityRow>(
    `SELECT id, person, name, role, standing, minute, sent FROM identities ${sql}
     ORDER BY minute DESC, id DESC LIMIT ?`,
    ...params,
    limit,
  );
}

interface ChannelRow {
  id: string;
  platform: string;
  platformId: string;
  formerId: string | null;
  name: string | null;
  dmWith: string | null;
  channelAgent: string | null;
  admitted: number;
}

/** Channels, the newest first. */
export function listChannels(
  db: Queries,
  { q, dm, before, limit }: { q?: string; dm?: boolean; before?: string; limit: number },
) {
  const { sql, params } = where(
    anyHolds(q, CHANNEL_NAME, "h.platform_id"),
    dm !== undefined && [`h.dm_with IS ${dm ? "NOT" : ""} NULL`],
    before && ["h.id < ?", before],
  );
  return db.all<ChannelRow>(
    `SELECT h.id, h.platform, h.platform_id AS "platformId", h.former_id AS "formerId",
       ${CHANNEL_NAME} AS name, h.dm_with AS "dmWith", h.agent AS "channelAgent", h.admitted
     FROM ${NAMED_CHANNELS} ${sql} ORDER BY h.id DESC LIMIT ?`,
    ...params,
    limit,
  );
}

interface IgnoredRow {
  position: number;
  key: string;
  conversation: string | null;
  identity: string | null;
  name: string | null;
  reason: string;
  at: number;
}

/** Messages that got no answer, the latest first. Their text was never stored. */
export function listIgnored(
  db: Queries,
  filter: { conversation?: string; identity?: string; before?: number; limit: number },
) {
  const { conversation, identity, before, limit } = filter;
  const { sql, params } = where(
    ["state = 'ignored'"],
    conversation && ["conversation = ?", conversation],
    identity && ["identity = ?", identity],
    before !== undefined && ["position < ?", before],
  );
  return db.all<IgnoredRow>(
    `SELECT position, key, conversation, identity, name, reason, at
     FROM inbox LEFT JOIN identities ON identities.id = identity ${sql}
     ORDER BY position DESC LIMIT ?`,
    ...params,
    limit,
  );
}

/** Durations are taken from this many of a period's latest runs. */
const SAMPLE = 500;

/** The runs that started in a period. Their ids begin with the time, so the key finds them. */
export async function runsBetween(db: Queries, from: number, to: number) {
  const range = [from, to].map((time) => `run_${time.toString(36)}`);
  const counts = await db.get<{ runs: number; failed: number }>(
    `SELECT count(*) AS runs,
       count(CASE WHEN ending NOT IN ('answered', 'waiting', 'stopped') THEN 1 END) AS failed
     FROM runs WHERE id >= ? AND id < ?`,
    ...range,
  );
  const sample = await db.all<{ ms: number }>(
    `SELECT finished_at - started_at AS ms FROM runs
     WHERE id >= ? AND id < ? AND finished_at IS NOT NULL ORDER BY id DESC LIMIT ${SAMPLE}`,
    ...range,
  );
  return { runs: 0, failed: 0, ...counts, durations: sample.map(({ ms }) => ms) };
}

/** What waits for an admin, and whether any run has ever been answered. */
export async function tally(db: Queries, now: number) {
  const row = await db.get<Record<"approvals" | "pairings" | "undelivered" | "answered", number>>(
    `SELECT (SELECT count(*) FROM approvals WHERE state = 'pending') AS approvals,
       (SELECT count(*) FROM codes WHERE kind = 'pairing' AND expires_at > ?) AS pairings,
       (SELECT count(*) FROM outbox WHERE state = 'failed') AS undelivered,
       (SELECT count(*) FROM (SELECT 1 FROM runs WHERE ending = 'answered' LIMIT 1) AS one) AS answered`,
    now,
  );
  return { approvals: 0, pairings: 0, undelivered: 0, answered: 0, ...row };
}
