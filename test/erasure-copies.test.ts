import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import Database from "better-sqlite3";
import { describe, expect, it } from "vitest";
import { parseDocument } from "yaml";
import { z } from "zod";
import { defineTool } from "../src/index.ts";
import { forks } from "../src/store/migrations/009-forks.ts";
import { fileIn } from "../src/store/sqlite.ts";
import { until } from "../src/testing/index.ts";
import { call, desk, parts, postsWith, triage } from "./handoffs.support.ts";
import {
  calling,
  chatter,
  erase,
  isSummary,
  lastPrompt,
  leaks,
  memoryWorld,
  obedient,
  reasoned,
  rowsOf,
  settled,
  storedText,
  untilSummarised,
} from "./memory.support.ts";
import { askFor, MORNING, runNext, scheduling } from "./schedules.support.ts";
import { PLATFORMS } from "./support/world.ts";

// Zelda's words get into other people's conversations and letters, and then she is erased.

const order = defineTool({
  name: "order",
  description: "Orders",
  input: z.object({ what: z.string() }),
  effect: "write",
  run: () => "Ordered",
});
const ordering = { tools: [order], config: { agents: { assistant: { tools: ["order"] } } } };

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
});

describe("a quote of the bot's post with her words", () => {
  it.each(PLATFORMS)("goes when it is her job's result on %s", async (platform) => {
    const script = scheduling(() => "Reminder for Zelda: heron");
    const w = await memoryWorld({ platforms: [platform], now: MORNING, script });
    const [zelda, bob, ops] = [w.chat.user("Zelda"), w.chat.user("Bob"), w.chat.channel("ops")];
    await askFor(w, zelda, ops, { when: "0 9 * * *", prompt: "Remind me" });
    await runNext(w);
    const { id } = await until(() => postsWith(w.chat, "Reminder for")[0]);
    const [place, replyTo] = platform === "slack" ? [{ ...ops, thread: id }] : [ops, id];
    await w.chat.ask(bob, place, "What is this?", { mention: true, replyTo });
    await settled(w);
    await expectErased(w, `${platform}:${zelda.id}`);
    await w.as(bob, place)("And now?");
    expect(lastPrompt(w.model)).toMatch(/^(?!.*heron).*What is this/s);
  });

  it("goes when it was relayed to people in another channel", async () => {
    const w = await desk({ away: "discord" });
    const zelda = w.home.user("Zelda");
    w.home.say(zelda, w.home.dm(zelda), "Pass to team");
    const thread = await w.thread();
    w.home.say(zelda, w.home.dm(zelda), "My code word is heron");
    const { id } = await until(() => postsWith(w.away, "heron")[0]);
    await settled(w);
    w.away.say(w.maya, thread, "Got it", { replyTo: id });
    await w.home.sees(w.home.dm(zelda), "Got it");
    await settled(w);
    await expectErased(w, `telegram:${zelda.id}`);
  });

  it("goes when it is her approval card in an admin's DM", async () => {
    const w = await memoryWorld({ platforms: ["telegram"], ...ordering });
    const [zelda, adminsDm] = [w.chat.user("Zelda"), w.chat.dm(w.chat.admin)];
    w.chat.say(zelda, w.chat.dm(zelda), calling("order", { what: "heron" }));
    const { id } = await w.chat.sees(adminsDm, "needs approval");
    await settled(w);
    await w.chat.ask(w.chat.admin, adminsDm, "Is this safe?", { replyTo: id });
    await settled(w);
    await expectErased(w, `telegram:${zelda.id}`);
    expect(await storedText(w)).toContain("Is this safe?");
  });

  it("goes when it lists a fact that she noted in another thread", async () => {
    const w = await memoryWorld({ platforms: ["discord"] });
    const [zelda, bob, ops] = [w.chat.user("Zelda"), w.chat.user("Bob"), w.chat.channel("ops")];
    await w.as(zelda, w.chat.thread(ops)).call("remember", { key: "bird", value: "heron" });
    const { id } = await w.chat.ask(bob, ops, "/memory", { mention: true });
    await w.chat.ask(bob, ops, "Is that right?", { mention: true, replyTo: id });
    await settled(w);
    await expectErased(w, `discord:${zelda.id}`);
  });
});

describe("a forward of her message", () => {
  /** She writes where the bot is not addressed, so that the hub has only the forward. */
  async function written(options) {
    const w = await memoryWorld({ platforms: ["telegram"], script: () => "Noted", ...options });
    const [zelda, bob, ops] = [w.chat.user("Zelda"), w.chat.user("Bob"), w.chat.channel("ops")];
    const bytes = Buffer.from("A heron by the lake.\n".repeat(2000));
    const files = [{ name: "heron.txt", mime: "text/plain", bytes }];
    const said = w.chat.say(zelda, ops, "My code word is heron", { files });
    return { w, bob, said, identity: `telegram:${zelda.id}` };
  }

  it("goes from someone else's DM with its file, and their own words stay", async () => {
    const { w, bob, said, identity } = await written();
    await w.as(bob)("Mine is osprey");
    w.chat.forward(bob, w.chat.dm(bob), said);
    await until(() => lastPrompt(w.model).includes("by the lake"));
    await settled(w);
    await expectErased(w, identity);
    await w.as(bob)("And now?");
    expect(lastPrompt(w.model)).toMatch(/^(?!.*heron).*osprey/s);
  });

  it("goes from a reply that quotes it", async () => {
    const { w, bob, said, identity } = await written();
    const team = w.chat.channel("team");
    const replyTo = w.chat.forward(bob, team, said);
    await w.chat.ask(bob, team, "What is this?", { mention: true, replyTo });
    await settled(w);
    await expectErased(w, identity);
  });

  it("goes when it has led to a call that waits for approval", async () => {
    const script = () => call("order", { what: "tea" });
    const { w, bob, said, identity } = await written({ ...ordering, script });
    w.chat.forward(bob, w.chat.dm(bob), said);
    await w.chat.sees(w.chat.dm(w.chat.admin), "They forwarded a message.");
    await settled(w);
    await expectErased(w, identity);
  });

  it("goes from a relay to people that never arrived", async () => {
    const w = await desk();
    w.home.say(w.ana, w.dm, "Pass to team");
    await w.thread();
    await settled(w);
    close(w.away);
    const zelda = w.home.user("Zelda");
    w.home.forward(w.ana, w.dm, w.home.say(zelda, w.home.channel("ops"), "Code word heron"));
    await untilKept(w, IN_LETTER);
    await expectErased(w, `telegram:${zelda.id}`);
  });

  it("goes from the requester's log when people have relayed it back", async () => {
    const w = await desk({ home: "slack", away: "telegram" });
    const file = join(w.folder, "partyline.yaml");
    const config = parseDocument(readFileSync(file, "utf8"));
    config.setIn(["routes", 0, "answer"], "everything");
    writeFileSync(file, config.toString());
    await w.restart();
    w.home.say(w.ana, w.dm, "Pass to team");
    const thread = await w.thread();
    await settled(w);
    const zelda = w.away.user("Zelda");
    w.away.forward(w.maya, thread, w.away.say(zelda, w.away.channel("ops"), "Code word heron"));
    await w.home.sees(w.dm, "heron");
    await settled(w);
    await expectErased(w, `telegram:${zelda.id}`);
  });

  it("goes while its file is still on the way", async () => {
    const { w, bob, said, identity } = await written();
    w.chat.wire.fail("getFile", { how: "hang" });
    w.chat.forward(bob, w.chat.dm(bob), said);
    await until(() => w.chat.wire.calls.some(({ method }) => method === "getFile"));
    await expectErased(w, identity);
    await w.inTime(10_000, () => w.model.requests.length > 0);
    await settled(w);
    expect(await leaks(w)).toBeNull();
  });
});

describe("what a model made of her words", () => {
  it("goes from the reasoning of someone else's run", async () => {
    const script = () => reasoned("Her word is heron, which is not needed.", "Noted.");
    const w = await memoryWorld({ platforms: ["telegram"], script });
    const [zelda, ops] = [w.chat.user("Zelda"), w.chat.channel("ops")];
    await w.as(zelda, ops)("My code word is heron");
    await w.as(w.chat.user("Bob"), ops)("What is 2+2?");
    await settled(w);
    await expectErased(w, `telegram:${zelda.id}`);
  });

  it("goes from a summary that saw only her fact", async () => {
    const script = (asked) =>
      isSummary(asked) ? `About ${asked.prompt.match(/heron/)}` : obedient(asked);
    const w = await memoryWorld({ platforms: ["telegram"], script });
    const [zelda, ops] = [w.chat.user("Zelda"), w.chat.channel("ops")];
    const bob = w.as(w.chat.user("Bob"), ops);
    await chatter(bob, 12);
    await w.as(zelda, ops).call("remember", { key: "bird", value: "heron" });
    await untilSummarised(w, bob);
    expect(await storedText(w)).toContain("About heron");
    await expectErased(w, `telegram:${zelda.id}`);
  });

  /** Repeats her word in the summary and in a fact, if it sees it. */
  const echoing = (asked) => {
    const word = asked.prompt.match(/heron/);
    return isSummary(asked) ? `About ${word}.\nFACT bird: ${word}` : obedient(asked);
  };

  it("goes when it has outlived her pruned messages", async () => {
    const config = { retentionDays: 2 };
    const w = await memoryWorld({ platforms: ["telegram"], script: echoing, config });
    const [zelda, ops] = [w.chat.user("Zelda"), w.chat.channel("ops")];
    const bob = w.as(w.chat.user("Bob"), ops);
    await w.as(zelda, ops)("My code word is heron");
    await settled(w);
    w.clock.advance(86_400_000);
    await untilSummarised(w, bob);
    expect(await bob.recall("code word")).toContain("heron");
    await settled(w);
    const hers = `SELECT 1 FROM runs WHERE identity = 'telegram:${zelda.id}'`;
    await w.inTime(3_600_000, async () => (await rowsOf(w, hers)).length === 0);
    expect(await bob("/memory")).toMatch(/bird: heron.*About heron/s);
    await expectErased(w, `telegram:${zelda.id}`);
  });

  it("goes when it came from a quote of a message that she has since deleted", async () => {
    const w = await memoryWorld({ platforms: ["discord"], script: echoing });
    const [zelda, bob, ops] = [w.chat.user("Zelda"), w.chat.user("Bob"), w.chat.channel("ops")];
    const said = w.chat.say(zelda, ops, "My code word is heron");
    await w.chat.ask(bob, ops, "Is that so?", { mention: true, replyTo: said.id });
    await untilSummarised(w, w.as(bob, ops));
    said.delete();
    await until(
      async () =>
        (await rowsOf(w, "SELECT 1 FROM events WHERE type LIKE '%message.updated'")).length,
    );
    await expectErased(w, `discord:${zelda.id}`);
  });
});

describe("what is someone else's", () => {
  const script = (asked) =>
    isSummary(asked) ? "Bob plans a move.\nFACT allergy: peanuts" : obedient(asked);

  it("stays when an admin has only approved their call", async () => {
    const w = await memoryWorld({ platforms: ["telegram"], script, ...ordering });
    const [bob, { admin }] = [w.chat.user("Bob"), w.chat];
    await w.as(bob)("I am allergic to peanuts");
    w.chat.say(bob, w.chat.dm(bob), calling("order", { what: "ink" }));
    w.chat.click(admin, await w.chat.sees(w.chat.dm(admin), "needs approval"), "Approve");
    await w.chat.sees(w.chat.dm(admin), "Approved by");
    await settled(w);
    await untilSummarised(w, w.as(bob));
    await erase(w, `telegram:${admin.id}`);
    expect(await w.as(bob)("/memory")).toMatch(/peanuts.*plans a move/s);
  });

  it("stays when it is older than her first words, or she only repeated it", async () => {
    const w = await memoryWorld({ platforms: ["telegram"], script });
    const [zelda, ops] = [w.chat.user("Zelda"), w.chat.channel("ops")];
    const bob = w.as(w.chat.user("Bob"), ops);
    await untilSummarised(w, bob);
    for (const who of [bob, w.as(zelda, ops)]) {
      await who.call("remember", { key: "deploy", value: "Friday" });
    }
    await settled(w);
    await expectErased(w, `telegram:${zelda.id}`);
    expect(await bob("/memory")).toMatch(/Friday.*peanuts.*plans a move/s);
  });

  it("stays when they have replied to their own answer in a chat that got her card", async () => {
    const w = await memoryWorld({ platforms: ["telegram"], script, ...ordering });
    const [zelda, { admin }] = [w.chat.user("Zelda"), w.chat];
    w.chat.say(zelda, w.chat.dm(zelda), calling("order", { what: "heron" }));
    await w.chat.sees(w.chat.dm(admin), "needs approval");
    const { id } = await w.chat.ask(admin, w.chat.dm(admin), "I am allergic to peanuts");
    await settled(w);
    await w.chat.ask(admin, w.chat.dm(admin), "Really", { replyTo: id });
    await untilSummarised(w, w.as(admin));
    await expectErased(w, `telegram:${zelda.id}`);
    expect(await w.as(admin)("/memory")).toMatch(/peanuts.*plans a move/s);
  });

  it("stays when it is another bot's post in a channel of hers", async () => {
    const w = await memoryWorld({ platforms: ["slack"] });
    const [zelda, bob, ops] = [w.chat.user("Zelda"), w.chat.user("Bob"), w.chat.channel("ops")];
    await w.as(zelda, ops)("Hello there");
    const { id } = w.chat.say(w.chat.user("Pager", { bot: true }), ops, "The disk is full");
    const thread = w.as(bob, { ...ops, thread: id });
    await thread("What is this?");
    await settled(w);
    await expectErased(w, `slack:${zelda.id}`);
    await thread("And now?");
    expect(lastPrompt(w.model)).toContain("The disk is full");
  });

  it("stays when it is an answer that is still owed to them", async () => {
    const w = await memoryWorld({ platforms: ["telegram"], script: () => "An osprey." });
    const [zelda, ops] = [w.chat.user("Zelda"), w.chat.channel("ops")];
    await w.as(zelda, ops)("A heron");
    close(w.chat);
    w.chat.say(w.chat.user("Bob"), ops, "Which bird?", { mention: true });
    await until(async () => (await rowsOf(w, IN_LETTER)).length);
    await expectErased(w, `telegram:${zelda.id}`);
    expect(JSON.stringify(await rowsOf(w, IN_LETTER))).toContain("An osprey.");
  });
});

it("takes a fork that was made before its table was", async () => {
  const w = await memoryWorld({ script: () => "A heron." });
  await (await w.open("ada"))("Which bird?");
  const fork = await forkLatest(w);
  await w.api.call("POST", `/v1/agents/assistant/conversations/${fork}/messages`, {
    content: "Again?",
  });
  await settled(w);
  await w.stop();
  const again = `DROP TABLE forks; ${forks({ clustered: "" })}`;
  if (w.env.DATABASE_URL) await rowsOf(w, again);
  else new Database(fileIn(join(w.folder, "data"))).exec(again).close();
  await w.start();
  await expectErased(w, "api:admin/ada");
});
