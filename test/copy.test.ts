import { execFileSync } from "node:child_process";
import { join } from "node:path";
import Database from "better-sqlite3";
import { expect, test } from "vitest";
import { copyToPostgres } from "../src/store/copy.ts";
import { expectPast, hubOn, livePast } from "./support/past.ts";
import { freshDatabase, freshFolder, onPostgres, ownServer, sql } from "./support/postgres.ts";
import { cli } from "./support/program.ts";
import { world } from "./support/world.ts";

async function places() {
  const env = freshFolder();
  const [dataDir, databaseUrl] = [env.PARTYLINE_DATA_DIR, await freshDatabase()];
  function inFile(work) {
    const file = new Database(join(dataDir, "partyline.db"));
    try {
      return work(file);
    } finally {
      file.close();
    }
  }
  return { env, dataDir, databaseUrl, inFile };
}

onPostgres("copying a hub to PostgreSQL", () => {
  test("the command copies every table, and the hub carries on there, search included", async () => {
    const { env, dataDir, databaseUrl, inFile } = await places();
    const past = await livePast(env);
    const run = cli(
      { folder: dataDir, env: { ...env, DATABASE_URL: databaseUrl } },
      "copy-to-postgres",
    );
    expect(await run.exited, run.stderr).toBe(0);

    const tables = inFile((file) => file.pragma("main.table_list")).filter(
      ({ name, type }) => type !== "shadow" && !/^(sqlite_|nodes$)/.test(name),
    );
    // What is recalled there below was indexed before the copy.
    const indexed = "SELECT 1 FROM passages JOIN passage_index ON rowid = id WHERE text ~ 'heron'";
    expect(await sql(databaseUrl, indexed)).not.toEqual([]);
    for (const { name } of tables) {
      const count = `SELECT CAST(count(*) AS INTEGER) AS count FROM ${name}`;
      expect(await sql(databaseUrl, count), name).toEqual(
        inFile((file) => file.prepare(count).all()),
      );
    }
    await expectPast({ DATABASE_URL: databaseUrl }, past);
  });

  test("many rows and large files go in batches, with progress", async () => {
    const { env, inFile, ...options } = await places();
    await (await world({ env })).stop();
    inFile((file) => {
      file.exec(`WITH RECURSIVE n (i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 1200)
        INSERT INTO presence (channel, identity) SELECT i % 7, i FROM n`);
      const insert = file.prepare("INSERT INTO blobs (id, bytes, at) VALUES (?, randomblob(?), 0)");
      for (const [id, megabytes] of [9, 3, 3].entries()) insert.run(`${id}`, megabytes * 2 ** 20);
    });
    const progress = { presence: [], blobs: [] };
    const onProgress = ({ table, done, total }) => progress[table]?.push(`${done}/${total}`);
    const copied = await copyToPostgres({ ...options, onProgress });
    expect(copied).toContainEqual({ table: "presence", rows: 1200 });
    expect(progress).toEqual({
      presence: ["500/1200", "1000/1200", "1200/1200"],
      blobs: ["1/3", "3/3"],
    });
  });

  test("it refuses no hub, a running hub and a database in use", async () => {
    const { env, ...options } = await places();
    await expect(copyToPostgres(options)).rejects.toMatchObject({ code: "not_found" });
    const it = await world({ env });
    await (await it.api.open()).ask("hello");
    await expect(copyToPostgres(options)).rejects.toMatchObject({ code: "store_in_use" });
    await it.stop();
    await copyToPostgres(options);
    await expect(copyToPostgres(options)).rejects.toThrow("Set DATABASE_URL to an empty one");
  });

  test("tables of another program in that database are left alone", async () => {
    const { env, ...options } = await places();
    await (await world({ env })).stop();
    await sql(options.databaseUrl, "CREATE TABLE shop (); CREATE TABLE stock AS SELECT 1 AS n");
    await copyToPostgres(options);
    expect(await sql(options.databaseUrl, "TABLE stock")).toEqual([{ n: 1 }]);
  });

  test("a copy that differs is found out, and nothing is kept", async () => {
    const { env, ...options } = await places();
    const source = await world({ env });
    await (await source.api.open()).ask("hello");
    await source.stop();
    await (await world({ env: { DATABASE_URL: options.databaseUrl } })).stop();
    await sql(options.databaseUrl, "DELETE FROM passes; ALTER TABLE events ALTER at TYPE real");
    await expect(copyToPostgres(options)).rejects.toThrow("The copy of events differs");
    expect(await sql(options.databaseUrl, "SELECT id FROM conversations")).toEqual([]);
  });
});

onPostgres("a backup of PostgreSQL", () => {
  test("that is made while the hub runs restores whole, as the manual says", async () => {
    const { url } = await ownServer();
    const past = await livePast({ DATABASE_URL: url });
    await hubOn({ DATABASE_URL: url }, 0);
    const dump = join(freshFolder().PARTYLINE_DATA_DIR, "partyline.dump");
    execFileSync("pg_dump", ["--format=custom", `--file=${dump}`, url]);

    await sql(url, "CREATE DATABASE restored");
    const DATABASE_URL = new URL("restored", url).href;
    execFileSync("pg_restore", ["--no-owner", `--dbname=${DATABASE_URL}`, dump]);
    await expectPast({ DATABASE_URL }, past);
  });
});
