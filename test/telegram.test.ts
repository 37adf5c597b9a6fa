import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import fc from "fast-check";
import { afterEach, describe, expect, test } from "vitest";
import { decode } from "../adapters/telegram/decode.ts";
import { createAdapter } from "../adapters/telegram/index.ts";
import { parse } from "../src/markdown/index.ts";
import { openNetwork } from "../src/net/network.ts";
import { testClock } from "../src/testing/clock.ts";
import { startTelegram } from "../src/testing/telegram/index.ts";
import { until } from "../src/testing/until.ts";
import { listenOnLoopback } from "../src/testing/wire.ts";
import { useProxy } from "./support/proxy.ts";

const cleanups = [];
afterEach(async () => {
  for (const cleanup of cleanups.splice(0).reverse()) await cleanup();
});

const PNG = Buffer.from("89504e470d0a1a0a0000000d49484452", "hex");

/** An adapter on the emulator, with a link that keeps what it is given. */
async function setUp({ webhook = false, rateLimits = false, ...options } = {}) {
  const hub = { items: [], ready: 0, warnings: [], handler: undefined, commit: async () => {} };
  const listener = await listenOnLoopback(createServer((...call) => hub.handler(...call)));
  const telegram = await startTelegram({
    rateLimits,
    webhookUrl: webhook ? listener.url : undefined,
  });
  const network = await openNetwork();
  const clock = testClock();
  const log = { warn: (_, message) => hub.warnings.push(message) };
  const { TELEGRAM_BOT_TOKEN: botToken, TELEGRAM_API_ROOT: apiRoot } = telegram.env;
  const webhookUrl = telegram.env.TELEGRAM_WEBHOOK_URL;
  const another = (changes) =>
    createAdapter({ botToken, apiRoot, webhookUrl, ...changes }, { network, clock, log });
  const adapter = another(options);
  const link = {
    commands: [{ name: "status", description: "Shows the state" }],
    async receive(_, items) {
      await hub.commit();
      hub.items.push(...items);
    },
    ready: () => hub.ready++,
    serve(handler) {
      hub.handler = handler;
    },
  };
  const stop = new AbortController();
  cleanups.push(listener.close, telegram.close, network.close, () => stop.abort());
  /** Gives the error that ends the listening, if one does. */
  const listen = (which = adapter) => which.listen(link, stop.signal).catch((error) => error);
  const ann = telegram.user("Ann");
  let read = 0;
  let keys = 0;
  const addressOf = (place) => ({ ...place, dm: !place.channel.startsWith("-") });
  const post = (place, text, rest) => ({
    key: `key${keys++}`,
    address: addressOf(place),
    body: parse(text),
    ...rest,
  });
  return {
    ...{ hub, telegram, adapter, another, clock, stop, listen, post, ann, botToken, webhookUrl },
    dm: telegram.dm(ann),
    group: telegram.channel("Ops"),
    send: (...args) => adapter.send(post(...args)),
    next: () => until(() => hub.items[read] && hub.items[read++]),
    calls: (method) => telegram.wire.calls.filter((call) => call.method === method),
  };
}

async function listening(options?) {
  const world = await setUp(options);
  const ended = world.listen();
  await until(() => world.hub.ready > 0 && world.calls("setMyCommands")[1]?.status);
  return { ...world, ended };
}

const failureOf = (call) =>
  call.then(
    () => "succeeded",
    (error) => error.failure,
  );

describe("polling", () => {
  test("acknowledges an update only once it is stored", async () => {
    const { telegram, hub, ann, dm, next, calls } = await listening();
    let release: () => void;
    hub.commit = () => new Promise((resolve) => (release = resolve));
    await until(() => telegram.connections() === 1);
    telegram.say(ann, dm, "hello");
    await until(() => release);
    expect([telegram.unacknowledged(), calls("getUpdates").length]).toEqual([1, 2]);
    release();
    expect(await next()).toMatchObject({ text: "hello", to: "bot", author: { name: "Ann" } });
    await until(() => telegram.unacknowledged() === 0);
  });

  test("leaves an update queued when the store is down, and takes it next time", async () => {
    const { telegram, hub, ann, dm, next, ended, listen } = await listening();
    hub.commit = () => Promise.reject(new Error("disk full"));
    const said = telegram.say(ann, dm, "hello");
    expect((await ended).failure).toEqual({ kind: "temporary" });
    expect(telegram.unacknowledged()).toBe(1);
    hub.commit = async () => {};
    listen();
    expect((await next()).id).toBe(said.id);
  });

  test("keeps the order of a backlog larger than one batch", async () => {
    const { telegram, hub, ann, dm, listen } = await setUp();
    const texts = Array.from({ length: 250 }, (_, index) => `message ${index}`);
    for (const text of texts) telegram.say(ann, dm, text);
    listen();
    await until(() => telegram.unacknowledged() === 0);
    expect(hub.items.map(({ text }) => text)).toEqual(texts);
  });

  test("gives up a poll that hangs, and closes it", async () => {
    const { telegram, clock, ended } = await listening();
    await until(() => telegram.connections() === 1);
    telegram.stall();
    clock.advance(46_000);
    expect((await ended).message).toContain("no answer came in time");
    await until(() => telegram.connections() === 0);
  });

  test("ends without an error or a socket when it is told to", async () => {
    const { telegram, stop, ended } = await listening();
    await until(() => telegram.connections() === 1);
    stop.abort();
    expect(await ended).toBeUndefined();
    await until(() => telegram.connections() === 0);
  });

  test("names a second poller as the cause of a conflict", async () => {
    const { telegram, listen, another, ended } = await listening();
    await until(() => telegram.connections() === 1);
    listen(another());
    const error = await ended;
    expect(error.message).toContain("Another program polls with this token");
    expect(error.failure.kind).toBe("temporary");
  });

  test("fails for good on a wrong token, and names the variable", async () => {
    const { listen, hub } = await setUp({ botToken: "1:wrong" });
    const error = await listen();
    expect(error.message).toContain("TELEGRAM_BOT_TOKEN");
    expect([error.failure.kind, hub.ready]).toEqual(["permanent", 0]);
  });

  test("receives although the commands cannot be registered", async () => {
    const { telegram, hub, ann, dm, listen, next } = await setUp();
    telegram.wire.fail("setMyCommands", { how: "error" });
    listen();
    telegram.say(ann, dm, "hello");
    expect((await next()).text).toBe("hello");
    await until(() => hub.warnings.length === 1);
  });
});

describe("the webhook", () => {
  const knock = (url, secret, body) =>
    fetch(url, { method: "POST", headers: { "x-telegram-bot-api-secret-token": secret }, body });

  test("answers 200 only once the update is stored", async () => {
    const { telegram, hub, ann, dm, next, calls } = await listening({ webhook: true });
    hub.commit = () => Promise.reject(new Error("disk full"));
    telegram.say(ann, dm, "first");
    telegram.say(ann, dm, "second");
    await until(() => hub.warnings.length > 0);
    expect(telegram.unacknowledged()).toBe(2);
    hub.commit = async () => {};
    expect([(await next()).text, (await next()).text]).toEqual(["first", "second"]);
    await until(() => telegram.unacknowledged() === 0);
    expect(calls("getUpdates")).toEqual([]);
  });

  test("refuses a wrong secret, a malformed body and an oversized one", async () => {
    const { webhookUrl, hub } = await listening({ webhook: true, webhookSecret: "right" });
    const update = JSON.stringify({ update_id: 1, novelty: {} });
    expect((await knock(webhookUrl, "wrong", update)).status).toBe(401);
    expect((await knock(webhookUrl, "", update)).status).toBe(401);
    expect((await knock(webhookUrl, "right", "{")).status).toBe(400);
    expect((await knock(webhookUrl, "right", "null")).status).toBe(400);
    expect((await knock(webhookUrl, "right", " ".repeat(2 ** 20 + 1))).status).toBe(413);
    expect(hub.items).toEqual([]);
    expect((await knock(webhookUrl, "right", update)).status).toBe(200);
  });

  test("notices when another program takes it away", async () => {
    const { hub, clock, listen, another, ended } = await listening({ webhook: true });
    listen(another({ webhookUrl: undefined }));
    await until(() => hub.ready === 2);
    clock.advance(60_000);
    expect((await ended).message).toContain("another program has changed it");
  });
});

describe("decoding", () => {
  test("tells whom a group message addresses", async () => {
    const { telegram, ann, group, next, send } = await listening();
    const bob = telegram.user("Bob");
    const ours = await send(group, "Earlier answer");
    const theirs = telegram.say(bob, group, "chatter");
    expect(await next()).toMatchObject({ to: "nobody", channelName: "Ops" });
    for (const [text, saying, expected] of [
      ["hi", { mention: true }, { to: "bot", text: "hi" }],
      ["ask @Partyline_Bot", {}, { to: "bot", text: "ask @Partyline_Bot" }],
      ["ask @partyline_bot2", {}, { to: "other" }],
      ["hi", { mentionUser: bob }, { to: "other", text: "@bob hi" }],
      ["why?", { replyTo: ours.id }, { to: "bot", quoted: { text: "Earlier answer" } }],
      ["why?", { replyTo: theirs.id }, { to: "other", quoted: { author: { name: "Bob" } } }],
      ["/status@partyline_bot a b", {}, { type: "command", name: "status", args: "a b" }],
      ["/start code", {}, { type: "command", name: "start", args: "code" }],
      ["/status@other_bot", {}, { type: "message", to: "other" }],
      ["/dance@partyline_bot", {}, { type: "message", to: "bot" }],
      ["/status/of/things", {}, { type: "message", to: "nobody" }],
    ]) {
      telegram.say(ann, group, text, saying);
      expect(await next(), text).toMatchObject(expected);
    }
  });

  test("keeps topics apart from reply chains, and ignores a topic's opening notice", async () => {
    const { telegram, ann, group, next, send } = await listening();
    const { thread } = await send(group, "Over here", { opensThread: "Refund" });
    telegram.say(ann, { ...group, thread }, "chatter");
    expect(await next()).toMatchObject({ address: { thread }, to: "nobody", quoted: undefined });
    telegram.replyInGeneral(ann, group, "hi", { mention: true });
    expect((await next()).address).not.toHaveProperty("thread");
  });

  test.each([
    [
      "😀 bold  it",
      [
        ["bold", 3, 6],
        ["italic", 3, 4],
      ],
      "😀 ***bold***  it",
    ],
    [
      "see docs",
      [["text_link", 4, 4, { url: "https://a.example" }]],
      "see [docs](https://a.example)",
    ],
    ["a`b", [["code", 0, 3]], "`` a`b ``"],
    ["run x\n```\n now", [["pre", 4, 6, { language: "sh" }]], "run \n````sh\nx\n```\n````\n now"],
    ["one\ntwo\nso?", [["blockquote", 0, 7]], "> one\n> two\n\nso?"],
    [
      "@partyline_bot, go",
      [
        ["mention", 0, 14],
        ["bold", 16, 2],
      ],
      "**go**",
    ],
    ["/status", [["code", 0, 7]], "`/status`"],
  ])("turns the entities of %j into Markdown", async (text, marks, markdown) => {
    const { telegram, ann, dm, next } = await listening();
    const entities = marks.map(([type, offset, length, rest]) => ({
      type,
      offset,
      length,
      ...rest,
    }));
    telegram.send(ann, dm, { text, entities });
    expect((await next()).text).toBe(markdown);
  });

  test("describes what is neither text nor a file, and drops service messages", async () => {
    const { telegram, ann, dm, next } = await listening();
    const forward_origin = { type: "hidden_user", sender_user_name: "Eve", date: 1 };
    const blocks = [{ type: "paragraph", text: ["a ", { type: "bold", text: "b" }] }];
    telegram.send(ann, dm, { pinned_message: {} });
    for (const [content, text] of [
      [{ sticker: { emoji: "👍" } }, "[Sticker 👍]"],
      [{ location: { latitude: 1.5, longitude: 2 } }, "[Location: 1.5, 2]"],
      [{ contact: { first_name: "Bo", phone_number: "+1" } }, "[Contact: Bo, +1]"],
      [{ animation: {}, document: { file_id: "x" }, caption: "ha" }, "[GIF]\nha"],
      [{ rich_message: { blocks } }, "[Rich message: a b]"],
      [{ text: "/status", forward_origin }, "[Forwarded from Eve]\n/status"],
    ]) {
      telegram.send(ann, dm, content);
      expect(await next()).toMatchObject({ type: "message", text, attachments: undefined });
    }
    telegram.sendUnknownEvent();
    expect(await next()).toMatchObject({
      type: "skipped",
      reason: expect.stringContaining("hologram"),
    });
  });

  test("gives an album's files, the largest photo and a voice note named .ogg", async () => {
    const { telegram, adapter, ann, dm, next, stop } = await listening();
    const files = [
      { name: "cat.png", mime: "image/png", bytes: PNG },
      { name: "notes.txt", mime: "text/plain", bytes: Buffer.from("notes") },
      { name: "file_1.oga", mime: "audio/ogg", bytes: Buffer.from("OggS") },
    ];
    telegram.say(ann, dm, "look", { files });
    const items = [await next(), await next(), await next()];
    expect(items.map(({ text }) => text)).toEqual(["look", "", ""]);
    expect(items.map(({ album }) => album)).toEqual(Array(3).fill(String(items[0].album)));
    const attachments = items.flatMap((item) => item.attachments);
    expect(attachments.map(({ name }) => name)).toEqual(["photo.jpg", "notes.txt", "voice.ogg"]);
    for (const [index, attachment] of attachments.entries()) {
      const bytes = await buffer(await adapter.download(attachment, stop.signal));
      expect(bytes).toEqual(files[index].bytes);
    }
  });

  test("gives a redelivered or edited message its first id", async () => {
    const { telegram, ann, group, next } = await listening();
    const said = telegram.say(ann, group, "one", { mention: true });
    said.redeliver();
    said.edit("two");
    const first = await next();
    expect(await next()).toEqual(first);
    expect(await next()).toEqual({
      type: "edit",
      address: first.address,
      id: said.id,
      text: "two",
    });
  });

  test("never takes an anonymous admin for the stand-in account", async () => {
    const { telegram, group, next } = await listening();
    const sender_chat = { id: Number(group.channel), type: "supergroup", title: "Ops" };
    telegram.send(telegram.user("Group", { bot: true }), group, { text: "hi", sender_chat });
    const { author, standing } = await next();
    expect(author).toEqual({ platform: "telegram", id: group.channel, name: "Ops" });
    expect(standing).toBe("anonymous");
  });

  test("follows a group that becomes a supergroup", async () => {
    const { telegram, next, send } = await listening();
    const old = telegram.group("Small");
    const { channel } = telegram.upgrade(old);
    const moved = { type: "moved", address: old, channel };
    expect([await next(), await next()]).toMatchObject([moved, moved]);
    expect(await failureOf(send(old, "hello"))).toEqual({ kind: "moved", channel });
  });

  test("never throws, and gives only text that is text, whatever the payload", () => {
    const bot = { id: 1, username: "bot", commands: new Set(["status"]) };
    const odd = (usual) => fc.oneof({ arbitrary: usual, weight: 4 }, fc.jsonValue({ maxDepth: 2 }));
    const some = (fields) => fc.record(fields, { requiredKeys: [] });
    const type = fc.constantFrom("bold", "pre", "code", "mention", "text_link", "blockquote");
    const near = fc.integer({ min: -3, max: 20 });
    const message = fc.record(
      {
        message_id: odd(fc.nat()),
        chat: odd(fc.constant({ id: -5, type: "group" })),
        from: odd(fc.record({ id: fc.nat(), first_name: odd(fc.string()) })),
        text: odd(fc.string()),
        edit_date: fc.nat(),
        entities: odd(fc.array(some({ type, offset: near, length: near }))),
        document: odd(some({ file_name: odd(fc.string()) })),
        reply_to_message: fc.option(fc.jsonValue(), { freq: 2 }),
      },
      { requiredKeys: ["message_id", "chat", "from"] },
    );
    const update = odd(some({ message, edited_message: message, callback_query: fc.jsonValue() }));
    const property = fc.property(update, (payload) => {
      const item = decode(payload, bot);
      for (const text of [item?.id, item?.text, item?.author?.name, item?.attachments?.[0].name]) {
        expect(text === undefined || typeof text === "string").toBe(true);
      }
    });
    fc.assert(property, { seed: 7, numRuns: 1500 });
  });
});

describe("sending", () => {
  test("costs one call, and outlives the message that it replies to", async () => {
    const { telegram, ann, group, send } = await setUp();
    const topic = telegram.thread(group);
    const said = telegram.say(ann, topic, "question");
    said.delete();
    const { id } = await send(topic, "answer", { replyTo: said.id });
    expect(telegram.posts(topic)).toMatchObject([{ id, text: "answer" }]);
    expect(telegram.wire.calls).toHaveLength(1);
  });

  test.each([
    [
      { how: "rate-limit", seconds: 149 },
      { kind: "wait", ms: 149_000 },
    ],
    [{ how: "error" }, { kind: "uncertain" }],
    [{ how: "drop-after" }, { kind: "uncertain" }],
    [{ how: "bad-format" }, { kind: "permanent", because: "format" }],
    [{ how: "forbidden" }, { kind: "permanent" }],
  ])("reports %j without trying again", async (fault, failure) => {
    const { telegram, dm, send } = await setUp();
    telegram.wire.fail("send", fault);
    expect(await failureOf(send(dm, "hello"))).toEqual(failure);
    expect(telegram.wire.calls).toHaveLength(1);
  });

  test("is uncertain of a send that hangs, and sure of one that cannot connect", async () => {
    const { telegram, clock, dm, send, another, post, botToken } = await setUp();
    telegram.wire.fail("send", { how: "hang" });
    const hung = failureOf(send(dm, "hello"));
    await until(() => telegram.wire.calls.length === 1);
    clock.advance(20_000);
    expect(await hung).toEqual({ kind: "uncertain" });
    const gone = await listenOnLoopback(createServer());
    await gone.close();
    const error = await another({ apiRoot: gone.url })
      .send(post(dm, "hello"))
      .catch((it) => it);
    expect(error.failure).toEqual({ kind: "temporary" });
    expect(error.stack).not.toContain(botToken);
  });

  test("meets the real rate limit in one chat without holding up another", async () => {
    const { dm, group, send } = await setUp({ rateLimits: true });
    const failures = await Promise.all([1, 2, 3, 4].map(() => failureOf(send(dm, "hello"))));
    expect(failures).toContainEqual({ kind: "wait", ms: expect.any(Number) });
    expect(await failureOf(send(group, "hello"))).toBe("succeeded");
  });

  test("notifies only whom it is told to, even in a full message", async () => {
    const { telegram, adapter, ann, group, send } = await setUp();
    const eve = telegram.user("Eve");
    telegram.user("Bob");
    const text = "@bob ".padEnd(adapter.capabilities.limit - 8, "x");
    const requester = { ...ann, name: "😀".repeat(64) };
    await send(group, text, { mentions: [ann.id, eve.id], requester });
    expect(telegram.posts(group)[0].pinged).toEqual([ann.id, eve.id]);
    expect(telegram.posts(group)[0].text).toContain("😀 Eve\n");
  });

  test("delivers a text that holds half of an emoji", async () => {
    const { telegram, dm, send } = await setUp();
    await send(dm, "😀 and \ud83d");
    expect(telegram.posts(dm)[0].text).toBe("😀 and \ufffd");
  });

  test("edits to the same text, drops buttons, and knows a deleted message", async () => {
    const { telegram, adapter, group, send, post } = await setUp();
    const { id } = await send(group, "Card", { buttons: [{ label: "Approve", value: "yes" }] });
    await adapter.edit(id, post(group, "Card"));
    await adapter.edit(id, post(group, "Card"));
    expect(telegram.posts(group)).toMatchObject([{ text: "Card", buttons: [] }]);
    await adapter.remove(post(group, "").address, id);
    const failure = await failureOf(adapter.edit(id, post(group, "Late")));
    expect(failure).toEqual({ kind: "permanent", because: "gone" });
  });

  test("previews in drafts, whose Stop button is the command stop", async () => {
    const { telegram, adapter, ann, dm, post, next } = await listening();
    expect(await adapter.stream(post(dm, "Hel", { key: "k" }))).toBeUndefined();
    await adapter.stream(post(dm, "Hello", { key: "k" }));
    expect([telegram.drafts(dm), telegram.posts()]).toEqual([["Hel", "Hello"], []]);
    telegram.pressStop(ann, dm);
    expect(await next()).toMatchObject({ name: "stop", author: ann, address: dm });
  });

  test("sends pictures as photos, and as files when Telegram refuses that", async () => {
    const { telegram, dm, send } = await setUp();
    const broken = Buffer.from("\r\nno picture\r\n");
    await send(dm, "", { file: { name: "größe 1.png", mime: "image/png", bytes: PNG } });
    await send(dm, "", { file: { name: "a\n;b.png", mime: "image/png", bytes: broken } });
    expect(telegram.posts(dm).flatMap(({ files }) => files)).toEqual([
      { name: "größe 1.png", bytes: PNG },
      { name: "a__b.png", bytes: broken },
    ]);
    const methods = telegram.wire.calls.map(({ method }) => method);
    expect(methods).toEqual(["sendPhoto", "sendPhoto", "sendDocument"]);
  });

  test("opens one topic however often a post is tried, and none in a basic group", async () => {
    const { telegram, adapter, group, post, send, calls } = await setUp();
    const brief = post(group, "Brief", { opensThread: "Refund" });
    telegram.wire.fail("send", { how: "error" });
    await failureOf(adapter.send(brief));
    const { thread } = await adapter.send(brief);
    expect(telegram.posts({ ...group, thread })).toHaveLength(1);
    expect(calls("createForumTopic")).toHaveLength(1);
    expect(await send(telegram.group("Small"), "Brief", { opensThread: "Refund" })).toEqual({
      id: "1",
    });
  });
});

describe("private answers", () => {
  test("answers a command in private even without rights, and openly when nothing else works", async () => {
    const { telegram, adapter, ann, group, next, send, post } = await listening();
    telegram.privacyMode();
    telegram.say(ann, group, "unheard", { mention: true });
    telegram.command(ann, group, "/status");
    const { handle } = await next();
    const { id } = await send(group, "Idle", { privateTo: { user: ann.id, handle } });
    await adapter.edit(id, post(group, "Busy"));
    await send(group, "Open", { privateTo: { user: ann.id } });
    expect(telegram.posts(group).map(({ text, privateTo }) => [text, privateTo])).toEqual([
      ["Busy", ann.id],
      ["Open", undefined],
    ]);
  });

  test("answers a click with a pop-up or a private message, and never in the open", async () => {
    const { telegram, ann, group, next, send } = await listening();
    await send(group, "Card", { buttons: [{ label: "Approve", value: "yes:1" }] });
    async function click() {
      telegram.click(ann, telegram.posts(group)[0], "Approve");
      const { handle, value } = await next();
      expect(value).toBe("yes:1");
      return { privateTo: { user: ann.id, handle } };
    }
    const long = "No".repeat(101);
    await send(group, "", await click());
    await send(group, long, await click());
    const spent = await click();
    await send(group, "Not yours", spent);
    await send(group, "Late", spent);
    telegram.privacyMode();
    expect(await failureOf(send(group, "Later", spent))).toEqual({ kind: "permanent" });
    const answers = telegram.posts(group).slice(1);
    expect(answers).toMatchObject(
      [long, "Not yours", "Late"].map((text) => ({ text, privateTo: ann.id })),
    );
  });
});

describe("set-up", () => {
  test("check names a wrong token and privacy mode", async () => {
    const { telegram, adapter, another } = await setUp();
    expect(await adapter.check()).toMatchObject([{ level: "ok" }]);
    telegram.privacyMode();
    expect((await adapter.check())[1].message).toContain("/setprivacy");
    const [finding] = await another({ botToken: "1:wrong" }).check();
    expect([finding.level, finding.message.includes("TELEGRAM_BOT_TOKEN")]).toEqual([
      "fault",
      true,
    ]);
  });

  test("locates people and chats as their own messages would", async () => {
    const { telegram, adapter, ann, dm, group, next } = await listening();
    const topic = telegram.thread(group);
    telegram.say(ann, dm, "hi");
    telegram.say(ann, topic, "hi");
    expect(await adapter.locate({ user: ann.id })).toEqual((await next()).address);
    expect(await adapter.locate(topic)).toEqual((await next()).address);
    expect(await failureOf(adapter.locate({ user: "@ann" }))).toEqual({ kind: "permanent" });
  });

  test("polls, sends and downloads through the proxy", async () => {
    const { ports } = await useProxy();
    const { telegram, adapter, ann, dm, next, send, stop, listen } = await setUp();
    const direct = [];
    telegram.wire.server.on(
      "request",
      ({ socket, url }) => ports.has(socket.remotePort) || direct.push(url),
    );
    listen();
    telegram.say(ann, dm, "", { files: [{ name: "a.png", mime: "image/png", bytes: PNG }] });
    const [file] = (await next()).attachments;
    expect(await buffer(await adapter.download(file, stop.signal))).toEqual(PNG);
    await send(dm, "Seen");
    expect(direct).toEqual([]);
  });
});
