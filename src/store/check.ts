import { accessSync, constants, existsSync } from "node:fs";
import { dirname, resolve } from "node:path";
import Database from "better-sqlite3";
import { type Finding, HubError, reasonOf } from "../protocol/index.ts";
import type { Queries } from "./db.ts";
import { vetVersion } from "./migrate.ts";
import { migrations } from "./migrations/index.ts";
import { fileIn } from "./sqlite.ts";

const OLDEST_POSTGRES = 13;
const VERSION = "SELECT coalesce(max(version), 0) AS version FROM migrations";

const fault = (message: string): Finding => ({ level: "fault", message });

function failure(error: unknown, advice: string): Finding[] {
  return [fault(error instanceof HubError ? error.message : `${reasonOf(error)}. ${advice}`)];
}

function describe(store: string, version: number): Finding {
  vetVersion(version);
  const state =
    version === migrations.length
      ? `is up to date (schema ${version})`
      : `${version ? `has schema ${version}` : "is empty"}, and the next start migrates it`;
  return { level: "ok", message: `${store} ${state}.` };
}

export function checkSqlite(folder: string): Finding[] {
  const path = fileIn(folder);
  let file: Database.Database | undefined;
  try {
    let nearest = resolve(path);
    while (!existsSync(nearest)) nearest = dirname(nearest);
    accessSync(nearest, constants.W_OK);
    if (!existsSync(path)) return [describe(`The SQLite store in ${folder}`, 0)];
    file = new Database(path, { readonly: true });
    const verdict = file.pragma("quick_check(1)", { simple: true });
    if (verdict !== "ok") return [fault(`${path} is damaged: ${verdict}. Restore a backup.`)];
    const begun = file.prepare("SELECT 1 FROM sqlite_schema WHERE name = 'migrations'").get();
    const version = begun ? Number(file.prepare(VERSION).pluck().get()) : 0;
    return [describe(`The SQLite store in ${folder}`, version)];
  } catch (error) {
    return failure(error, `Check ${path}, or set PARTYLINE_DATA_DIR to a folder of your own.`);
  } finally {
    file?.close();
  }
}

export async function checkPostgres(url: string): Promise<Finding[]> {
  const { withConnection } = await import("./postgres/index.ts");
  return withConnection(url, inspect).catch((error) => failure(error, "Check DATABASE_URL."));
}

async function inspect(db: Queries): Promise<Finding[]> {
  const server = await db.get<Record<"old" | "ascii" | "standby" | "lossy" | "barred", boolean>>(
    `SELECT current_setting('server_version_num')::int < ${OLDEST_POSTGRES * 10_000} AS old,
       current_setting('server_encoding') <> 'UTF8' AS ascii, pg_is_in_recovery() AS standby,
       'off' IN (current_setting('fsync'), current_setting('synchronous_commit')) AS lossy,
       has_schema_privilege(current_schema(), 'CREATE') IS NOT TRUE AS barred`,
  );
  const begun = await db.get("SELECT 1 WHERE to_regclass('migrations') IS NOT NULL");
  const row = begun ? await db.get<{ version: number }>(VERSION) : undefined;
  const faults = [
    server?.old && `Partyline needs PostgreSQL ${OLDEST_POSTGRES} or later. Upgrade the server.`,
    server?.ascii && "The database is not in UTF-8. Create one with ENCODING 'UTF8'.",
    server?.standby && "DATABASE_URL names a read-only standby. Point it at the primary.",
    server?.barred && "The role may not create tables. Make it the owner of the database.",
    server?.lossy &&
      "A crash would lose acknowledged messages. Turn on fsync and synchronous_commit.",
  ];
  return [
    describe("The PostgreSQL store", row?.version ?? 0),
    ...faults.flatMap((message) => (message ? fault(message) : [])),
  ];
}
