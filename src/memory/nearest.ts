import type Sqlite from "better-sqlite3";
import type pg from "pg";
import type { Config } from "../config/schema.ts";
import type { Audience } from "../store/audience.ts";
import type { Queries } from "../store/db.ts";
import { fileIn } from "../store/sqlite.ts";
import { hasMoreVectors, type Search, scanVectors } from "../store/vectors.ts";
import { onThread } from "../tools/thread.ts";

/** Up to this many vectors take a few milliseconds, which is less than a thread takes to start. */
const FEW = 500;

type Job = Search & { store: string };

const onSqlite = onThread(
  "better-sqlite3",
  (Database: typeof Sqlite, job: Job, scan: typeof scanVectors) => {
    const file = new Database(job.store, { readonly: true });
    const read = async <Row>(sql: string, ...params: unknown[]) =>
      file.prepare<unknown[], Row>(sql).all(...params);
    return scan(read, job).finally(() => file.close());
  },
  scanVectors,
);

const onPostgres = onThread(
  "pg",
  async ({ Client }: typeof pg, job: Job, scan: typeof scanVectors) => {
    const client = new Client(job.store);
    await client.connect();
    async function read(sql: string, ...params: unknown[]) {
      let count = 0;
      return (
        await client.query(
          sql.replaceAll("?", () => `$${++count}`),
          params,
        )
      ).rows;
    }
    return scan(read, job).finally(() => client.end());
  },
  scanVectors,
);

/** The ids of an audience's passages that are nearest by cosine. Many are compared on a thread. */
export async function nearest(
  { db, config }: { db: Queries; config: Pick<Config, "dataDir" | "databaseUrl"> },
  audience: Audience,
  { signal, ...query }: Omit<Search, "scopes"> & { signal: AbortSignal },
): Promise<number[]> {
  const search = { ...query, scopes: audience.sees };
  if (!(await hasMoreVectors(db, audience, FEW))) return scanVectors(db.all, search);
  return config.databaseUrl
    ? onPostgres({ ...search, store: config.databaseUrl }, signal)
    : onSqlite({ ...search, store: fileIn(config.dataDir) }, signal);
}
