import { hash } from "node:crypto";
import { HubError, systemClock } from "../protocol/index.ts";
import type { Db, Param, Queries } from "./db.ts";
import { storable } from "./postgres/connection.ts";
import { withSchema } from "./postgres/index.ts";
import { existingFileIn, openSqlite } from "./sqlite.ts";
import { type Table, tablesOf } from "./tables.ts";

const BATCH_ROWS = 500;
/** Files are rows too, so a batch is cut by size as well. */
const BATCH_BYTES = 8 * 2 ** 20;

export interface CopyOptions {
  dataDir: string;
  databaseUrl: string;
  onProgress?(progress: { table: string; done: number; total: number }): void;
}

type Row = Record<string, Param>;

const listOf = (columns: string[]) => columns.map((column) => `"${column}"`).join();

/**
 * Copies a stopped SQLite hub into an empty PostgreSQL database, and compares what was stored with
 * what was read. It is one transaction, so a copy that fails or differs leaves nothing behind.
 */
export async function copyToPostgres(options: CopyOptions) {
  const { dataDir, databaseUrl, onProgress } = options;
  existingFileIn(dataDir);
  // This refuses a hub that is running, keeps one from starting, and brings the schema up to date.
  const source = await openSqlite(dataDir, systemClock);
  try {
    return await withSchema(databaseUrl, systemClock.now(), async (target) => {
      // An extension or another program may have tables there too.
      const ours = await source.all<{ name: string }>("SELECT name FROM sqlite_schema");
      const tables = (await tablesOf(target)).filter((it) =>
        ours.some(({ name }) => name === it.name),
      );
      await requireEmpty(target, tables);
      const copied: { table: string; rows: number }[] = [];
      for (const table of tables) {
        const rows = await copyTable({ source, target, onProgress }, table);
        copied.push({ table: table.name, rows });
      }
      return copied;
    });
  } finally {
    await source.close();
  }
}

async function requireEmpty(target: Queries, tables: Table[]) {
  for (const name of ["nodes", ...tables.map((table) => table.name)]) {
    if (!(await target.get(`SELECT 1 FROM "${name}" LIMIT 1`))) continue;
    throw new HubError(
      "conflict",
      `That PostgreSQL database is in use: its table ${name} has rows. Set DATABASE_URL to an empty one.`,
    );
  }
}

async function copyTable(
  { source, target, onProgress }: { source: Db; target: Queries } & Pick<CopyOptions, "onProgress">,
  table: Table,
): Promise<number> {
  const { name, columns } = table;
  const list = listOf(columns);
  const counted = await source.get<{ total: number }>(`SELECT count(*) AS total FROM "${name}"`);
  const total = counted?.total ?? 0;
  const slots = `(${columns.map(() => "?")})`;
  const read = checksum(columns);
  const written = checksum(columns);
  let done = 0;
  for await (const rows of batchesOf(source, table)) {
    const stored = await target.all<Row>(
      `INSERT INTO "${name}" (${list}) VALUES ${rows.map(() => slots)} RETURNING ${list}`,
      ...rows.flatMap((row) => columns.map((column) => row[column])),
    );
    read.add(rows);
    written.add(stored);
    done += rows.length;
    onProgress?.({ table: name, done, total });
  }
  const found = await target.get<{ total: number }>(`SELECT count(*) AS total FROM "${name}"`);
  if (found?.total !== total || read.value() !== written.value()) {
    throw new HubError("copy_differs", `The copy of ${name} differs, so nothing was kept.`);
  }
  for (const column of table.serials) {
    const sql = `SELECT setval(pg_get_serial_sequence(?, ?), max("${column}")) FROM "${name}"`;
    await target.get(sql, name, column);
  }
  await target.run(`ANALYZE "${name}"`);
  return total;
}

/** Pages through a table by its key. The sizes are read first, so that no page is too large. */
async function* batchesOf(source: Db, { name, columns, key }: Table) {
  const order = listOf(key);
  const size = columns.map((column) => `coalesce(octet_length("${column}"), 0)`).join(" + ");
  for (let last: Row | undefined; ; ) {
    const after = last ? `WHERE (${order}) > (${key.map(() => "?")})` : "";
    const page = `FROM "${name}" ${after} ORDER BY ${order} LIMIT ?`;
    const from = last ? key.map((column) => last?.[column]) : [];
    const sizes = await source.all<{ n: number }>(
      `SELECT ${size} AS n ${page}`,
      ...from,
      BATCH_ROWS,
    );
    if (sizes.length === 0) return;
    let bytes = 0;
    const fitting = sizes.filter(({ n }) => {
      bytes += n;
      return bytes <= BATCH_BYTES;
    });
    const rows = await source.all<Row>(
      `SELECT ${listOf(columns)} ${page}`,
      ...from,
      fitting.length || 1,
    );
    last = rows.at(-1);
    yield rows;
  }
}

/** The same for the same rows, in whatever order. */
function checksum(columns: string[]) {
  let sum = 0n;
  const spell = (value: Param) =>
    Buffer.isBuffer(value) ? hash("sha256", value) : storable(value);
  return {
    add(rows: Row[]) {
      for (const row of rows) {
        const text = JSON.stringify(columns.map((column) => spell(row[column])));
        sum += BigInt(`0x${hash("sha256", text)}`);
      }
    },
    value: () => sum,
  };
}
