import { splitIdentity } from "../protocol/index.ts";
import { dmsOf, guardConversation } from "./conversations.ts";
import type { Queries, Tx } from "./db.ts";
import { among, containing } from "./sql.ts";

/** Where a person's words can be. */
export interface Footprint {
  identities: string[];
  runs: Set<string>;
  /** The approvals and handoffs, anyone's, whose reported ending holds their words or name. */
  decisions: Set<string>;
  /** Their DMs, and the conversations in which they spoke, asked, decided or were quoted. */
  conversations: Set<string>;
}

/** Reads the whole log, since only the log knows whom a message quotes. */
export async function footprintOf(db: Queries, identities: string[]): Promise<Footprint> {
  // The queues first, so that a message on its way into the log is found in one of the two.
  const named = [
    ...(await naming(db, "queues", identities)),
    ...(await naming(db, "logs", identities)),
  ];
  return withRecords(db, identities, named);
}

/**
 * The footprint, with its conversations locked. On PostgreSQL the hub goes on while the log is
 * read, so their runs and queued work are read again until none is in a conversation left open.
 */
export async function lockFootprint(tx: Tx, identities: string[]): Promise<Footprint> {
  let footprint = await footprintOf(tx, identities);
  if (tx.dialect === "sqlite") return footprint;
  for (let locked = 0; locked < footprint.conversations.size; ) {
    locked = footprint.conversations.size;
    for (const id of [...footprint.conversations].sort()) await guardConversation(tx, id);
    const queued = await naming(tx, "queues", identities);
    footprint = await withRecords(tx, identities, [...footprint.conversations, ...queued]);
  }
  return footprint;
}

const PLACES = {
  queues: { rows: "inbox WHERE state = 'waiting' AND", json: "item" },
  logs: { rows: "events WHERE", json: "body" },
};

/** The conversations whose JSON there names one of these identities as an author. */
async function naming(db: Queries, place: keyof typeof PLACES, identities: string[]) {
  const { rows, json } = PLACES[place];
  const holds = `${json} LIKE ? ESCAPE '!'`;
  // The `||` keeps the planner off the index, through which it would read the log out of order.
  const found = await db.all<{ conversation: string }>(
    `SELECT DISTINCT conversation || '' AS conversation FROM ${rows}
     (${identities.map(() => `(${holds} AND ${holds})`).join(" OR ")})`,
    ...identities.flatMap(asAuthor),
  );
  return found.map(({ conversation }) => conversation);
}

/** Two patterns, which JSON that names an identity as an author both matches. */
function asAuthor(identity: string): string[] {
  const { platform, id } = splitIdentity(identity);
  return [`"id":${JSON.stringify(id)}`, `"platform":${JSON.stringify(platform)}`].map(containing);
}

/** Adds their runs, DMs and decisions to the conversations that name them. */
async function withRecords(db: Queries, identities: string[], named: string[]): Promise<Footprint> {
  const runs = await db.all<{ id: string; conversation: string }>(
    `SELECT id, conversation FROM runs WHERE identity IN ${among(identities)}`,
    ...identities,
  );
  const conversations = new Set([
    ...runs.map(({ conversation }) => conversation),
    ...named,
    ...(await dmsOf(db, identities)),
  ]);

  const acts = await db.all<{ conversation: string; detail: string }>(
    `SELECT conversation, detail FROM audit
     WHERE action IN ('approval.decided', 'handoff.proposed') AND actor IN ${among(identities)}`,
    ...identities,
  );
  const decisions = new Set<string>();
  for (const { conversation, detail } of acts) {
    const { approval, handoff, decision, reason }: Record<string, string> = JSON.parse(detail);
    const id = decision === "approve" && !reason ? undefined : (approval ?? handoff);
    if (!id) continue;
    decisions.add(id);
    conversations.add(conversation);
  }
  return { identities, runs: new Set(runs.map((run) => run.id)), decisions, conversations };
}
