import type { Queries } from "./db.ts";
import { among } from "./sql.ts";

/** The rows that are kept of an identity outside the log, for an export. */
export async function recordsOf(db: Queries, identities: string[]) {
  const theirs = (sql: string) => db.all<object>(`${sql} IN ${among(identities)}`, ...identities);
  const facts = `SELECT scope, key, value, origin, conversation, at FROM facts WHERE identity`;
  return {
    identities: await theirs("SELECT id, name, role FROM identities WHERE id"),
    facts: await theirs(facts),
    usage: await theirs("SELECT * FROM usage WHERE identity"),
    approvals: await theirs("SELECT * FROM approvals WHERE identity"),
    audit: [
      ...(await theirs("SELECT * FROM audit WHERE subject")),
      ...(await theirs("SELECT * FROM audit WHERE actor <> subject AND actor")),
    ],
  };
}

/** The files and long tool results that came from these identities. */
export function filesOf(db: Queries, identities: string[]) {
  return db.all<{ id: string; conversation: string; at: number }>(
    `SELECT id, conversation, at FROM blobs
     WHERE identity IN ${among(identities)} AND id NOT LIKE 'text%'`,
    ...identities,
  );
}
