import { HubError } from "../protocol/index.ts";
import { lockName, type Queries, type Tx } from "./db.ts";
import { migrations } from "./migrations/index.ts";

/** The few column types and clauses that the two databases spell differently. */
export interface Spelling {
  dialect: Tx["dialect"];
  /** A primary key that counts up by itself. */
  serial: string;
  bytes: string;
  /** After a table that is only ever read by its primary key. */
  clustered: string;
}

export type Migration = (spelling: Spelling) => string;

const SPELLINGS: Record<Tx["dialect"], Spelling> = {
  sqlite: {
    dialect: "sqlite",
    serial: "INTEGER PRIMARY KEY",
    bytes: "BLOB",
    clustered: "WITHOUT ROWID",
  },
  postgres: { dialect: "postgres", serial: "BIGSERIAL PRIMARY KEY", bytes: "BYTEA", clustered: "" },
};

/** Refuses a database that has had more migrations than this program knows. */
export function vetVersion(found: number): void {
  if (found <= migrations.length) return;
  throw new HubError(
    "store_too_new",
    `This database was written by a newer Partyline (schema ${found}; this one knows ${migrations.length}). Upgrade Partyline, or restore a backup.`,
  );
}

/**
 * Brings the schema up to date, all or nothing, one node after another. `exec` runs a script of
 * several statements.
 */
export async function migrate(
  tx: Queries & Pick<Tx, "now">,
  exec: (script: string) => Promise<unknown>,
): Promise<void> {
  await lockName(tx, "migrations");
  await exec("CREATE TABLE IF NOT EXISTS migrations (version INTEGER PRIMARY KEY, at BIGINT)");
  const row = await tx.get<{ found: number | null }>(
    "SELECT max(version) AS found FROM migrations",
  );
  const found = row?.found ?? 0;
  vetVersion(found);
  for (const [index, migration] of migrations.entries()) {
    if (index < found) continue;
    await exec(migration(SPELLINGS[tx.dialect]));
    await tx.run("INSERT INTO migrations (version, at) VALUES (?, ?)", index + 1, tx.now);
  }
}
