import type { Config } from "../config/schema.ts";
import type { Finding, Surroundings } from "../protocol/index.ts";
import type { Db } from "../store/db.ts";
import { openSqlite } from "../store/sqlite.ts";

/** Opens PostgreSQL if DATABASE_URL is set, and else the SQLite file. */
export async function openStore(config: Config, surroundings: Surroundings): Promise<Db> {
  if (!config.databaseUrl) return openSqlite(config.dataDir, surroundings.clock);
  const { openPostgres } = await import("../store/postgres/index.ts");
  return openPostgres(config.databaseUrl, surroundings);
}

/** Says whether the store is fit for use. It changes nothing, so a hub may be running on it. */
export async function checkStore({ dataDir, databaseUrl }: Config): Promise<Finding[]> {
  const { checkPostgres, checkSqlite } = await import("../store/check.ts");
  return databaseUrl ? checkPostgres(databaseUrl) : checkSqlite(dataDir);
}
