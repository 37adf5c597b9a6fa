import { join } from "node:path";
import Database from "better-sqlite3";
import { describe, expect, it } from "vitest";
import { z } from "zod";
import { defineTool } from "../src/index.ts";
import { fileIn } from "../src/store/sqlite.ts";
import { until } from "../src/testing/index.ts";
import { call, desk, parts, triage } from "./handoffs.support.ts";
import {
  calling,
  chatter,
  erase,
  isSummary,
  lastPrompt,
  leaks,
  memoryWorld,
  obedient,
  rowsOf,
  storedText,
} from "./memory.support.ts";

// Zelda's words get into other people's conversations and letters, and then she is erased.

const BUSY = `SELECT 1 FROM conversations WHERE run IS NOT NULL
  UNION SELECT 1 FROM inbox WHERE state = 'waiting'
  UNION SELECT 1 FROM outbox WHERE state = 'pending'`;
const settled = (w) => until(async () => (await rowsOf(w, BUSY)).length === 0);

/** From now on the platform takes no post, so that each stays in the outbox as failed. */
function close(chat) {
  for (const kind of ["send", "edit", "stream"]) {
    chat.wire.fail(kind, { how: "forbidden" }, { times: Infinity });
  }
}

async function untilKept(w, where) {
  const holds = async () => JSON.stringify(await rowsOf(w, where)).match(/heron|zelda/i);
  await until(holds);
  await settled(w);
}
const IN_LETTER = "SELECT letter FROM outbox WHERE state = 'failed'";

async function forkLatest(w) {
  const [{ id }] = await rowsOf(w, "SELECT id FROM runs ORDER BY started_at DESC, id DESC");
  const forked = await w.api.call("POST", `/v1/runs/${id}/fork`);
  expect(forked.status).toBe(201);
  return forked.body.id;
}

async function expectErased(w, identity) {
  expect(await leaks(w)).not.toBeNull();
  expect((await erase(w, identity)).status).toBe(200);
  expect(await leaks(w)).toBeNull();
}

describe("a handoff's copies", () => {
  async function passed(to, options) {
    const script = parts({
      triage: (asked) => (triage(asked).calls ? triage(asked) : "Done"),
      billing: ({ last }) =>
        last.text.includes("Close it") ? call("resolve_handoff", { outcome: "By heron" }) : "On it",
    });
    const w = await desk({ script, ...options });
    w.home.say(w.ana, w.dm, `Pass to ${to}`);
    const thread = await w.thread();
    await settled(w);
    const zelda = w.away.user("Zelda");
    const say = (text) => w.away.say(zelda, thread, text, { mention: true });
    return { w, say, identity: `slack:${zelda.id}` };
  }
  const ownWords = (w) => rowsOf(w, "SELECT 1 FROM events WHERE body LIKE '%Pass to%'");

  it.each(["/resolve By heron", "Close it"])("go when she ended it with %j", async (text) => {
    const { w, say, identity } = await passed("desk", { confirm: false });
    close(w.away);
    say(text);
    await until(() => w.model.requests.some(({ said }) => said.includes("has resolved your")));
    await untilKept(w, IN_LETTER);
    await forkLatest(w);
    await expectErased(w, identity);
    expect(await ownWords(w)).toHaveLength(1);
  });

  it("go when she dictated an outcome that still waits to be sent", async () => {
    const { w, say, identity } = await passed("desk");
    close(w.away);
    say("Close it");
    await untilKept(w, IN_LETTER);
    await expectErased(w, identity);
  });

  it("go when her answers were relayed, and she handed back", async () => {
    const { w, say, identity } = await passed("team");
    close(w.home);
    close(w.away);
    say("It is a heron");
    await untilKept(w, IN_LETTER);
    say("/resume");
    await untilKept(w, `${IN_LETTER} AND letter LIKE '%handed the conversation back%'`);
    w.home.say(w.ana, w.dm, "Thanks");
    await until(() => w.model.requests.at(-1).said.includes("Thanks"));
    await settled(w);
    await forkLatest(w);
    await expectErased(w, identity);
  });

  it("go when her own brief never arrived", async () => {
    const w = await desk();
    const zelda = w.home.user("Zelda");
    close(w.away);
    w.home.say(zelda, w.home.dm(zelda), "Pass to desk");
    await untilKept(w, IN_LETTER);
    await expectErased(w, `telegram:${zelda.id}`);
  });
});

describe("an approval's copies", () => {
  const order = defineTool({
    name: "order",
    description: "Orders",
    input: z.object({ what: z.string() }),
    effect: "write",
    run: () => "Ordered",
  });

  /** Bob asks for a call, and an admin denies it with a reason. His agent then tries another. */
  async function denied(options) {
    const script = (asked) => {
      if (isSummary(asked)) return `About ${asked.prompt.match(/heron/) ?? "ink"}.`;
      if (!asked.last.text.includes("Denied")) return obedient(asked);
      return { calls: [{ name: "order", input: { what: "paper" } }] };
    };
    const config = { agents: { assistant: { tools: ["order", "recall"] } } };
    const w = await memoryWorld({ script, tools: [order], config, ...options });
    const bob = w.chat.user("Bob");
    const pending = async () => (await w.api.get("/v1/approvals")).approvals[0];
    w.chat.say(bob, w.chat.dm(bob), calling("order", { what: "ink" }));
    const { id } = await until(pending);
    await settled(w);
    async function deny() {
      await w.api.call("POST", `/v1/approvals/${id}`, { decision: "deny", reason: "heron" });
      await until(async () => (await pending())?.input.what === "paper");
      await settled(w);
    }
    return { w, bob, deny, pending };
  }

  it("go from the cards, the next request and a fork, and that request stays open", async () => {
    const { w, deny, pending } = await denied({ platforms: ["telegram"] });
    close(w.chat);
    await deny();
    await forkLatest(w);
    await expectErased(w, "api:admin");
    expect(await pending()).toMatchObject({ why: expect.stringContaining("ink") });
  });

  it("go from a fork that has them only in its summary", async () => {
    const { w, bob, deny } = await denied({ platforms: ["telegram"] });
    await deny();
    await chatter(w.as(bob), 18);
    expect(lastPrompt(w.model)).toContain("About heron");
    await forkLatest(w);
    await expectErased(w, "api:admin");
  });

  it("go from what the requester has recalled on a linked account", async () => {
    const { w, bob, deny } = await denied({ platforms: ["telegram", "slack"] });
    await deny();
    const [first, second] = [w.as(bob), w.as(w.slack.user("Bob"), undefined, w.slack)];
    await second(`/link ${/\w{4}-\w{4}/.exec(await first("/link"))}`);
    await settled(w);
    await first("/link confirm");
    await settled(w);
    w.model.script(obedient);
    expect(await second.recall("pending call denied")).toContain("heron");
    await forkLatest(w);
    await expectErased(w, "api:admin");
  });
});

describe("a notice's copies", () => {
  it("go from someone else's listing of the channel's facts", async () => {
    const w = await memoryWorld({ platforms: ["telegram"] });
    const [zelda, ops] = [w.chat.user("Zelda"), w.chat.channel("ops")];
    await w.as(zelda, ops).call("remember", { key: "bird", value: "heron" });
    close(w.chat);
    w.chat.say(w.chat.user("Bob"), ops, "/memory", { mention: true });
    await untilKept(w, IN_LETTER);
    await expectErased(w, `telegram:${zelda.id}`);
  });

  it("go from the news that she has sent someone's link code", async () => {
    const w = await memoryWorld({ platforms: ["telegram", "slack"] });
    const [code] = /\w{4}-\w{4}/.exec(await w.as(w.chat.user("Bob"))("/link"));
    const zelda = w.slack.user("Zelda");
    close(w.telegram);
    await w.as(zelda, undefined, w.slack)(`/link ${code}`);
    await untilKept(w, IN_LETTER);
    await expectErased(w, `slack:${zelda.id}`);
  });

  it("leave an answer that is owed to someone else in the same channel", async () => {
    const w = await memoryWorld({ platforms: ["telegram"], script: () => "An osprey." });
    const [zelda, ops] = [w.chat.user("Zelda"), w.chat.channel("ops")];
    await w.as(zelda, ops)("A heron");
    close(w.chat);
    w.chat.say(w.chat.user("Bob"), ops, "Which bird?", { mention: true });
    await until(async () => (await rowsOf(w, IN_LETTER)).length);
    await expectErased(w, `telegram:${zelda.id}`);
    expect(JSON.stringify(await rowsOf(w, IN_LETTER))).toContain("An osprey.");
    expect(await storedText(w)).toContain("Which bird?");
  });
});

it("takes a fork that was made under schema 8", async () => {
  const w = await memoryWorld({ script: () => "A heron." });
  await (await w.open("zelda"))("Which bird?");
  const fork = await forkLatest(w);
  await w.api.call("POST", `/v1/agents/assistant/conversations/${fork}/messages`, {
    content: "Again?",
  });
  await settled(w);
  await w.stop();
  const downgrade = "DROP TABLE forks; DELETE FROM migrations WHERE version >= 9";
  if (w.env.DATABASE_URL) await rowsOf(w, downgrade);
  else new Database(fileIn(join(w.folder, "data"))).exec(downgrade).close();
  await w.start();
  await expectErased(w, "api:admin/zelda");
});
