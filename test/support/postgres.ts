import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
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

/** A server for this test alone, to take down and bring up. */
export async function ownServer() {
  const script = fileURLToPath(new URL("../../scripts/postgres.sh", import.meta.url));
  const run = async (...args) => (await promisify(execFile)(script, args)).stdout.trim();
  const url = await run("start");
  onTestFinished(() => run("stop", url));
  return { url, do: (action) => run(action, url) };
}

/**
 * A loopback relay to the server. `cut` breaks the connection that next sends that text, before or
 * after the server has it. `refuse` breaks them all, and takes no new one until `admit`.
 */
export async function flakyLink(url) {
  const target = new URL(url);
  const sockets = new Set();
  let planned;
  let refusing = false;
  const server = createServer((near) => {
    if (refusing) return void near.destroy();
    const far = connect(Number(target.port || 5432), target.hostname);
    for (const [one, other] of [
      [near, far],
      [far, near],
    ]) {
      sockets.add(one.setNoDelay());
      one.on("error", () => {});
      one.on("close", () => sockets.delete(one) && other.destroy());
    }
    far.pipe(near);
    near.on("data", (bytes) => {
      if (!planned || !bytes.includes(planned.text)) return void far.write(bytes);
      const { when, andThen } = planned;
      planned = undefined;
      const end = () => Promise.resolve(andThen?.()).then(() => near.destroy());
      if (when === "before") return void end();
      far.unpipe(near).once("data", end).resume().write(bytes);
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const link = {
    url: Object.assign(new URL(url), { host: `127.0.0.1:${server.address().port}` }).href,
    cut(when, text, andThen) {
      planned = { when, text, andThen };
    },
    refuse() {
      refusing = true;
      for (const socket of sockets) socket.destroy();
    },
    admit() {
      refusing = false;
    },
  };
  onTestFinished(() => {
    link.refuse();
    server.close();
  });
  return link;
}

/** Variables for a hub on SQLite, whose folder outlasts it until the end of the test. */
export function freshFolder() {
  const folder = mkdtempSync(join(tmpdir(), "partyline-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return { DATABASE_URL: "", PARTYLINE_DATA_DIR: folder };
}
