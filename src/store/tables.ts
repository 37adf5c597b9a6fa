import type { Queries } from "./db.ts";

/** They describe a database and the processes on it, not a hub's contents. */
const OWN_TABLES = ["migrations", "nodes", "duties"];

export interface Table {
  name: string;
  /** Without those that the server computes. */
  columns: string[];
  key: string[];
  /** The columns that count up by themselves. */
  serials: string[];
}

/** The tables in a PostgreSQL hub's schema, in the order in which they were made. */
export async function tablesOf(db: Queries): Promise<Table[]> {
  const tables = await db.all<Table>(
    `SELECT c.relname AS name,
       json_agg(a.attname ORDER BY a.attnum) AS columns,
       (SELECT json_agg(attname ORDER BY array_position(k.conkey, attnum)) FROM pg_attribute
        WHERE attrelid = c.oid AND attnum = ANY (k.conkey)) AS key,
       coalesce(json_agg(a.attname) FILTER (
         WHERE pg_get_serial_sequence(c.oid::regclass::text, a.attname) IS NOT NULL), '[]') AS serials
     FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid
       LEFT JOIN pg_constraint k ON k.conrelid = c.oid AND k.contype = 'p'
     WHERE c.relnamespace = to_regnamespace(quote_ident(current_schema())) AND c.relkind = 'r'
       AND a.attnum > 0 AND NOT a.attisdropped AND a.attgenerated = ''
     GROUP BY c.oid, c.relname, k.conkey ORDER BY c.oid`,
  );
  return tables.filter(({ name }) => !OWN_TABLES.includes(name));
}
