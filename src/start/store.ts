import type { Config } from "../config/schema.ts";
import { HubError, type Surroundings } from "../protocol/index.ts";
import type { Db } from "../store/db.ts";
import { openSqlite } from "../store/sqlite.ts";

export function openStore(config: Config, { clock }: Surroundings): Promise<Db> {
  if (config.databaseUrl) {
    throw new HubError("invalid_config", "This version stores in SQLite only. Unset DATABASE_URL.");
  }
  return openSqlite(config.dataDir, clock);
}
