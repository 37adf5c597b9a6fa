import { type Author, identityOf, type Role } from "../protocol/index.ts";
import type { Queries, Tx } from "./db.ts";

export interface Identity {
  role: Role | "blocked" | null;
  standing: "member" | "anonymous" | null;
  /** Messages in the minute in which they last wrote. */
  sent: number;
}

export function getIdentity(db: Queries, id: string) {
  return db.get<Identity>("SELECT role, standing, sent FROM identities WHERE id = ?", id);
}

/** Notes that someone has written, and gives what is known of them. */
export function meet(tx: Tx, author: Author, standing?: Identity["standing"]) {
  const id = identityOf(author);
  return tx.get<Identity>(
    `INSERT INTO identities (id, person, name, standing, minute, sent) VALUES (?, ?, ?, ?, ?, 1)
     ON CONFLICT (id) DO UPDATE SET name = excluded.name, standing = excluded.standing,
       sent = CASE WHEN identities.minute = excluded.minute THEN identities.sent + 1 ELSE 1 END,
       minute = excluded.minute
     RETURNING role, standing, sent`,
    id,
    id,
    author.name,
    standing,
    Math.floor(tx.now / 60_000),
  );
}

export async function setRole(tx: Tx, id: string, role: Identity["role"]): Promise<void> {
  await tx.run(
    `INSERT INTO identities (id, person, name, role) VALUES (?, ?, ?, ?)
     ON CONFLICT (id) DO UPDATE SET role = excluded.role`,
    id,
    id,
    id,
    role,
  );
}

export async function storedAdmins(db: Queries): Promise<string[]> {
  const rows = await db.all<{ id: string }>("SELECT id FROM identities WHERE role = 'admin'");
  return rows.map((row) => row.id);
}
