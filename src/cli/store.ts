import { statSync } from "node:fs";
import { join, resolve } from "node:path";
import { HubError } from "../protocol/index.ts";
import { backUp } from "../store/backup.ts";
import { localConfig } from "./connect.ts";
import { progress } from "./terminal.ts";

/** Backs the store up into a file or a folder, and prints the file's path. */
export async function backup(place: string | undefined): Promise<void> {
  const { dataDir, databaseUrl } = await localConfig();
  if (databaseUrl) {
    const command = 'pg_dump --format=custom --file=partyline.dump "$DATABASE_URL"';
    throw new HubError("invalid_request", `This hub stores in PostgreSQL. Use: ${command}`);
  }
  const name = `partyline-${new Date().toISOString().replace(/[-:]|\.\d+/g, "")}.db`;
  const isFolder = (path: string) =>
    /[\\/]$/.test(path) || statSync(path, { throwIfNoEntry: false })?.isDirectory();
  const given = place ?? join(dataDir, "backups/");
  const target = resolve(isFolder(given) ? join(given, name) : given);
  await backUp(dataDir, target, progress("Backing up"));
  console.log(target);
}

/** Moves a hub from SQLite to PostgreSQL. The SQLite file stays. */
export async function copy(): Promise<void> {
  const { dataDir, databaseUrl } = await localConfig();
  if (!databaseUrl)
    throw new HubError("invalid_request", "Set DATABASE_URL to the empty database to copy into.");
  const { copyToPostgres } = await import("../store/copy.ts");
  const reporters = new Map<string, ReturnType<typeof progress>>();
  const tables = await copyToPostgres({
    dataDir,
    databaseUrl,
    onProgress({ table, done, total }) {
      const report = reporters.get(table) ?? progress(`Copying ${table}`);
      reporters.set(table, report);
      report(done, total);
    },
  });
  const rows = tables.reduce((sum, table) => sum + table.rows, 0);
  console.log(`Copied and checked ${rows} rows. Keep DATABASE_URL set, and start the hub.`);
}
