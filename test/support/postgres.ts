import { randomUUID } from "node:crypto";
import { describe, onTestFinished } from "vitest";

/** The server that tests may use. `scripts/postgres.sh start` gives one. */
export const POSTGRES = process.env.TEST_DATABASE_URL;

/** Runs one statement on a connection of its own, and gives its rows. */
export async function sql(url, text, values) {
  const { default: pg } = await import("pg");
  const client = new pg.Client(url);
  await client.connect();
  try {
    return (await client.query(text, values)).rows;
  } finally {
    await client.end();
  }
}

/** The URL of an empty schema, which is dropped after the test. Its sessions bear its name. */
export async function freshDatabase(server = POSTGRES) {
  const schema = `test_${randomUUID().replaceAll("-", "")}`;
  await sql(server, `CREATE SCHEMA ${schema}`);
  onTestFinished(() => sql(server, `DROP SCHEMA ${schema} CASCADE`));
  const url = new URL(server);
  url.searchParams.set("options", `-csearch_path=${schema}`);
  url.searchParams.set("application_name", schema);
  return url.href;
}

/** A suite that needs PostgreSQL, and says so when it is skipped. */
export function onPostgres(name, suite) {
  if (!POSTGRES) process.stderr.write(`Skipped, as TEST_DATABASE_URL is not set: ${name}\n`);
  describe.skipIf(!POSTGRES)(name, suite);
}
