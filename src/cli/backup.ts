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
