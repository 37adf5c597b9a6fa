import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { gunzipSync, gzipSync } from "node:zlib";
import Database from "better-sqlite3";
import { describe, expect, test } from "vitest";
import { migrations } from "../src/store/migrations/index.ts";
import { expectPast, hubOn, livePast } from "./support/past.ts";
import { freshDatabase, freshFolder, onPostgres, sql } from "./support/postgres.ts";

/** Each release's hub on each store, as `scripts/schema-fixture.sh` writes them. */
const FIXTURES = fileURLToPath(new URL("fixtures/schemas", import.meta.url));

function inFile(env, work) {
  const file = new Database(join(env.PARTYLINE_DATA_DIR, "partyline.db"));
  try {
    return work(file);
  } finally {
    file.close();
  }
}

const schemaIn = (env) => new URL(env.DATABASE_URL).searchParams.get("application_name");

const pgDump = (env, ...options) =>
  execFileSync("pg_dump", ["-O", "-x", "-n", schemaIn(env), ...options, env.DATABASE_URL], {
    encoding: "utf8",
    maxBuffer: 2 ** 26,
  })
    .replace(/^(\\(un)?restrict |CREATE SCHEMA |SET |--).*\n/gm, "")
    .replaceAll(schemaIn(env), "hub_schema");

const STORES = {
  sqlite: {
    fresh: freshFolder,
    dump: (env) => inFile(env, (file) => file.serialize()),
    load: (env, dump) => writeFileSync(join(env.PARTYLINE_DATA_DIR, "partyline.db"), dump),
    shape: (env) =>
      inFile(env, (file) => file.prepare("SELECT sql FROM sqlite_schema ORDER BY name").all()),
  },
  postgres: {
    fresh: async () => ({ DATABASE_URL: await freshDatabase() }),
    dump: (env) => pgDump(env, "--inserts"),
    load: (env, dump) => sql(env.DATABASE_URL, `${dump}`.replaceAll("hub_schema", schemaIn(env))),
    shape: (env) => pgDump(env, "--schema-only"),
  },
};

function suite(name) {
  const store = STORES[name];

  async function expectWhole(dump, past) {
    const [old, today] = [await store.fresh(), await store.fresh()];
    await store.load(old, dump);
    await expectPast(old, past);
    await hubOn(today, 0);
    // They differ if a released migration was changed.
    expect(store.shape(old)).toEqual(store.shape(today));
  }

  test("a dump of today's schema opens whole", async () => {
    const env = await store.fresh();
    const past = await livePast(env);
    const dump = store.dump(env);
    await expectWhole(dump, past);
    if (!process.env.WRITE_SCHEMA_FIXTURE) return;
    const path = join(FIXTURES, `${migrations.length}.${name}`);
    writeFileSync(`${path}.dump.gz`, gzipSync(dump));
    writeFileSync(`${path}.json.gz`, gzipSync(JSON.stringify(past)));
  });

  const files = readdirSync(FIXTURES);
  test("scripts/schema-fixture.sh has been run for the latest migration", () => {
    expect(files).toContain(`${migrations.length}.${name}.dump.gz`);
  });

  for (const file of files) {
    const [version, kind, part] = file.split(".");
    if (kind !== name || part !== "dump") continue;
    const read = (what) =>
      gunzipSync(readFileSync(join(FIXTURES, `${version}.${name}.${what}.gz`)));
    test(`released schema ${version} opens whole`, () =>
      expectWhole(read("dump"), JSON.parse(read("json"))));
  }
}

describe("schema versions on SQLite", () => suite("sqlite"));
onPostgres("schema versions on PostgreSQL", () => suite("postgres"));
