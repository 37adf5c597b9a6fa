import { type Event, identityOf, textOf } from "../protocol/index.ts";
import { type Audience, type Place, scopeOf } from "./audience.ts";
import { getConversation } from "./conversations.ts";
import type { Queries, Tx } from "./db.ts";
import { promptEvents } from "./events.ts";
import { getRun } from "./runs.ts";
import { among } from "./sql.ts";
import { wordsIn, wordsSought } from "./words.ts";

/** The most of one conversation that is indexed in one go. */
const EVENTS = 500;
const BATCH_PASSAGES = 200;
/** A longer exchange is kept in pieces, each of which fits an embedding model. */
const PIECE = /.{1,4000}(?=\s|$)|.{1,4000}/gsu;
/** A longer answer is worth finding, whatever it answers. */
const SMALL_TALK_CHARACTERS = 160;

/** A message and the answer to it, as recall finds them. */
interface Passage {
  seq: number;
  lastSeq: number;
  at: number;
  run: string | undefined;
  identity: string;
  agent: string;
  name: string;
  question: string;
  answer: string;
  usedTools: boolean;
}

/** A passage's id, and its terms. */
type Entry = [number | undefined, string];

interface Behind extends Place {
  id: string;
  version: number;
  indexedTo: number;
  run: string | null;
}

/**
 * A word as the index holds it. Each scope has its own copy of a word, so that a search reads
 * nothing of the others. Hashes may collide, so a search checks the scope and the text afterwards.
 */
export function termOf(word: string, scope = ""): string {
  return `${fingerprint(word)}z${scope && fingerprint(scope)}`;
}

/** FNV-1a, in digits that never include `z`. */
function fingerprint(text: string): string {
  let hash = 0x811c9dc5;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193);
  return (hash >>> 2).toString(32);
}

/** Up to `limit` conversations with finished exchanges that are not indexed: an audience's, or any. */
export async function unindexed(db: Queries, limit: number, audience?: Audience) {
  const scopes = audience?.sees ?? [];
  const rows = await db.all<{ id: string }>(
    `SELECT c.id FROM conversations c CROSS JOIN channels h
     WHERE c.indexed_to < c.version AND h.id = c.channel
       AND (c.run IS NULL OR c.indexed_to + 1 < (SELECT first_seq FROM runs WHERE id = c.run))
       ${audience ? `AND coalesce(h.dm_with, h.id) IN ${among(scopes)}` : ""} LIMIT ?`,
    ...scopes,
    limit,
  );
  return rows.map(({ id }) => id).sort();
}

/** Indexes the next stretch of each conversation, short of its run in progress. */
export async function indexConversations(tx: Tx, ids: string[]): Promise<void> {
  const entries: Entry[] = [];
  for (const id of ids) {
    entries.push(...(await indexNext(tx, id)));
    if (entries.length >= BATCH_PASSAGES) break;
  }
  await enter(tx, entries);
}

async function indexNext(tx: Tx, id: string): Promise<Entry[]> {
  const it = await tx.get<Behind>(
    `SELECT c.id, c.channel, c.thread, c.private_thread AS "privateThread", h.dm_with AS "dmWith",
       c.home_thread AS "homeThread", c.version, c.indexed_to AS "indexedTo", c.run
     FROM conversations c JOIN channels h ON h.id = c.channel WHERE c.id = ? FOR UPDATE OF c`,
    id,
  );
  if (!it) return [];
  const running = it.run ? await getRun(tx, it.run) : undefined;
  const end = running ? running.firstSeq - 1 : it.version;
  let to = Math.min(end, it.indexedTo + EVENTS);
  const passages = passagesOf(await promptEvents(tx, id, it.indexedTo + 1, to));
  // The last one may go on past the stretch, so it opens the next.
  if (to < end && passages.length > 1) to = (passages.pop()?.seq ?? to) - 1;
  await tx.run("UPDATE conversations SET indexed_to = ? WHERE id = ?", to, id);
  return keep(tx, it, passages);
}

/** Brings recall in line with an event that was rewritten. The conversation must be locked. */
export async function reindex(tx: Tx, id: string, seq: number): Promise<void> {
  const old = await tx.get<{ seq: number; lastSeq: number }>(
    `SELECT seq, last_seq AS "lastSeq" FROM passages WHERE conversation = ? AND seq <= ?
     ORDER BY seq DESC LIMIT 1`,
    id,
    seq,
  );
  const from = old && old.lastSeq >= seq ? old.seq : seq;
  await dropPassages(tx, id, from, from);
  const row = await tx.get<{ last: number }>(
    "SELECT indexed_to AS last FROM conversations WHERE id = ?",
    id,
  );
  const to = Math.min(row?.last ?? 0, from + EVENTS);
  const [passage] = passagesOf(await promptEvents(tx, id, from, to));
  const conversation = await getConversation(tx, id);
  if (conversation && passage?.seq === from)
    await enter(tx, await keep(tx, conversation, [passage]));
}

/** Removes the passages that start in a stretch of a conversation, with their index entries. */
export async function dropPassages(tx: Tx, conversation: string, from: number, to: number) {
  const dropped = await tx.all<{ id: number }>(
    "DELETE FROM passages WHERE conversation = ? AND seq >= ? AND seq <= ? RETURNING id",
    conversation,
    from,
    to,
  );
  for (const { id } of dropped) {
    await tx.run("DELETE FROM passage_index WHERE rowid = ?", id);
    await tx.run("DELETE FROM vectors WHERE passage = ?", id);
  }
}

/** Quotes and tool results are left out: they are copies, and somebody else's. */
function passagesOf(events: Event[]): Passage[] {
  const passages: Passage[] = [];
  let open: Passage | undefined;
  for (const event of events) {
    if (event.type !== "agent.message.created") continue;
    const { seq, at, run, message } = event;
    const { author } = message;
    if (message.role === "user" || !open || open.run !== run) {
      const identity = author ? identityOf(author) : "hub";
      const name = author?.name ?? "";
      const blank = { agent: "", question: "", answer: "", usedTools: false };
      open = { seq, lastSeq: seq, at, run, identity, name, ...blank };
      // The answer to a deleted message is likely to repeat it, so it goes too.
      if (!event.hidden) passages.push(open);
    }
    open.lastSeq = seq;
    if (message.role === "user") open.question = textOf(message);
    else {
      open.agent = message.agent ?? open.agent;
      open.answer += `${open.answer && "\n"}${textOf(message)}`;
      open.usedTools ||= message.calls !== undefined;
    }
  }
  return passages;
}

function isSmallTalk({ question, answer, usedTools, identity }: Passage): boolean {
  if (identity === "hub" && !question) return !answer.trim();
  if (usedTools || answer.length > SMALL_TALK_CHARACTERS) return false;
  return question.length < SMALL_TALK_CHARACTERS && wordsSought(question).length === 0;
}

async function keep(tx: Tx, place: Place & { id: string }, passages: Passage[]): Promise<Entry[]> {
  const scope = scopeOf(place);
  const suffix = fingerprint(scope);
  const entries: Entry[] = [];
  for (const passage of passages.filter((it) => !isSmallTalk(it))) {
    for (const text of piecesOf(passage)) {
      const row = await tx.get<{ id: number }>(
        `INSERT INTO passages (scope, conversation, seq, last_seq, at, identity, agent, text)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?) RETURNING id`,
        scope,
        place.id,
        passage.seq,
        passage.lastSeq,
        passage.at,
        passage.identity,
        passage.agent,
        text,
      );
      entries.push([row?.id, [...wordsIn(text)].map((word) => termOf(word) + suffix).join(" ")]);
    }
  }
  return entries;
}

function piecesOf({ name, question, agent, answer }: Passage): string[] {
  const sides = [question && `${name && `${name}: `}${question}`, answer && `${agent}: ${answer}`];
  // PostgreSQL's text cannot hold a NUL.
  return sides.join("\n").replaceAll("\0", " ").trim().match(PIECE) ?? [];
}

/** All in a row, since FTS5 writes a segment whenever another statement opens a savepoint. */
async function enter(tx: Tx, entries: Entry[]): Promise<void> {
  for (const entry of entries) {
    await tx.run("INSERT INTO passage_index (rowid, terms) VALUES (?, ?)", ...entry);
  }
}
