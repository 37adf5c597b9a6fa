import { existsSync, mkdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import Database from "better-sqlite3";
import { HubError, reasonOf } from "../protocol/index.ts";
import { existingFileIn } from "./sqlite.ts";

const PAGES_AT_ONCE = 1000;

/**
 * Copies the SQLite database in `folder` to a new file, as it was at one moment, while a hub goes
 * on writing to it. The file gets its name only once it is whole and has passed a check.
 */
export async function backUp(
  folder: string,
  target: string,
  onProgress: (done: number, total: number) => void,
): Promise<void> {
  const source = existingFileIn(folder);
  if (existsSync(target)) throw new HubError("conflict", `${target} exists. Give another name.`);
  const partial = `${target}.${process.pid}.partial`;
  try {
    mkdirSync(dirname(target), { recursive: true, mode: 0o700 });
    writeFileSync(partial, "", { mode: 0o600 });
    await copy(source, partial, onProgress);
    verify(partial);
    renameSync(partial, target);
  } catch (error) {
    if (existsSync(partial)) rmSync(partial);
    throw new HubError("backup_failed", `No backup was made: ${reasonOf(error)}`);
  }
}

async function copy(from: string, to: string, onProgress: (done: number, total: number) => void) {
  const source = new Database(from, { readonly: true });
  try {
    // Without a snapshot of its own, the copy would start again at each of the hub's commits.
    source.exec("BEGIN; SELECT count(*) FROM sqlite_schema");
    const { totalPages } = await source.backup(to, {
      progress({ totalPages, remainingPages }) {
        onProgress(totalPages - remainingPages, totalPages);
        return PAGES_AT_ONCE;
      },
    });
    onProgress(totalPages, totalPages);
  } finally {
    source.close();
  }
}

function verify(file: string) {
  const backup = new Database(file);
  try {
    // Out of WAL mode it is one file, which can be read where nothing can be written.
    backup.pragma("journal_mode = DELETE");
    const verdict = backup.pragma("quick_check(1)", { simple: true });
    if (verdict !== "ok") throw new Error(`the database is damaged (${verdict})`);
  } finally {
    backup.close();
  }
}
