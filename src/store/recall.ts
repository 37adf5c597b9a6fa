import type { Audience } from "./audience.ts";
import type { Db, Queries } from "./db.ts";
import { indexConversations, termOf, unindexed } from "./passages.ts";
import { among } from "./sql.ts";
import { wordsIn, wordsSought } from "./words.ts";

/** Of the passages that hold a word, the latest are weighed. This keeps a search's cost flat. */
const POSTINGS = 200;
const MOST_WORDS = 16;
const CANDIDATES = 40;
const INDEX_BATCH = 50;
/** A search waits for this many batches at most. The background does the rest. */
const CATCH_UP_BATCHES = 20;

/** An exchange from the past. */
export interface Found {
  id: number;
  conversation: string;
  seq: number;
  at: number;
  text: string;
  platform: string;
  /** The channel's name, if it has one. */
  channel: string | null;
  dmWith: string | null;
}

/** `matched` is how many of the query's words it holds, and `share` what part of them that is. */
export type Match = Found & { matched: number; share: number };

const SELECT = `SELECT p.id, p.conversation, p.seq, p.at, p.text, h.platform, h.name AS channel,
    h.dm_with AS "dmWith"
  FROM passages p CROSS JOIN conversations c CROSS JOIN channels h
  WHERE c.id = p.conversation AND h.id = c.channel`;

const SYNTAX = {
  sqlite: { match: "passage_index MATCH ?", and: " AND ", or: " OR ", prefix: "*" },
  postgres: { match: "lexemes @@ CAST(? AS tsquery)", and: " & ", or: " | ", prefix: ":*" },
};

/** Indexes a batch of what has been said, for an audience or for all. Gives false if none was left. */
export async function indexBatch(db: Db, audience?: Audience): Promise<boolean> {
  const ids = await unindexed(db, INDEX_BATCH, audience);
  if (ids.length > 0) await db.transact((tx) => indexConversations(tx, ids));
  return ids.length > 0;
}

/** Makes what was just said findable. */
async function catchUp(db: Db, audience?: Audience): Promise<void> {
  for (let batch = 0; batch < CATCH_UP_BATCHES; batch++) {
    if (!(await indexBatch(db, audience))) return;
  }
}

/** The exchanges that an audience may see and that hold the query's words, the best first. */
export function searchText(db: Db, audience: Audience, query: string): Promise<Match[]> {
  return search(db, audience, query);
}

/** The same over every conversation, private ones too. It is for admins alone. */
export function searchEverything(db: Db, query: string): Promise<Match[]> {
  return search(db, undefined, query);
}

async function search(db: Db, audience: Audience | undefined, query: string): Promise<Match[]> {
  const words = wordsSought(query).slice(0, MOST_WORDS);
  if (words.length === 0) return [];
  await catchUp(db, audience);
  const { match, and, or, prefix } = SYNTAX[db.dialect];
  const termsOf = (word: string) =>
    `(${audience?.sees.map((scope) => termOf(word, scope)).join(or) ?? termOf(word) + prefix})`;
  const holding = (all: string[]) =>
    db.all<{ id: number }>(
      `SELECT rowid AS id FROM passage_index WHERE ${match} ORDER BY rowid DESC LIMIT ${POSTINGS}`,
      all.map(termsOf).join(and),
    );

  const weights = new Map<string, number>();
  const scores = new Map<number, number>();
  const credit = (rows: { id: number }[], weight: number) => {
    for (const { id } of rows) scores.set(id, (scores.get(id) ?? 0) + weight);
  };
  const common: string[] = [];
  for (const word of words) {
    const rows = await holding([word]);
    const weight = Math.log(1 + POSTINGS / (rows.length || 1));
    weights.set(word, weight);
    credit(rows, weight);
    if (rows.length === POSTINGS) common.push(word);
  }
  // An old passage may be the only one to bring common words together.
  if (common.length > 1) credit(await holding(common), common.length * Math.LN2);

  const best = [...scores].sort(([a, x], [b, y]) => y - x || b - a).slice(0, CANDIDATES);
  const found = await load(
    db,
    audience,
    best.map(([id]) => id),
  );
  return found
    .map((passage) => {
      const own = wordsIn(passage.text);
      const held = words.filter((word) => own.has(word));
      const score = held.reduce((sum, word) => sum + (weights.get(word) ?? 0), 0);
      return { ...passage, matched: held.length, share: held.length / words.length, score };
    })
    .filter(({ matched }) => matched > 0)
    .sort((a, b) => b.score - a.score || b.at - a.at);
}

/** Those of these passages that an audience may see, in the order given. */
export function passagesFor(db: Queries, audience: Audience, ids: number[]): Promise<Found[]> {
  return load(db, audience, ids);
}

async function load(db: Queries, audience: Audience | undefined, ids: number[]) {
  if (ids.length === 0) return [];
  // The `||` keeps the planner on the primary key, and off the scope's whole index.
  const visible = audience ? `AND p.scope || '' IN ${among(audience.sees)}` : "";
  const sql = `${SELECT} AND p.id IN ${among(ids)} ${visible}`;
  const rows = await db.all<Found>(sql, ...ids, ...(audience?.sees ?? []));
  return rows.sort((a, b) => ids.indexOf(a.id) - ids.indexOf(b.id));
}

/** How an audience's latest conversations stood before a time: the summary, or the last exchange. */
export async function earlierConversations(db: Db, audience: Audience, before: number) {
  await catchUp(db, audience);
  const rows: { conversation: string; at: number; text: string }[] = [];
  for (const scope of audience.sees) {
    const latest = await db.all<(typeof rows)[number]>(
      `SELECT p.conversation, p.at, substr(coalesce(c.summary, p.text), 1, 400) AS text
       FROM passages p CROSS JOIN conversations c
       WHERE c.id = p.conversation AND p.scope = ? AND p.at < ? ORDER BY p.at DESC LIMIT 100`,
      scope,
      before,
    );
    rows.push(...latest);
  }
  rows.sort((a, b) => b.at - a.at);
  return rows.filter(
    (row, index) => rows.findIndex((it) => it.conversation === row.conversation) === index,
  );
}
