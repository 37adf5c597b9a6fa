import type { Cursors } from "../protocol/index.ts";
import type { Queries, Tx } from "./db.ts";

export async function saveCursors(tx: Tx, platform: string, account: string, cursors: Cursors) {
  for (const [name, value] of Object.entries(cursors)) {
    if (value === null) {
      const sql = "DELETE FROM cursors WHERE platform = ? AND account = ? AND name = ?";
      await tx.run(sql, platform, account, name);
    } else {
      const sql = `INSERT INTO cursors (platform, account, name, value) VALUES (?, ?, ?, ?)
        ON CONFLICT (platform, account, name) DO UPDATE SET value = excluded.value`;
      await tx.run(sql, platform, account, name, value);
    }
  }
}

export async function loadCursors(db: Queries, platform: string, account: string) {
  const rows = await db.all<{ name: string; value: string }>(
    "SELECT name, value FROM cursors WHERE platform = ? AND account = ?",
    platform,
    account,
  );
  return Object.fromEntries(rows.map(({ name, value }) => [name, value]));
}
