import { describe, expect, test } from "vitest";
import { until } from "../src/testing/index.ts";
import { calling, never, tool, using } from "./support/tools.ts";
import { latch, PLATFORMS, world } from "./support/world.ts";

const words = (count) => Array.from({ length: count }, (_, index) => `w${index}x`);
const wordsIn = (posts) => posts.flatMap((post) => post.text.match(/w\d+x/g) ?? []);

describe.each(PLATFORMS)("on %s", (platform) => {
  const start = (options) => world({ platforms: [platform], ...options });

  test("a DM is answered with a tool, and remembered after a restart", async () => {
    const it = await start({ ...using([tool("weather", () => "17 degrees")]) });
    const { chat, model } = it;
    const ana = chat.user("Ana");
    model.script(calling(["weather"]));
    expect((await chat.ask(ana, chat.dm(ana), "How warm is it?")).text).toContain("17 degrees");
    expect(model.requests).toHaveLength(2);

    await it.restart();
    model.script(() => "You asked about the weather.");
    await chat.ask(ana, chat.dm(ana), "What did I ask?");
    expect(model.requests.at(-1).prompt).toMatch(/Ana: How warm.*17 degrees.*Ana: What did I/s);
    await until(() => chat.unacknowledged() === 0);
  });

  test("in a channel only a mention is answered, once however often it is delivered", async () => {
    const { chat, model } = await start();
    const [ana, channel] = [chat.user("Ana"), chat.channel("general")];
    chat.say(ana, channel, "idle chatter");
    const said = chat.say(ana, channel, "a question", { mention: true });
    said.redeliver();
    await chat.sees(said.place, "a question");
    said.redeliver();
    await chat.ask(ana, chat.dm(ana), "last");
    expect(model.requests.map(({ said }) => said.split("\n")[0])).toEqual([
      "Ana: a question",
      "Ana: last",
    ]);
    expect(chat.posts()).toHaveLength(2);
  });

  test("each thread is a conversation of its own, and a long answer lands in it whole", async () => {
    const { chat, model } = await start({ script: () => "Noted." });
    const [ana, channel] = [chat.user("Ana"), chat.channel("general")];
    const [one, two] = [chat.thread(channel), chat.thread(channel)];
    await chat.ask(ana, one, "code word heron", { mention: true });
    const answer = words(4500);
    model.script(() => answer.join(" "));
    chat.say(ana, two, "tell me all", { mention: true });
    await chat.sees(two, answer.at(-1));
    expect(model.requests.at(-1).prompt).not.toContain("heron");
    expect(chat.posts(two).length).toBeGreaterThanOrEqual(3);
    expect(wordsIn(chat.posts(two))).toEqual(answer);
    expect(chat.posts()).toHaveLength(1 + chat.posts(two).length);
  });

  test("a follow-up is answered where the design says, and not if it names someone else", async () => {
    const { chat, model } = await start();
    const [ana, ben] = [chat.user("Ana"), chat.user("Ben")];
    const thread = chat.thread(chat.channel("general"));
    const first = await chat.ask(ana, thread, "first", { mention: true });
    chat.say(ana, thread, "lunch at noon?", { mentionUser: ben });
    const saying = platform === "telegram" ? { replyTo: first.id } : {};
    expect((await chat.ask(ben, thread, "second", saying)).text).not.toContain("Sorry");
    expect(model.requests).toHaveLength(2);
    expect(model.requests[1].said).toMatch(/Ana: .*lunch at noon\?.*Ben: second/s);
  });

  test("one person's DM is in no other's prompt", async () => {
    const { chat, model } = await start();
    const [ana, ben] = [chat.user("Ana"), chat.user("Ben")];
    await chat.ask(ana, chat.dm(ana), "code word heron");
    await chat.ask(ben, chat.dm(ben), "what is the code word?");
    await chat.ask(ana, chat.channel("general"), "hello all", { mention: true });
    for (const { prompt } of model.requests.slice(1)) expect(prompt).not.toContain("heron");
  });

  test("five quick messages are all answered", async () => {
    const thinking = latch();
    const { chat, model } = await start({
      script: async ({ said }) => (await thinking) ?? `Read: ${said.match(/q\d/g).join(" ")}`,
    });
    const ana = chat.user("Ana");
    chat.say(ana, chat.dm(ana), "q1");
    await until(() => model.requests.length === 1);
    for (const text of ["q2", "q3", "q4", "q5"]) chat.say(ana, chat.dm(ana), text);
    thinking.open();
    await chat.sees(chat.dm(ana), "q5");
    expect(
      chat
        .posts()
        .flatMap(({ text }) => text.match(/q\d/g))
        .join(),
    ).toBe("q1,q2,q3,q4,q5");
  });

  test("a message that arrives just as a turn ends needs no other nudge", async () => {
    const { chat } = await start();
    const ana = chat.user("Ana");
    chat.onPost(() => {
      if (chat.posts().length < 20) chat.say(ana, chat.dm(ana), `turn ${chat.posts().length}.`);
    });
    chat.say(ana, chat.dm(ana), "turn 0.");
    await chat.sees(chat.dm(ana), "turn 19.");
    expect(chat.posts()).toHaveLength(20);
  });

  test("200 conversations at once never see each other's text", async () => {
    const all = latch();
    const { chat, model } = await start({
      script: async ({ prompt }) => (await all) ?? prompt.match(/secret\d+/g).join(" "),
    });
    const users = Array.from({ length: 200 }, (_, index) => chat.user(`User${index}`));
    for (const [index, user] of users.entries()) chat.say(user, chat.dm(user), `secret${index}`);
    await until(() => model.requests.length === 200);
    all.open();
    await until(() => chat.posts().length === 200);
    for (const [index, user] of users.entries()) {
      expect(chat.posts(chat.dm(user)).map(({ text }) => text)).toEqual([`secret${index}`]);
    }
  });

  test("what is said while the hub is down, or going down, is answered after", async () => {
    const it = await start();
    const { chat } = it;
    const ana = chat.user("Ana");
    await chat.ask(ana, chat.dm(ana), "before");
    const stopping = it.stop();
    chat.say(ana, chat.dm(ana), "during");
    await stopping;
    chat.say(ana, chat.dm(ana), "after");
    it.model.script(({ said }) => said);
    await it.start();
    await chat.sees(chat.dm(ana), "during");
    await chat.sees(chat.dm(ana), "after");
  });

  test("a dropped connection is replaced", async () => {
    const { chat } = await start();
    const ana = chat.user("Ana");
    await chat.ask(ana, chat.dm(ana), "before");
    chat.disconnect();
    chat.say(ana, chat.dm(ana), "after the drop");
    await chat.sees(chat.dm(ana), "after the drop");
    await until(() => chat.connections() === 1);
  });

  test("a silent connection turns health bad, is replaced, and its backlog is answered", async () => {
    const { chat, hub, clock } = await start({ emulator: { heartbeatMs: 300 } });
    const ana = chat.user("Ana");
    await chat.ask(ana, chat.dm(ana), "before");
    await until(() => chat.connections() === 1);
    chat.stall();
    chat.say(ana, chat.dm(ana), "into the void");
    if (platform === "telegram") clock.advance(46_000);
    await until(() => hub.health()[0].state === "down");
    await chat.sees(chat.dm(ana), "into the void");
    await until(() => hub.health()[0].state === "up" && chat.connections() === 1);
  });

  test("a failed send is repeated by the outbox alone, and shows once", async () => {
    const { chat } = await start();
    const ana = chat.user("Ana");
    chat.wire.fail("send", { how: "error" });
    await chat.ask(ana, chat.dm(ana), "one");
    await chat.ask(ana, chat.dm(ana), "two");
    expect(chat.posts()).toHaveLength(2);
    expect(chat.wire.calls.filter(({ kind }) => kind === "send")).toHaveLength(3);
  });

  test("an unknown event is recorded, and other bots are ignored", async () => {
    const { chat, model, api } = await start();
    const [ana, bot] = [chat.user("Ana"), chat.user("Robo", { bot: true })];
    chat.sendUnknownEvent();
    chat.say(bot, chat.channel("general"), "beep", { mention: true });
    await until(async () => {
      const ignored = JSON.stringify(await api.get("/v1/ignored"));
      return /unknown/i.test(ignored) && ignored.includes("a bot that is not allowed");
    });
    await chat.ask(ana, chat.dm(ana), "still there?");
    expect(model.requests).toHaveLength(1);
  });

  test("/help, /status, /new and /stop work natively, with no model call", async () => {
    const { chat, model } = await start();
    const ana = chat.user("Ana");
    const dm = chat.dm(ana);
    await chat.ask(ana, dm, "code word heron");
    chat.command(ana, dm, "/help");
    await chat.sees(dm, /\/new.*\/stop.*\/status/s);
    chat.command(ana, dm, "/new");
    await chat.sees(dm, "afresh.");

    model.script(never);
    chat.say(ana, dm, "think hard");
    await until(() => model.requests.length === 2);
    expect(model.requests[1].prompt).not.toContain("heron");
    chat.command(ana, dm, "/status");
    await chat.sees(dm, "is working");
    chat.command(ana, dm, "/stop");
    await chat.sees(dm, "Stopped.");
    expect(model.requests).toHaveLength(2);
    if (platform !== "slack")
      expect(chat.commands()).toEqual(expect.arrayContaining(["new", "stop"]));
  });

  test("a command in a channel is answered in private, and works as text in a thread", async () => {
    const { chat, model } = await start({ script: never });
    const [ana, channel] = [chat.user("Ana"), chat.channel("general")];
    chat.command(ana, channel, "/usage");
    expect((await chat.sees(channel, "Your use today")).privateTo).toBe(ana.id);
    const thread = chat.thread(channel);
    chat.say(ana, thread, "think hard", { mention: true });
    await until(() => model.requests.length === 1);
    chat.say(ana, thread, "/stop", { mention: true });
    await chat.sees(thread, "Stopped.");
  });

  test("a tool that never returns costs a timeout, and the next message is answered", async () => {
    const stuck = tool("stuck", never, { timeoutSeconds: 5 });
    const { chat, model, clock } = await start({ ...using([stuck]), script: calling(["stuck"]) });
    const ana = chat.user("Ana");
    chat.say(ana, chat.dm(ana), "look it up");
    await until(() => stuck.ran.length === 1);
    chat.say(ana, chat.dm(ana), "hello?");
    await until(() => chat.unacknowledged() === 0);
    model.script(
      ({ prompt }) => `Seen: ${prompt.match(/no result within 5 s|hello\?/g).join(", ")}`,
    );
    clock.advance(5000);
    await chat.sees(chat.dm(ana), "no result within 5 s, hello?");
  });
});

test("a Slack message first seen as a retry, then as a mention and an unfurl, is one turn", async () => {
  const { chat, model } = await world({ platforms: ["slack"] });
  const [ana, { channel }] = [chat.user("Ana"), chat.channel("general")];
  const thread = chat.thread({ channel });
  const [ts, text] = ["1900000000.000100", "<@U0PARTYBOT> see <https://a.test>"];
  const message = { type: "message", ts, thread_ts: thread.thread, user: ana.id, text };
  chat.sendEvent({ ...message, channel }, { retry: 1 });
  await chat.sees(thread, "a.test");
  chat.sendEvent({ ...message, channel, type: "app_mention" });
  const unfurled = { ...message, attachments: [{ from_url: "https://a.test", text: "A page" }] };
  const change = { subtype: "message_changed", message: unfurled, previous_message: message };
  chat.sendEvent({ type: "message", ts: "1900000001.000100", channel, ...change });
  await until(() => chat.unacknowledged() === 0);
  await chat.ask(ana, chat.dm(ana), "last");
  expect([model.requests.length, chat.posts(thread).length]).toEqual([2, 1]);
});

test("a reply in Telegram's General topic is answered without a topic id", async () => {
  const { chat } = await world({ platforms: ["telegram"] });
  const forum = chat.channel("forum");
  chat.replyInGeneral(chat.user("Ana"), forum, "in general", { mention: true });
  expect((await chat.sees(forum, "Scripted answer")).place.thread).toBeUndefined();
});

test("one failing adapter leaves the others running, and health names the fix", async () => {
  const { slack, telegram, api } = await world({
    platforms: PLATFORMS,
    env: { DISCORD_BOT_TOKEN: "not-the-right-token" },
  });
  for (const chat of [slack, telegram]) await chat.ask(chat.admin, chat.dm(chat.admin), "hello");
  const { status, body } = await api.call("GET", "/healthz");
  expect(status).toBe(503);
  expect(body.adapters.map(({ state }) => state)).toEqual(["up", "failed", "up"]);
  expect(body.adapters[1].problem).toContain("DISCORD_BOT_TOKEN");
  expect(await api.as("wrong").get("/healthz")).toEqual({ status: "unhealthy" });
});
