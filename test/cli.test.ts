import { mkdirSync, readdirSync, readFileSync, renameSync, statSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import Database from "better-sqlite3";
import { expect, onTestFinished, test } from "vitest";
import { EXIT } from "../src/cli/exit.ts";
import { backUp } from "../src/store/backup.ts";
import { until } from "../src/testing/index.ts";
import { listenOnLoopback } from "../src/testing/wire.ts";
import { CONTROL, desk, finished, HOSTILE } from "./cli.support.ts";
import { freshDatabase, onPostgres } from "./support/postgres.ts";
import { cli } from "./support/program.ts";
import { surroundings, TOKEN } from "./support/world.ts";

const failure = (code, words) => ({ code, stdout: "", stderr: expect.stringContaining(words) });
const SQLITE = { DATABASE_URL: "" };

test("finds the hub and its token from the folder, and says so when there is none", async () => {
  const it = await surroundings({ env: { PARTYLINE_TOKEN: "" } });
  expect(await finished(it, ["runs"])).toEqual(failure(3, "No hub has run in this folder"));
  const hub = cli(it, "start");
  const [, url] = await until(() => /listening on (\S+)/.exec(hub.stdout));
  Object.assign(it.env, { PARTYLINE_PORT: new URL(url).port, PARTYLINE_HOST: "0.0.0.0" });
  expect((await finished(it, ["runs"])).stdout).toBe("There are none.\n");
  expect(await finished(it, ["runs", "--token", "wrong"])).toEqual(failure(4, "--token"));
  await hub.kill();
  const gone = `${url} cannot be reached. Start it with \`partyline start\``;
  expect(await finished(it, ["chat"], "Hello")).toEqual(failure(3, gone));
});

test("bad usage is 2, what does not exist is 5, and --url with --token needs no config", async () => {
  const it = await desk();
  const bad = [
    ["nonsense"],
    ["runs", "-n", "0"],
    ["runs", "--ending", "x"],
    ["runs", "--url", "x"],
  ];
  for (const { code } of await Promise.all(bad.map((args) => it.run(...args))))
    expect(code).toBe(2);
  const elsewhere = { ...it, env: { PARTYLINE_CONFIG: "missing.yaml" } };
  const args = ["runs", "show", "../tokens", "--url", it.hub.url, "--token", TOKEN];
  expect(await finished(elsewhere, args)).toEqual(failure(5, "no such run"));
});

test("this folder's token goes to no other hub, and an empty option is no default", async () => {
  const it = await desk();
  const heard = [];
  const other = await listenOnLoopback(
    createServer(({ headers }, response) => {
      heard.push(headers.authorization);
      response.end('{"runs":[]}');
    }),
  );
  onTestFinished(other.close);
  const proxied = { ...it, env: { ...it.env, HTTP_PROXY: other.url } };
  const remote = { ...it, env: { ...it.env, PARTYLINE_REMOTE_TOKEN: "theirs" } };
  expect(
    await Promise.all([
      it.run("runs", "--url", other.url),
      it.run("runs", "--url", ""),
      it.run("runs", "--token", ""),
      finished(proxied, ["runs", "--url", `${it.hub.url}/`]),
      finished(remote, ["runs", "--url", other.url]),
    ]),
  ).toMatchObject([failure(4, "--token"), { code: 2 }, { code: 2 }, { code: 0 }, { code: 0 }]);
  expect(heard).toEqual(["Bearer theirs"]);
});

test("lists and shows conversations and runs, with others' text kept harmless", async () => {
  const it = await desk();
  const conversation = await it.api.open();
  await conversation.ask(`look_up ${HOSTILE}`);
  const [run] = await it.json("runs", "--conversation", conversation.id);
  const outputs = await Promise.all([
    it.run("conversations", "--search", "Shipped"),
    it.run("conversations", "show", conversation.id),
    it.run("runs"),
    it.run("runs", "show", run.id),
    it.run("runs", "show", run.id, "--json"),
    it.run("usage", "--by", "agent"),
  ]);
  const [list, shown, runs, timeline, json, usage] = outputs.map(({ stdout }) => stdout);
  expect(list).toMatch(new RegExp(`^ID +UPDATED.*\n${conversation.id} .* answered +look_up`));
  expect(shown).toContain("  Result: Shipped");
  expect(runs).toMatch(new RegExp(`${run.id} .* answered`));
  expect(timeline).toMatch(/look_up done in \d+ ms: Shipped.*answered, \d+ tokens in/s);
  expect(JSON.parse(json).events[1].message.content).toBe(`look_up ${HOSTILE}`);
  expect(usage).toMatch(/assistant +2 /);
  for (const { stdout } of outputs) expect(stdout).not.toMatch(CONTROL);
});

test("a listing goes through pages, and says when it has stopped short", async () => {
  const it = await desk();
  await Promise.all(Array.from({ length: 210 }, async () => (await it.api.open()).send("Hello")));
  await until(async () => it.model.requests.length === 210);
  const { stdout, stderr } = await it.run("runs", "-n", "205", "--json");
  expect(new Set(JSON.parse(stdout).map(({ id }) => id)).size).toBe(205);
  expect(stderr).toContain("--limit");
  expect((await it.run("runs", "-n", "210")).stderr).toBe("");
});

test("decides approvals, and exports the audit trail", async () => {
  const it = await desk();
  await (await it.api.open()).ask("refund 7");
  const [{ id }] = await it.json("approvals");
  expect((await it.run("approvals", "show", id)).stdout).toContain('"order": "7"');
  expect((await it.run("approvals", "deny", id, "--reason", "Too late")).code).toBe(0);
  expect(await it.run("approvals", "approve", id)).toEqual(failure(1, "decided already"));
  expect(it.refunds).toEqual([]);
  const { stdout } = await it.run("audit", "export", "--action", "approval.decided");
  expect(stdout.trimEnd().split("\n").map(JSON.parse)).toMatchObject([{ why: "Too late" }]);
  expect((await it.run("audit")).stdout).toContain("approval.requested");
});

test("lets a stranger in, sets their role, exports and erases them", async () => {
  const it = await desk({ platforms: ["telegram"], closed: true });
  const ann = it.chat.user("Ann");
  const identity = `telegram:${ann.id}`;
  const dm = it.chat.dm(ann);
  await it.chat.ask(ann, dm, "Hello");
  expect((await it.run("conversations", "ignored")).stdout).toContain(identity);
  const [{ code }] = await it.json("pairings");
  expect((await it.run("pairings", "approve", code)).stdout).toBe(`${identity} is now: member.\n`);
  await it.chat.sees(dm, "let you in");
  it.chat.say(ann, dm, "My word is heron");
  await it.chat.sees(dm, "heron");
  await it.run("people", "role", identity, "guest");
  expect(await it.json("people", "--search", "Ann")).toMatchObject([
    { id: identity, role: "guest" },
  ]);

  const exported = async () =>
    JSON.stringify(JSON.parse((await it.run("people", "export", identity)).stdout));
  expect(await it.run("people", "erase", identity)).toEqual(failure(2, "--yes"));
  expect(await exported()).toContain("heron");
  expect((await it.run("people", "erase", identity, "--yes")).stdout).toContain(identity);
  expect(await exported()).not.toContain("heron");
});

test("opens a channel to everyone in it", async () => {
  const it = await desk({ platforms: ["telegram"], closed: true });
  const ann = it.chat.user("Ann");
  const general = it.chat.channel("general");
  await it.run("people", "role", `telegram:${it.chat.admin.id}`, "admin");
  await it.chat.ask(it.chat.admin, general, "Hello", { mention: true });
  const [{ id }] = await it.json("channels");
  await it.run("channels", "open", id);
  expect((await it.chat.ask(ann, general, "Me too", { mention: true })).text).toContain("Echo");
});

test("makes and revokes a token, and prints a sign-in link", async () => {
  const it = await desk();
  const secret = (await it.run("tokens", "create", "shop", "--agents", " billing,")).stdout.trim();
  expect((await it.pipe("Hello", "--token", secret)).code).toBe(0);
  expect(it.model.requests[0].prompt).toContain("Bill.");
  expect(await it.run("tokens", "--token", secret)).toEqual(failure(4, "admin"));
  const [{ id }] = await it.json("tokens");
  await it.run("tokens", "revoke", id);
  expect((await it.pipe("Hello", "--token", secret)).code).toBe(4);
  expect((await it.run("console")).stdout).toMatch(new RegExp(`^${it.hub.url}/\\S+\n$`));
});

test("adds, pauses, resumes and deletes a schedule", async () => {
  const it = await desk();
  const add = ["schedules", "add", "0 9 * * *", "Brief me", "--timezone", "Asia/Tokyo"];
  const id = (await it.run(...add)).stdout.trim();
  await it.run("schedules", "pause", id);
  expect((await it.run("schedules")).stdout).toMatch(/0 9 \* \* \* Asia\/Tokyo +paused/);
  expect((await it.run("schedules", "resume", id)).stdout).toContain("09:00");
  await it.run("schedules", "delete", id);
  expect(await it.json("schedules")).toEqual([]);
});

test("replays a run without running its tools, and forks it", async () => {
  const it = await desk();
  const conversation = await it.api.open();
  const { run } = await conversation.ask("look_up 7");
  expect(await it.run("replay", run, "--check")).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("is the same"),
  });

  it.model.script(({ last }) =>
    last.role === "tool" ? "Result: Lost" : { calls: [{ name: "refund", input: { order: "7" } }] },
  );
  const { code, stdout } = await it.run("replay", run, "--model", "other", "--check");
  expect(code).toBe(1);
  expect(stdout).toMatch(/Now: assistant on other.*^- look_up.*^\+ refund.*\[-Shipped-\]/ms);
  expect(it.refunds).toEqual([]);

  it.model.script(() => "Yes");
  await conversation.ask("Said later");
  const fork = (await it.run("fork", run)).stdout.trim();
  expect((await it.pipe("Sure?", "--conversation", fork)).stdout).toBe("Yes\n");
  expect(it.model.requests.at(-1).prompt).toContain("Result: Shipped");
  expect(it.model.requests.at(-1).prompt).not.toContain("Said later");
});

test("a backup of a running hub is private, overwrites nothing, and restores", async () => {
  const it = await desk({ env: SQLITE });
  const conversation = await it.api.open();
  await conversation.ask("Before");
  const { stdout, stderr } = await it.run("backup");
  const file = stdout.trim();
  expect(stderr).toContain("Backing up: 100%");
  expect(statSync(file).mode & 0o777).toBe(0o600);
  expect(readdirSync(join(file, ".."))).toHaveLength(1);
  expect(await it.run("backup", file)).toEqual(failure(1, "exists"));

  mkdirSync(join(it.folder, "restored"));
  renameSync(file, join(it.folder, "restored/partyline.db"));
  await conversation.ask("After");
  it.env.PARTYLINE_DATA_DIR = "restored";
  await it.restart();
  const { messages } = await it.json("conversations", "show", conversation.id);
  expect(messages).toMatchObject([{ content: "Before" }, { role: "assistant" }]);

  it.env.DATABASE_URL = "postgres://127.0.0.1/unused";
  expect(await it.run("backup")).toEqual(failure(2, "pg_dump"));
});

test("a backup ends, and holds one moment, though there is a commit at each of its steps", async () => {
  const { folder } = await surroundings();
  const db = new Database(join(folder, "partyline.db"));
  onTestFinished(() => db.close());
  db.exec("PRAGMA journal_mode = WAL; CREATE TABLE notes (bytes BLOB)");
  const add = db.prepare("INSERT INTO notes VALUES (zeroblob(1000000))");
  for (let row = 0; row < 16; row++) add.run();
  let steps = 0;
  await backUp(folder, join(folder, "copy.db"), () => {
    if (++steps > 20) throw new Error("It keeps starting again");
    add.run();
  });
  expect(steps).toBeGreaterThan(3);
  db.prepare("ATTACH ? AS copy").run(join(folder, "copy.db"));
  expect(db.prepare("SELECT count(*) FROM copy.notes").pluck().get()).toBe(16);
});

onPostgres("copy-to-postgres", () => {
  test("moves a stopped hub, which goes on from there", async () => {
    const it = await desk({ env: SQLITE });
    await it.pipe("Before");
    it.env.DATABASE_URL = await freshDatabase();
    onTestFinished(it.stop);
    expect(await it.run("copy-to-postgres")).toEqual(failure(1, "Stop it"));
    await it.stop();
    const { stdout, stderr } = await it.run("copy-to-postgres");
    expect(stdout).toMatch(/Copied and checked \d+ rows/);
    expect(stderr).toContain("Copying events: 100%");
    await it.start();
    expect(await it.json("conversations")).toMatchObject([{ title: "Before" }]);
  });
});

test("the manual has every command and exit code", async () => {
  const manual = readFileSync(new URL("../docs/cli.md", import.meta.url), "utf8");
  const { code, stdout } = await finished(await surroundings(), ["--help"]);
  expect(code).toBe(0);
  const commands = [...stdout.matchAll(/^ {2}(?!help)([a-z][\w-]+)/gm)].map(([, name]) => name);
  expect(commands).toContain("doctor");
  for (const name of commands) expect(manual).toContain(`\`${name}`);
  for (const exit of Object.values(EXIT)) expect(manual).toContain(`| ${exit} |`);
});

test("an empty filter never means everything, and a webhook must be a URL", async () => {
  const { run } = await desk();
  for (const args of [
    ["audit", "export", "--identity", ""],
    ["chat", "--conversation", ""],
    ["slack-manifest", "--webhook", "/slack"],
  ]) {
    const stderr = expect.stringContaining(args.at(-2));
    expect(await run(...args)).toEqual({ code: EXIT.usage, stdout: "", stderr });
  }
});
