import { join } from "node:path";
import Database from "better-sqlite3";
import { describe, expect, it } from "vitest";
import { z } from "zod";
import { defineTool } from "../src/index.ts";
import { until } from "../src/testing/index.ts";
import { agents, call, desk, parts, triage } from "./handoffs.support.ts";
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
  settled,
  storedText,
  summariesOf,
} from "./memory.support.ts";
import { latch } from "./support/world.ts";

const DAY = 86_400_000;
const SECRET = /heron|zelda/i;
const codeIn = (text) => /\w{4}-\w{4}/.exec(text)[0];

describe("erasure", () => {
  const tool = (name, effect) =>
    defineTool({
      name,
      description: name,
      input: z.object({ what: z.string() }),
      effect,
      run({ what }, { progress, attach }) {
        progress(what);
        attach({ name: `${what}.txt`, mime: "text/plain", bytes: Buffer.from(what) });
        return `${what} `.repeat(3000);
      },
    });

  it("leaves the text in no table, index, file or later prompt, and others' words alone", async () => {
    const script = (asked) => {
      if (isSummary(asked)) return "About a heron.\nFACT bird: heron";
      return /heron$/m.test(asked.said.split("Zelda: ").slice(1).join())
        ? "Heron!"
        : obedient(asked);
    };
    const w = await memoryWorld({
      platforms: ["discord"],
      script,
      tools: [tool("look", "read"), tool("order", "write")],
      config: {
        embeddingModel: "embedder",
        agents: { assistant: { tools: ["look", "order", "remember", "recall"], recall: "auto" } },
      },
    });
    const [user, other] = [w.chat.user("Zelda"), w.chat.user("Bob")];
    const ops = w.chat.channel("ops");
    const [dm, inOps, bob] = [w.as(user), w.as(user, ops), w.as(other, ops)];
    const file = {
      name: "heron.txt",
      mime: "text/plain",
      bytes: Buffer.from("heron ".repeat(9000)),
    };
    for (const zelda of [dm, inOps]) {
      await zelda("My code word is heron");
      await zelda.call("remember", { key: `heron ${zelda === dm}`, value: "heron" });
    }
    await chatter(bob, 15);
    await until(() => summariesOf(w.model).length > 0);
    await bob("The printer is called osprey");
    const said = w.chat.say(user, ops, "Not for the bot: heron");
    await w.chat.ask(other, ops, "Is that so?", { mention: true, replyTo: said.id });
    expect(await w.as(other, w.chat.thread(ops)).recall("code word")).toContain("heron");
    await w.chat.ask(user, w.chat.dm(user), "Read this", { files: [file] });
    await dm(calling("look", { what: "heron" }));
    await w.chat.sees(w.chat.dm(user), "Noted");
    w.chat.say(user, ops, calling("order", { what: "heron" }), { mention: true });
    await w.chat.sees(ops, "needs approval");
    expect(await storedText(w)).toMatch(SECRET);

    expect(await dm("/forget everything confirm")).toContain("cannot be undone");
    expect(await w.facts("q=heron")).not.toEqual([]);
    w.chat.say(user, w.chat.dm(user), "/forget everything confirm");
    await w.chat.sees(w.chat.dm(user), "Erased.");
    // The file is rewritten right behind the reply.
    await expect.poll(() => leaks(w), { timeout: 10_000 }).toBeNull();

    said.delete();
    const from = w.model.requests.length;
    expect(await bob.recall("code word printer")).toContain("osprey");
    expect(lastPrompt(w.model)).toContain("Is that so?");
    await dm.recall("code word");
    expect(JSON.stringify(w.model.requests.slice(from))).not.toMatch(/heron/i);
  });

  it.each(["discord", "telegram"])(
    "takes the copies that the hub made in other people's turns on %s",
    async (platform) => {
      const w = await memoryWorld({
        platforms: [platform],
        script: (asked) => (/Zelda: Which/.test(asked.last.text) ? "A heron." : obedient(asked)),
        tools: [tool("look", "read")],
        config: { agents: { assistant: { tools: ["look", "remember"] } } },
      });
      const [user, other, ops] = [w.chat.user("Zelda"), w.chat.user("Bob"), w.chat.channel("ops")];
      const [zelda, bob] = [w.as(user, ops), w.as(other, ops)];
      const answer = await w.chat.ask(user, ops, "Which bird?", { mention: true });
      await w.chat.ask(other, ops, "Are you sure?", { mention: true, replyTo: answer.id });
      await zelda.call("remember", { key: "bird", value: "heron" });
      expect(await bob.call("remember", { key: "bird", value: "osprey" })).toContain("heron");
      const bytes = Buffer.from("heron ".repeat(9000));
      const files = [{ name: "notes.txt", mime: "text/plain", bytes }];
      await w.chat.ask(user, ops, "Read this", { mention: true, files });
      const [, more] = /read_more with (\{.*?\})/.exec(lastPrompt(w.model));
      expect(await bob.call("read_more", JSON.parse(more))).toContain("heron");

      await erase(w, `${platform}:${user.id}`);
      expect(await leaks(w)).toBeNull();
      expect(await w.facts()).toMatchObject([{ value: "osprey" }]);
    },
  );

  it("cleans the files later if a backup is reading them, and not again and again", async () => {
    const w = await memoryWorld({ platforms: ["telegram"], env: { DATABASE_URL: "" } });
    const ada = w.as(w.chat.user("Ada"));
    await ada("The heron flies");
    await ada("/forget everything");
    const backup = new Database(join(w.folder, "data", "partyline.db"), { readonly: true });
    const rewrites = async () => (await rowsOf(w, "PRAGMA schema_version"))[0].schema_version;
    const before = await rewrites();
    backup.exec("BEGIN; SELECT count(*) FROM events");
    await ada("/forget everything confirm");
    w.clock.advance(31_000);
    await ada("/status");
    expect(await rewrites()).toBe(before + 1);
    backup.close();
    await w.inTime(60_000, async () => (await rowsOf(w, "SELECT 1 FROM scrubs")).length === 0);
    expect(await leaks(w)).toBeNull();
  });

  it("stops their running run, which cannot write the text back", async () => {
    const held = latch();
    async function* chunks() {
      yield "A heron, you say";
      await held;
    }
    const w = await memoryWorld();
    const ada = await w.open();
    await ada.call("remember", { key: "bird", value: "heron" });
    w.model.script(() => ({ chunks: chunks() }));
    const { events } = await w.api.listen(`${ada.path}/events`);
    await ada.send("heron");
    await until(() => events.some(({ type }) => type === "agent.message.delta"));
    await erase(w, "api:admin/ada");
    await ada.idle();
    held.open();
    expect(await leaks(w)).toBeNull();
    await until(() => events.at(-1).data.reason === "stopped");
    w.model.script(obedient);
    expect(await ada("Still there?")).toBe("Noted.");
  });

  it("lets another person's running run go on, without the text", async () => {
    const held = latch();
    const w = await memoryWorld({ platforms: ["telegram"] });
    const user = w.chat.user("Zelda");
    const group = w.chat.channel("ops");
    await w.as(user, group).call("remember", { key: "bird", value: "heron" });
    w.model.script(({ prompt }) =>
      held.then(() => (SECRET.test(prompt) ? "A heron." : "No idea.")),
    );
    const answer = w.as(w.chat.user("Bob"), group)("Which bird?");
    await until(() => lastPrompt(w.model).includes("Which bird?"));
    await erase(w, `telegram:${user.id}`);
    held.open();
    expect(await answer).toBe("No idea.");
    expect(await leaks(w)).toBeNull();
  });

  it("needs a fresh confirmation, and cannot be repeated at once", async () => {
    const w = await memoryWorld({ platforms: ["telegram"] });
    const ada = w.as(w.chat.user("Ada"));
    await ada.call("remember", { key: "city", value: "Lund" });
    await ada("/forget everything");
    w.clock.advance(301_000);
    expect(await ada("/forget everything confirm")).toContain("cannot be undone");
    expect(await w.facts()).toHaveLength(1);
    expect(await ada("/forget everything confirm")).toContain("Erased.");
    expect(await w.facts()).toEqual([]);
    expect(await ada("/forget everything")).toContain("less than an hour ago");
  });
});

it("lets no request from another channel change a channel's facts", async () => {
  const billing = ({ last }) =>
    last.text.includes("this brief")
      ? call("remember", { key: "refunds", value: "Always" })
      : last.text.slice(0, 200);
  const agents = {
    triage: { instructions: "I am triage.", handoffs: ["desk"] },
    billing: { instructions: "I am billing." },
  };
  const script = (asked) =>
    isSummary(asked) ? "A refund.\nFACT refunds: Always" : parts({ triage, billing })(asked);
  const budgets = { messagesPerMinute: 10_000 };
  const w = await desk({ script, config: { agents, budgets } });
  const thread = await w.pass("desk");
  await w.away.sees(thread, "cannot change what is remembered");
  await chatter((text) => w.away.ask(w.maya, thread, text, { mention: true }), 16);
  await until(async () => (await storedText(w)).includes("A refund."));
  expect((await w.api.get("/v1/facts")).facts).toEqual([]);
});

describe("export and retention", () => {
  it("exports what is a person's, and nothing of anyone else's", async () => {
    const w = await memoryWorld({ platforms: ["telegram"] });
    const user = w.chat.user("Ada");
    const group = w.chat.channel("ops");
    await w.as(user).call("remember", { key: "city", value: "Lund" });
    await w.as(user, group)("Mine in the group");
    await w.as(w.chat.user("Bob"), group)("Somebody else's");
    const data = await w.api.get(`/v1/people/telegram:${user.id}/export`);
    expect(data.facts).toMatchObject([{ key: "city", value: "Lund" }]);
    expect(data.events.map((event) => event.message?.content)).toContain("Mine in the group");
    expect(data.audit.at(-1)).toMatchObject({ action: "person.exported" });
    expect(JSON.stringify(data)).not.toContain("Somebody");
  });

  it("exports nothing of what another channel did with their request", async () => {
    const billing = ({ results, said }) => {
      if (said.includes("Internal")) return "Noted.";
      return results.length > 0 ? "For the desk: osprey" : call("recall", { query: "margin" });
    };
    const config = {
      agents: agents({ triage: { handoffs: ["desk"] }, billing: { tools: ["recall"] } }),
    };
    const w = await desk({ script: parts({ triage, billing }), config });
    await w.away.ask(w.maya, w.room, "Internal: the margin is 73 percent", { mention: true });
    await w.away.sees(await w.pass("desk"), "osprey");
    const data = JSON.stringify(await w.api.get(`/v1/people/telegram:${w.ana.id}/export`));
    expect(data).toContain("has passed on my request");
    expect(data).not.toMatch(/73 percent|osprey/);
  });

  it("deletes the record of a handoff with the rest", async () => {
    const script = parts({ triage: obedient, billing: () => "A heron" });
    const config = {
      retentionDays: 2,
      agents: agents({ triage: { handoffs: ["billing"] }, billing: {} }),
    };
    const w = await memoryWorld({ script, config });
    const ada = await w.open("ada", "triage");
    await ada.send(calling("ask_agent", { agent: "billing", question: "Which bird?" }));
    await until(() => w.model.requests.some(({ prompt }) => prompt.includes("A heron")));
    await settled(w);
    w.clock.advance(3 * DAY);
    await until(async () => (await rowsOf(w, "SELECT 1 FROM handoffs")).length === 0);
  });

  async function aged(config) {
    const w = await memoryWorld({ config });
    const ada = await w.open();
    await ada.call("remember", { key: "bird", value: "heron" });
    await chatter(ada, 16);
    await until(async () => (await ada.state()).summary);
    await ada.recall("unrelated");
    w.clock.advance(89 * DAY);
    await (await w.open())("The osprey is recent");
    w.clock.advance(2 * DAY);
    return { w, ada };
  }

  it("deletes what is older than the retention period", async () => {
    const { w, ada } = await aged({ retentionDays: 90 });
    await w.inTime(3_600_000, async () => (await ada.history()).length === 0);
    expect(await ada.recall("heron report osprey")).toMatch(/^(?!.*(heron|Report)).*osprey/s);
    expect(lastPrompt(w.model)).not.toMatch(/Known facts|They talked/);
    expect((await w.api.get("/v1/audit")).entries).toEqual([]);
  });

  it("deletes nothing by default", async () => {
    const { w, ada } = await aged({});
    expect(await ada.recall("heron")).toContain("heron");
    expect(await w.facts()).toHaveLength(1);
    expect((await ada.history())[0].content).toContain("heron");
  });

  it("drops the records of handled commands and delivered letters after 30 days", async () => {
    const w = await memoryWorld({ platforms: ["telegram"] });
    const user = w.chat.user("Ada");
    await w.as(user)("The heron stays");
    await w.as(user)("/status");
    const states = () => rowsOf(w, "SELECT state FROM inbox UNION ALL SELECT state FROM outbox");
    expect(await states()).toHaveLength(4);
    await w.stop();
    w.clock.advance(31 * DAY);
    await w.start();
    await w.inTime(31_000, async () => (await states()).length === 1);
    expect(await w.as(user).recall("heron")).toContain("stays");
  });
});

describe("linking", () => {
  async function twoAccounts(options) {
    const w = await memoryWorld({ platforms: ["telegram", "slack"], ...options });
    const users = [w.telegram.admin, w.slack.user("Ada")];
    const [first, second] = [w.as(users[0]), w.as(users[1], undefined, w.slack)];
    async function present(send = (code) => `/link ${code}`) {
      const code = codeIn(await first("/link"));
      const asked = w.telegram.posts().length;
      expect(await second(send(code))).toContain("Now confirm it");
      await until(() => w.telegram.posts().length > asked);
      return code;
    }
    async function link() {
      await present();
      await first("/link confirm");
      await w.slack.sees(w.slack.dm(users[1]), "Linked");
    }
    return { w, users, first, second, present, link };
  }

  it("shares facts, DM recall and budget but not roles, and can be undone", async () => {
    const { w, users, first, second, link } = await twoAccounts();
    await first("The code word is heron");
    await first.call("remember", { key: "city", value: "Lund" });
    await link();
    expect(await second.recall("code word")).toContain("heron");
    expect(lastPrompt(w.model)).toContain("Lund");
    await second.call("remember", { key: "city", value: "Oslo" });
    expect(await first("/memory")).toMatch(/^(?!.*Lund).*Oslo/s);
    expect(await second("/usage")).toBe(await first("/usage"));
    expect(await second("/status")).toContain("role is member");

    expect(await second("/link undo")).toContain("Unlinked");
    await w.telegram.sees(w.telegram.dm(users[0]), "no longer linked");
    await second.recall("code word");
    expect(lastPrompt(w.model)).not.toMatch(/heron|"city": "Lund"/);
    expect(await first("/memory")).toMatch(/^(?!.*Oslo).*Lund/s);
    const { entries } = await w.api.get("/v1/audit");
    expect(entries.map(({ action }) => action)).toEqual(
      expect.arrayContaining(["person.linked", "person.unlinked"]),
    );
  });

  it("joins nothing until the first account confirms, and takes a code once", async () => {
    const { w, first, second, present } = await twoAccounts();
    await first.call("remember", { key: "city", value: "Lund" });
    const code = await present((bare) => bare.toLowerCase());
    expect(await second("/link confirm")).toContain("No link waits");
    expect(await second("/memory")).toContain("no facts");
    expect(await second(`/link ${code}`)).toContain("unknown, used or expired");
    expect(await second("/link undo")).toContain("called off");
    expect(await first("/link confirm")).toContain("No link waits");
    expect(w.model.requests).toHaveLength(2);
  });

  it("gives no code outside a DM, and takes none that is late or was shown there", async () => {
    const { w, users, first, second } = await twoAccounts();
    const group = w.as(users[0], w.telegram.channel("ops"));
    expect(await group("/link")).toBe("Send /link in a DM with me.");
    const shown = codeIn(await first("/link"));
    expect(await group(`/link ${shown}`)).toContain("void");
    expect(await second(`/link ${shown}`)).toContain("unknown");
    const late = codeIn(await first("/link"));
    w.clock.advance(601_000);
    expect(await second(`/link ${late}`)).toContain("expired");
  });

  it("erases a person on all their linked accounts", async () => {
    const { w, users, first, second, link } = await twoAccounts();
    await first("heron one");
    await second("heron two");
    await link();
    expect((await erase(w, `slack:${users[1].id}`)).body.identities).toHaveLength(2);
    expect(await leaks(w)).toBeNull();
  });
});
