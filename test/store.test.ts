import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { systemClock } from "../src/protocol/index.ts";
import { checkStore, openStore } from "../src/start/store.ts";
import { getBlob, putBlob } from "../src/store/blobs.ts";
import { openChannel } from "../src/store/channels.ts";
import { issueCode, redeemCode } from "../src/store/codes.ts";
import { openConversation } from "../src/store/conversations.ts";
import { loadCursors, saveCursors } from "../src/store/cursors.ts";
import { lockName, StoreUnavailable } from "../src/store/db.ts";
import { append, eventsAfter, Superseded } from "../src/store/events.ts";
import { arrive } from "../src/store/inbox.ts";
import { migrations } from "../src/store/migrations/index.ts";
import { hold, isAlive } from "../src/store/runs.ts";
import { addToUsage, spentBy } from "../src/store/usage.ts";
import { until } from "../src/testing/index.ts";
import { flakyLink, freshDatabase, onPostgres, sql } from "./support/postgres.ts";
import { latch } from "./support/world.ts";

const log = { debug() {}, info() {}, warn() {}, error() {} };
const many = (length, work) => Promise.all(Array.from({ length }, (_, index) => work(index)));
const put = (tx, name, value = "") => saveCursors(tx, "test", "bot", { [name]: value });
const stored = (db) => loadCursors(db, "test", "bot");
const said = (content) => ({
  type: "agent.message.created",
  message: { id: "m", role: "user", content },
});

function sqlite() {
  const folder = mkdtempSync(join(tmpdir(), "partyline-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return { dataDir: join(folder, "data") };
}

const postgres = async () => ({ databaseUrl: await freshDatabase(), token: "shared" });

async function open(config) {
  const db = await openStore(config, { clock: systemClock, log });
  onTestFinished(db.close);
  const heard = [];
  db.listen((notice) => notice.type === "nodes" || heard.push(notice));
  return Object.assign(db, { heard });
}

function converse(db) {
  const address = { platform: "test", account: "bot", channel: "C1" };
  return db.transact(async (tx) => {
    const { id: channel } = await openChannel(tx, address, "test:ana");
    return openConversation(tx, { channel, address, firstAgent: "assistant" });
  });
}

function contract(place) {
  test("what is committed is there after reopening, under a new node", async () => {
    const config = await place();
    const first = await open(config);
    await first.transact((tx) => put(tx, "offset", "7"));
    await first.close();
    const second = await open(config);
    expect(await stored(second)).toEqual({ offset: "7" });
    expect(await isAlive(second, first.node)).toBe(false);
    expect(await isAlive(second, second.node)).toBe(true);
  });

  test("of transactions that share a commit, one that fails leaves no trace, and harms none", async () => {
    const db = await open(await place());
    const after = [];
    const outcomes = await many(60, (n) =>
      db
        .transact(async (tx) => {
          await put(tx, `n${n}`);
          tx.afterCommit(() => after.push(n));
          tx.notify({ type: "stop", run: `n${n}` });
          if (n % 3 === 1) throw new Error("changed its mind");
          if (n % 3 === 2) await tx.run("INSERT INTO cursors (platform) VALUES (?)", "lacking");
        })
        .then(
          () => "kept",
          (error) => (error instanceof StoreUnavailable ? "outage" : "refused"),
        ),
    );
    const kept = await many(20, (n) => `n${n * 3}`);
    expect(outcomes).toEqual(await many(60, (n) => (n % 3 ? "refused" : "kept")));
    expect(Object.keys(await stored(db)).sort()).toEqual(kept.sort());
    expect(db.heard.map(({ run }) => run).sort()).toEqual(kept);
    expect(after).toHaveLength(20);
  });

  test("patient work is committed with no other to join, and before the store closes", async () => {
    const config = await place();
    const first = await open(config);
    await first.transact((tx) => put(tx, "alone", "1"), { patient: true });
    const last = first.transact((tx) => put(tx, "last", "2"), { patient: true });
    await first.close();
    await last;
    expect(await stored(await open(config))).toEqual({ alone: "1", last: "2" });
  });

  test("a listener can read what its notice tells of", async () => {
    const db = await open(await place());
    const seen = new Promise((resolve) =>
      db.listen(({ type }) => type === "due" && resolve(stored(db))),
    );
    await db.transact(async (tx) => {
      tx.notify({ type: "due" });
      await put(tx, "late");
    });
    expect(await seen).toEqual({ late: "" });
  });

  test("large numbers and sums are numbers, and bytes and odd text come back", async () => {
    const db = await open(await place());
    const id = await converse(db);
    const payer = { identity: "test:ana", channel: "c", agent: "a" };
    const bytes = Buffer.from([0, 255, 92, 39, 0]);
    const text = "nul \0, quote ', mark ?, $1, 😀, half \ud83d";
    await many(2, () =>
      db.transact(async (tx) => {
        await addToUsage(tx, "day", payer, { input: 2 ** 40, cached: 0, output: 1, cost: 0.25 });
        await putBlob(tx, { id: "blob", bytes });
        await append(tx, id, [said(text)]);
        await put(tx, "name", "a\0b");
      }),
    );
    const spent = await spentBy(db, "day", "agent", payer);
    expect(spent).toEqual({ calls: 2, tokens: 2 ** 41 + 2, cost: 0.5 });
    expect(await getBlob(db, undefined, "blob")).toEqual(bytes);
    expect((await eventsAfter(db, id, 0, 1))[0].message.content).toBe(text);
    expect((await stored(db)).name).toMatch(/^a.b$/);
    const literal = "SELECT '?' AS mark, name FROM cursors WHERE value = ? -- why?";
    expect(await db.all(literal, "a\0b")).toEqual([{ mark: "?", name: "name" }]);
  });

  test("writers at once share one conversation, and leave its log without a gap", async () => {
    const db = await open(await place());
    const [id, ...others] = await many(10, () => converse(db));
    expect(new Set(others)).toEqual(new Set([id]));
    await many(40, (n) => db.transact((tx) => append(tx, id, [said(`${n}`), said(`${n}`)])));
    const events = await eventsAfter(db, id, 0, 100);
    expect(events.map(({ seq }) => seq)).toEqual(await many(80, (n) => n + 1));
    for (let n = 0; n < 80; n += 2) expect(events[n].message).toEqual(events[n + 1].message);
  });

  test("a run's former owner cannot write", async () => {
    const db = await open(await place());
    const id = await converse(db);
    await db.transact((tx) => hold(tx, id, "run", "new"));
    const write = (owner) =>
      db.transact((tx) => append(tx, id, [said(owner)], { run: "run", owner }));
    await expect(write("old")).rejects.toThrow(Superseded);
    expect(await write("new")).toMatchObject([{ seq: 1 }]);
  });

  test("of many at once, one stores a message, one redeems a code, and one passes a check", async () => {
    const db = await open(await place());
    const winners = async (work) =>
      (await many(12, () => db.transact(work))).filter(Boolean).length;
    const issue = { kind: "link", holder: "test:ana", groups: 2, lastsMs: 60_000 };
    const code = await db.transact((tx) => issueCode(tx, issue));
    expect(await winners((tx) => arrive(tx, { key: "k" }, { state: "handled" }))).toBe(1);
    expect(await winners((tx) => redeemCode(tx, "link", code))).toBe(1);
    const first = async (tx) => {
      await lockName(tx, "first");
      return !("first" in (await stored(tx))) && put(tx, "first").then(() => true);
    };
    expect(await winners(first)).toBe(1);
  });

  test("a newer database is refused, and left as it is", async () => {
    const config = await place();
    const db = await open(config);
    await db.transact((tx) =>
      tx.run("INSERT INTO migrations VALUES (?, 0)", migrations.length + 1),
    );
    await db.close();
    await expect(open(config)).rejects.toMatchObject({ code: "store_too_new" });
    expect(await checkStore(config)).toEqual([
      { level: "fault", message: expect.stringContaining("Upgrade Partyline") },
    ]);
  });

  test("a check migrates nothing, and works beside a running hub", async () => {
    const config = await place();
    const empty = [{ level: "ok", message: expect.stringContaining("is empty") }];
    expect([await checkStore(config), await checkStore(config)]).toEqual([empty, empty]);
    expect(existsSync(config.dataDir ?? "")).toBe(false);
    await open(config);
    expect(await checkStore(config)).toEqual([
      { level: "ok", message: expect.stringContaining("is up to date") },
    ]);
  });
}

describe("the store contract on SQLite", () => {
  contract(sqlite);

  test("a second process is refused until the first has closed", async () => {
    const config = sqlite();
    const first = await open(config);
    await expect(open(config)).rejects.toMatchObject({ code: "store_in_use" });
    await first.close();
    expect((await open(config)).node).not.toBe(first.node);
  });

  test("writes that come together share one commit", async () => {
    const db = await open(sqlite());
    await db.get("PRAGMA wal_checkpoint(TRUNCATE)");
    await many(100, (n) => db.transact((tx) => put(tx, `n${n}`)));
    // Each commit of its own would have added a page to the write-ahead log.
    expect((await db.get("PRAGMA wal_checkpoint(PASSIVE)")).log).toBeLessThan(10);
  });

  test("a check names a file that is no database", async () => {
    const config = sqlite();
    await (await open(config)).close();
    writeFileSync(join(config.dataDir, "partyline.db"), "not a database".repeat(100));
    expect(await checkStore(config)).toEqual([
      { level: "fault", message: expect.stringContaining("partyline.db") },
    ]);
  });
});

onPostgres("the store contract on PostgreSQL", () => {
  contract(postgres);

  test("nodes that start together migrate once, and all join", async () => {
    const config = await postgres();
    const [db] = await many(5, () => open(config));
    expect(await db.all("SELECT version FROM migrations")).toHaveLength(migrations.length);
    expect(await db.all("SELECT id FROM nodes")).toHaveLength(5);
  });

  test("a wrong password is named, without the password", async () => {
    const url = Object.assign(new URL(await freshDatabase()), { password: "wrong-4711" });
    const [{ level, message }] = await checkStore({ databaseUrl: url.href, token: "shared" });
    expect([level, message]).toEqual(["fault", expect.stringContaining("Check DATABASE_URL")]);
    expect(message).not.toContain("4711");
    await expect(open({ databaseUrl: url.href })).rejects.toThrow(message);
  });

  test("a deadlock is tried again, even if the work catches its error", async () => {
    const db = await open(await postgres());
    const holding = { a: latch(), b: latch() };
    let tries = 0;
    const cross = (mine, theirs) =>
      db.transact(async (tx) => {
        tries++;
        await put(tx, mine, mine);
        holding[mine].open();
        await holding[theirs];
        await put(tx, theirs, mine).catch(() => {});
      });
    await Promise.all([cross("a", "b"), cross("b", "a")]);
    const { a, b } = await stored(db);
    expect([a, tries]).toEqual([b, 3]);
  });

  test.each(["before", "after"])("a commit that is cut %s it lands happens once", async (when) => {
    const link = await flakyLink(await freshDatabase());
    const db = await open({ databaseUrl: link.url });
    const [id, node] = [await converse(db), db.node];
    link.cut(when, "COMMIT\0");
    await db.transact((tx) => append(tx, id, [said("once")]));
    expect(await eventsAfter(db, id, 0, 9)).toHaveLength(1);
    expect(db.heard).toEqual([{ type: "events", conversation: id }]);
    expect(db.node).toBe(node);
  });

  test("notices reach other nodes in order, with deltas joined, whatever their size", async () => {
    const config = await postgres();
    const [near, far] = [await open(config), await open(config)];
    const stranger = await open(await postgres());
    await near.cluster.want("look", true);
    const pieces = await many(3000, (n) => `${n} 😀\0"語 `);
    let offset = 0;
    for (const text of pieces) {
      const delta = { type: "agent.message.delta", run: "r", text, offset };
      near.notify({ type: "delta", conversation: "c", delta, after: 1 });
      offset += text.length;
      if (text.startsWith("999 ")) near.notify({ type: "events", conversation: "c" });
    }
    await near.transact(async (tx) => tx.notify({ type: "due" }));
    await until(() => far.heard.at(-1)?.type === "due");
    expect(far.heard.map(({ type, delta }) => delta?.text ?? type)).toEqual([
      pieces.slice(0, 1000).join(""),
      "events",
      pieces.slice(1000).join(""),
      "due",
    ]);
    expect([near.heard.length, stranger.heard.length]).toEqual([3002, 0]);
  });

  test("an outage is called one, and afterwards all works again, notices too", async () => {
    const config = await postgres();
    const link = await flakyLink(config.databaseUrl);
    const [cut, other] = [await open({ databaseUrl: link.url }), await open(config)];
    const former = cut.node;
    await cut.cluster.want("poll", true);
    await other.cluster.want("poll", true);
    expect(other.cluster.duties().get("poll")).toBe(former);

    link.refuse();
    await expect(stored(cut)).rejects.toThrow(StoreUnavailable);
    await expect(cut.transact((tx) => put(tx, "lost"))).rejects.toThrow(StoreUnavailable);
    await until(() => other.cluster.duties().get("poll") === other.node);
    expect([cut.cluster.isSure(), cut.cluster.duties().size]).toEqual([false, 0]);

    link.admit();
    await until(() => cut.cluster.isSure());
    expect(cut.node).not.toBe(former);
    await cut.transact((tx) => put(tx, "back"));
    await until(() => {
      other.notify({ type: "due" });
      return cut.heard.length > 0;
    });
    expect(await stored(other)).toEqual({ back: "" });
  });

  test("a node that was declared dead cannot commit until it has a new id", async () => {
    const config = await postgres();
    const db = await open(config);
    const former = db.node;
    await sql(config.databaseUrl, "DELETE FROM nodes");
    const write = () => db.transact(async (tx) => tx.node).catch(() => undefined);
    expect(await until(write)).not.toBe(former);
  });

  test("a node joins again even if the answer to its joining is lost", async () => {
    const config = await postgres();
    const link = await flakyLink(config.databaseUrl);
    const db = await open({ databaseUrl: link.url });
    const lost = latch();
    link.cut("after", "INSERT INTO nodes", lost.open);
    // A new connection has prepared nothing, so it sends the statement's text.
    link.refuse();
    await sql(config.databaseUrl, "DELETE FROM nodes");
    link.admit();
    await lost;
    await until(() => db.cluster.isSure());
    expect(await isAlive(db, db.node)).toBe(true);
  });
});
