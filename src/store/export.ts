import type { Queries } from "./db.ts";
import { among, HANDED_OVER } from "./sql.ts";

/** Work that was handed to another channel is done in their name, but with that channel's secrets. */
const away = (identities: string[]) =>
  `FROM runs WHERE ${HANDED_OVER} AND identity IN ${among(identities)}`;

/** The runs that did such work. */
export async function runsAway(db: Queries, identities: string[]): Promise<Set<string>> {
  const rows = await db.all<{ id: string }>(`SELECT id ${away(identities)}`, ...identities);
  return new Set(rows.map(({ id }) => id));
}

/** The rows of a query that ends in an identity's column, but for those from such work. */
function atHome<Row>(db: Queries, identities: string[], sql: string) {
  return db.all<Row>(
    `${sql} IN ${among(identities)}
       AND coalesce(conversation, '') NOT IN (SELECT conversation ${away(identities)})`,
    ...identities,
    ...identities,
  );
}

/** The rows that are kept of an identity outside the log, for an export. */
export async function recordsOf(db: Queries, identities: string[]) {
  const theirs = (sql: string) => db.all<object>(`${sql} IN ${among(identities)}`, ...identities);
  const facts = `SELECT scope, key, value, origin, conversation, at FROM facts WHERE identity`;
  return {
    identities: await theirs("SELECT id, name, role FROM identities WHERE id"),
    facts: await theirs(facts),
    usage: await theirs("SELECT * FROM usage WHERE identity"),
    approvals: await atHome(db, identities, "SELECT * FROM approvals WHERE identity"),
    audit: [
      ...(await atHome(db, identities, "SELECT * FROM audit WHERE subject")),
      ...(await theirs("SELECT * FROM audit WHERE actor <> subject AND actor")),
    ],
  };
}

/** The files and long tool results that came from these identities. */
export function filesOf(db: Queries, identities: string[]) {
  const sql = "SELECT id, conversation, at FROM blobs WHERE id NOT LIKE 'text%' AND identity";
  return atHome<{ id: string; conversation: string; at: number }>(db, identities, sql);
}
