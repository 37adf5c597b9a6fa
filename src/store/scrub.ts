import type { Db, Tx } from "./db.ts";

/** Notes that deleted text may linger in the database's files, until `scrub` has run. */
export async function requestScrub(tx: Tx): Promise<void> {
  if (tx.dialect !== "sqlite") return;
  await tx.run("INSERT INTO scrubs (at) VALUES (?)", tx.now);
  tx.notify({ type: "due" });
}

export async function needsScrub(db: Db): Promise<boolean> {
  return db.dialect === "sqlite" && (await db.get("SELECT 1 FROM scrubs")) !== undefined;
}

/**
 * Rewrites the SQLite file and empties its write-ahead log, if an erasure has asked for that.
 * `secure_delete` is not enough: moving rows between pages leaves copies in their unused space.
 * Gives false if a reader, such as a backup, held the log, so that it is still to be done.
 */
export async function scrub(db: Db): Promise<boolean> {
  if (db.dialect !== "sqlite") return true;
  const asked = await db.get<{ id: number | null }>("SELECT max(id) AS id FROM scrubs");
  if (!asked?.id) return true;
  // The copy that VACUUM works on may be larger than memory.
  await db.run("PRAGMA temp_store = FILE");
  await db.run("VACUUM").finally(() => db.run("PRAGMA temp_store = MEMORY"));
  // Waiting for a reader would hold the whole hub up.
  const patience = await db.get<{ timeout: number }>("PRAGMA busy_timeout");
  await db.get("PRAGMA busy_timeout = 0");
  const checkpoint = await db
    .get<{ busy: number }>("PRAGMA wal_checkpoint(TRUNCATE)")
    .finally(() => db.get(`PRAGMA busy_timeout = ${patience?.timeout}`));
  if (checkpoint?.busy) return false;
  await db.transact((tx) => tx.run("DELETE FROM scrubs WHERE id <= ?", asked.id));
  return true;
}
