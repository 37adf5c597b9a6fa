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
export async function checkStore({ dataDir, databaseUrl, token }: Config): Promise<Finding[]> {
  const { checkPostgres, checkSqlite } = await import("../store/check.ts");
  if (!databaseUrl) return checkSqlite(dataDir);
  const findings = await checkPostgres(databaseUrl);
  const message = "Each node makes its own API token. Set PARTYLINE_TOKEN to the same on all.";
  return token ? findings : [...findings, { level: "warning", message }];
}
