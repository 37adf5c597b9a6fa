import type { Queries } from "../db.ts";

// A node's heartbeat connection and each of its transactions hold a shared advisory lock on its id,
// and its row can only be deleted under the exclusive one. So a node that is not in `nodes` has no
// transaction open, and can begin none.

/** A node that is silent for this long has its sessions ended. */
export const LEASE_MS = 6000;
/** A node without any session has this long from its last heartbeat to connect again. */
const GRACE_MS = 2000;
/** The first half of these locks' keys, which sets them apart from other programs'. */
const LOCKS = 0x706c6e;
const NOW = "(extract(epoch FROM clock_timestamp()) * 1000)::bigint";

/** It holds nothing that outlasts the nodes, so it is no part of the versioned schema. */
export const DUTIES_TABLE = `CREATE TABLE IF NOT EXISTS duties (
  name TEXT PRIMARY KEY,
  node TEXT NOT NULL REFERENCES nodes ON DELETE CASCADE
)`;

/** Two statements, the second of which gives `columns` only if the node, one of our ids, lives. */
export function fenceFor(node: string, columns: string): string {
  return `SELECT pg_advisory_xact_lock_shared(${LOCKS}, hashtext('${node}'));
    SELECT ${columns} FROM nodes WHERE id = '${node}'`;
}

/** Marks this connection as the node's, for as long as it lasts. */
export async function attend(line: Queries, node: string): Promise<void> {
  await line.get("SELECT pg_advisory_unlock_all()");
  await line.get(`SELECT pg_advisory_lock_shared(${LOCKS}, hashtext(?))`, node);
}

export async function enrol(line: Queries, node: string): Promise<void> {
  await line.run(`INSERT INTO nodes (id, seen_at) VALUES (?, ${NOW})`, node);
}

/** Gives false if the node has been declared dead. */
export async function renew(line: Queries, node: string): Promise<boolean> {
  return (await line.run(`UPDATE nodes SET seen_at = ${NOW} WHERE id = ?`, node)) > 0;
}

export async function leave(line: Queries, node: string): Promise<void> {
  await line.run("DELETE FROM nodes WHERE id = ?", node);
}

/** Declares dead the other nodes that have no session left, and gives how many. */
export function bury(line: Queries, node: string): Promise<number> {
  return line.run(
    `DELETE FROM nodes WHERE CASE WHEN id <> ? AND seen_at < ${NOW} - ${GRACE_MS}
       THEN pg_try_advisory_xact_lock(${LOCKS}, hashtext(id)) END`,
    node,
  );
}

/** Ends a silent node's sessions, and with them its transactions and locks. */
export async function evict(line: Queries, node: string): Promise<void> {
  await line.all(
    `SELECT pg_terminate_backend(pid) FROM pg_locks
     WHERE locktype = 'advisory' AND classid = ${LOCKS} AND objid = hashtext(?)::oid
       AND mode = 'ShareLock'
       AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`,
    node,
  );
}

/** Leaves the node with those of the wanted duties that it can have. Gives whether any changed. */
export async function takeDuties(line: Queries, node: string, wanted: string[]): Promise<boolean> {
  const changed = await line.run(
    `WITH wanted AS (SELECT json_array_elements_text(?) AS name),
       dropped AS (DELETE FROM duties WHERE node = ? AND name NOT IN (TABLE wanted) RETURNING 1),
       taken AS (INSERT INTO duties SELECT name, ? FROM wanted ORDER BY name
         ON CONFLICT DO NOTHING RETURNING 1)
     TABLE dropped UNION ALL TABLE taken`,
    JSON.stringify(wanted),
    node,
    node,
  );
  return changed > 0;
}

/** Every node, once for each of its duties. */
export function roster(line: Queries) {
  return line.all<{ node: string; duty: string | null; silent: boolean }>(
    `SELECT id AS node, name AS duty, seen_at < ${NOW} - ${LEASE_MS} AS silent
     FROM nodes LEFT JOIN duties ON duties.node = nodes.id ORDER BY id, name`,
  );
}
