import { identitiesOf } from "./audience.ts";
import type { Tx } from "./db.ts";

/** `link` and `erase` wait for a yes. `erased` keeps erasures apart in time. */
type Pending = "link" | "erase" | "erased";

/** Notes something about an identity for a while, in place of the last of its kind. */
export async function setPending(tx: Tx, id: string, kind: Pending, ms: number, detail = "") {
  await tx.run("DELETE FROM pending WHERE expires_at <= ?", tx.now);
  await tx.run(
    `INSERT INTO pending (identity, kind, detail, expires_at) VALUES (?, ?, ?, ?)
     ON CONFLICT (identity, kind) DO UPDATE
       SET detail = excluded.detail, expires_at = excluded.expires_at`,
    id,
    kind,
    detail,
    tx.now + ms,
  );
}

export async function isPending(tx: Tx, id: string, kind: Pending): Promise<boolean> {
  const sql = "SELECT 1 FROM pending WHERE identity = ? AND kind = ? AND expires_at > ?";
  return (await tx.get(sql, id, kind, tx.now)) !== undefined;
}

/** Uses it up, and gives its detail. */
export async function takePending(tx: Tx, id: string, kind: Pending) {
  const row = await tx.get<{ detail: string }>(
    "DELETE FROM pending WHERE identity = ? AND kind = ? AND expires_at > ? RETURNING detail",
    id,
    kind,
    tx.now,
  );
  return row?.detail;
}

/** Voids an identity's link code, and any link with it that waits for a yes. */
export async function cancelLinking(tx: Tx, id: string): Promise<boolean> {
  const codes = await tx.run("DELETE FROM codes WHERE kind = 'link' AND holder = ?", id);
  const sql = "DELETE FROM pending WHERE kind = 'link' AND ? IN (identity, detail)";
  return codes + (await tx.run(sql, id)) > 0;
}

/** Makes these identities one person, who is named after the first. */
export async function setPerson(tx: Tx, identities: string[]): Promise<void> {
  for (const id of identities) {
    await tx.run("UPDATE identities SET person = ? WHERE id = ?", identities[0], id);
  }
}

/** The identities of these people, which no other transaction may link or unlink meanwhile. */
export async function lockPeople(tx: Tx, ...ids: string[]): Promise<string[]> {
  const all = new Set<string>();
  for (const id of ids) {
    await tx.all(
      `SELECT id FROM identities WHERE person = (SELECT person FROM identities WHERE id = ?)
       ORDER BY id FOR UPDATE`,
      id,
    );
    for (const linked of await identitiesOf(tx, id)) all.add(linked);
  }
  return [...all];
}
