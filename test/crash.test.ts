import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { describe, expect, onTestFinished, test } from "vitest";
import { until } from "../src/testing/index.ts";
import { listenOnLoopback } from "../src/testing/wire.ts";
import { apiAt } from "./support/api.ts";
import { cli, program } from "./support/program.ts";
import { calling, never } from "./support/tools.ts";
import { PLATFORMS, surroundings } from "./support/world.ts";

async function setUp(platform, { approval = "none", ...options } = {}) {
  const config = {
    toolModules: [fileURLToPath(new URL("fixtures/crash-tools.ts", import.meta.url))],
    agents: { assistant: { tools: ["ticket", "lookup", "careless", "poison"] } },
    tools: { ticket: { approval } },
  };
  const around = await surroundings({ platforms: [platform], config, ...options });
  const file = (name) => join(around.folder, name);
  const ana = around.chat.user("Ana");
  return {
    ...around,
    ana,
    dm: around.chat.dm(ana),
    ran: () =>
      existsSync(file("ran.log")) ? readFileSync(file("ran.log"), "utf8").trim().split("\n") : [],
    hang: (name) => writeFileSync(file(`hang-${name}`), ""),
    release: (name) => rmSync(file(`hang-${name}`)),
  };
}

describe.each(PLATFORMS)("on %s, SIGKILL", (platform) => {
  test("while the model thinks, between two tools and during a send loses nothing", async () => {
    const it = await setUp(platform, { script: never });
    const { chat, model, ana, dm } = it;
    let hub = await program(it);
    chat.say(ana, dm, "open a ticket");
    await until(() => model.requests.length === 1);
    await hub.kill();

    it.hang("lookup");
    model.script(calling(["ticket"], ["lookup"]));
    hub = await program(it);
    await until(() => it.ran().includes("lookup"));
    await hub.kill();

    it.release("lookup");
    chat.wire.fail("send", { how: "hang-after" });
    hub = await program(it);
    await until(() => chat.posts(dm).length === 1);
    await hub.kill();

    model.script(() => "Still here.");
    await program(it);
    chat.say(ana, dm, "are you there?");
    await chat.sees(dm, "Still here.");
    expect(it.ran()).toEqual(["ticket", "lookup", "lookup"]);
    const answers = chat.posts(dm).slice(0, -1);
    expect(answers.at(-1).text).toMatch(/ticket done.*lookup done/s);
    // Telegram cannot be asked whether a send arrived, so that one is repeated rather than lost.
    expect(answers.length).toBeLessThanOrEqual(platform === "telegram" ? 2 : 1);
    expect(model.requests.at(-1).prompt.match(/open a ticket/g)).toHaveLength(1);
  });

  test.each(["DM", "thread"])(
    "in the middle of a stream in a %s leaves one answer",
    async (where) => {
      async function* chunks() {
        yield "The first try began like this and ";
        await never();
      }
      const it = await setUp(platform, { script: () => ({ chunks: chunks() }) });
      const { chat, model, ana } = it;
      const place = where === "DM" ? it.dm : chat.thread(chat.channel("team"));
      const hub = await program(it);
      chat.say(ana, place, "a story", { mention: where !== "DM" });
      const shown = () => [...chat.drafts(place), ...chat.posts(place).map(({ text }) => text)];
      await until(() => shown().some((text) => text.includes("first try")));
      // A later answer shows that the preview's id has been stored.
      model.script(() => "The second try.");
      await chat.ask(chat.admin, chat.dm(chat.admin), "meanwhile");
      await hub.kill();

      await program(it);
      await chat.sees(place, "The second try.");
      expect(chat.posts(place)).toMatchObject([{ text: "The second try.", streaming: false }]);
    },
  );

  test("between a bystander's click and the approver's two runs the tool once", async () => {
    const it = await setUp(platform, { approval: "admin", script: calling(["ticket", { n: 7 }]) });
    const { chat, ana } = it;
    const ben = chat.user("Ben");
    const hub = await program(it);
    const { place } = chat.say(ana, chat.channel("support"), "open a ticket", { mention: true });
    const card = await chat.sees(place, "needs approval");
    expect(card.buttons).toEqual(["Approve", "Deny"]);
    chat.click(ben, card, "Approve");
    const refusal = await until(() => chat.posts().find(({ text }) => text.includes("not one of")));
    expect(refusal.privateTo).toBe(ben.id);
    await hub.kill();

    await program(it);
    await until(() => chat.connections() === 1);
    chat.click(chat.admin, card, "Approve");
    chat.click(chat.admin, card, "Approve");
    await chat.sees(place, "ticket done");
    await until(() => chat.posts().some(({ text }) => text.includes("decided already")));
    const decided = await chat.sees(place, "Approved by Admin");
    expect([decided.id, decided.buttons]).toEqual([card.id, []]);
    expect(it.ran()).toEqual(["ticket"]);
  });
});

test("a write that was cut off is not repeated without an approval", async () => {
  const it = await setUp("telegram", {
    script: () => ({ calls: [{ name: "ticket", input: {} }] }),
  });
  const { chat, model } = it;
  it.hang("ticket");
  const hub = await program(it);
  chat.say(it.ana, it.dm, "open a ticket");
  await until(() => it.ran().length === 1);
  await hub.kill();
  it.release("ticket");
  await program(it);
  await chat.sees(chat.dm(chat.admin), "may have taken effect");
  expect(model.requests.at(-1).results[0]).toContain("unknown_outcome");
  expect(it.ran()).toEqual(["ticket"]);
});

test("a run that keeps killing the process is given up, and takes no other along", async () => {
  const it = await setUp("telegram", {
    script: (asked) =>
      (asked.said.includes("poison") ? calling(["poison"]) : calling(["lookup"]))(asked),
  });
  const { chat } = it;
  const ben = chat.user("Ben");
  it.hang("lookup");
  const hub = await program(it);
  chat.say(ben, chat.dm(ben), "innocent");
  await until(() => it.ran().length === 1);
  chat.say(it.ana, it.dm, "poison");
  await hub.exited;
  await cli(it, "start").exited;
  it.release("lookup");
  for (let tries = 0; tries < 2; tries++) await cli(it, "start").exited;
  await program(it);
  await chat.sees(it.dm, "The hub went down each time");
  await chat.sees(chat.dm(ben), "lookup done");
  expect(it.ran().filter((name) => name === "poison")).toHaveLength(4);
});

test("slow runs that went down together three times have their last tries one at a time", async () => {
  const it = await setUp("telegram", {
    script: ({ said }) => (said.includes("meanwhile") ? "At once." : never()),
  });
  const { chat, model } = it;
  const people = [it.ana, chat.user("Ben"), chat.user("Cy")];
  let hub = await program(it);
  for (const person of people) chat.say(person, chat.dm(person), `task of ${person.id}.`);
  for (let deaths = 1; deaths <= 3; deaths++) {
    await until(() => model.requests.length === people.length * deaths);
    await hub.kill();
    hub = await program(it);
  }

  const { said } = await until(() => model.requests[people.length * 3]);
  const tried = people.find(({ id }) => said.includes(`of ${id}.`));
  const [spared, impatient] = people.filter((person) => person !== tried);
  // Neither a new message nor the end of the head start resumes a second. Other chats go on.
  chat.say(spared, chat.dm(spared), "still there?");
  await chat.ask(chat.admin, chat.dm(chat.admin), "meanwhile");
  chat.say(impatient, chat.dm(impatient), "/stop");
  await chat.sees(chat.dm(impatient), "Stopped.");
  await hub.kill();

  model.script(() => "Done.");
  await program(it);
  await chat.sees(chat.dm(tried), "The hub went down each time");
  const ending = await until(() => chat.posts(chat.dm(spared))[0]);
  expect(ending.text).toBe("Done.");
});

test("SIGTERM ends the process cleanly, and without a model it says what to set", async () => {
  const around = await surroundings({
    env: { OPENAI_API_KEY: "", OPENAI_BASE_URL: "", OPENAI_MODEL: "" },
  });
  const hub = await program(around);
  expect(hub.stdout).toContain("OPENAI_MODEL");
  expect((await (await hub.api.open()).ask("hello")).content).toContain("OPENAI_MODEL");
  expect(await hub.kill("SIGTERM")).toBe(0);
});

test("a network error that holds the bot's token shows it in no log, health report or reply", async () => {
  const token = "4711:a-token-that-must-not-show";
  const gateway = await listenOnLoopback(
    createServer((_, response) => {
      const message = `No route to /bot${token}/getMe`;
      const answer = { ok: false, error_code: 400, description: message, error: { message } };
      response.writeHead(400, { "content-type": "application/json" }).end(JSON.stringify(answer));
    }),
  );
  onTestFinished(gateway.close);
  const around = await surroundings({
    env: {
      TELEGRAM_BOT_TOKEN: token,
      TELEGRAM_API_ROOT: gateway.url,
      OPENAI_BASE_URL: gateway.url,
      PARTYLINE_LOG_LEVEL: "debug",
    },
  });
  const hub = cli(around, "start");
  const [, url] = await until(() => /listening on (\S+)/.exec(hub.stdout));
  const api = apiAt(url, around.env.PARTYLINE_TOKEN);
  const reply = (await (await api.open()).ask("hello")).content;
  const problem = await until(async () => (await api.get("/healthz")).adapters[0].problem);
  await hub.kill("SIGTERM");
  expect(hub.stderr).toContain("A run failed");
  for (const text of [reply, problem, hub.stdout + hub.stderr]) {
    expect(text).toContain("No route to");
    expect(text).not.toContain(token);
  }
});

test("a promise that a tool forgets is logged without its secret, and the hub lives", async () => {
  const env = { PARTYLINE_LOG_LEVEL: "error" };
  const it = await setUp("telegram", { script: calling(["careless"]), env });
  const hub = await program(it);
  expect((await it.chat.ask(it.ana, it.dm, "go")).text).toContain("Done.");
  await until(() => hub.stderr.includes("A stray promise failed"));
  expect(hub.stderr).toContain("Error: [redacted]");
});
