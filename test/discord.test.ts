import { buffer } from "node:stream/consumers";
import fc from "fast-check";
import { afterEach, describe, expect, test } from "vitest";
import { decodeEvent } from "../adapters/discord/decode.ts";
import { createDirectory } from "../adapters/discord/directory.ts";
import { createAdapter } from "../adapters/discord/index.ts";
import { parse } from "../src/markdown/index.ts";
import { openNetwork } from "../src/net/network.ts";
import { testClock } from "../src/testing/clock.ts";
import { startDiscord } from "../src/testing/discord/index.ts";
import { until } from "../src/testing/until.ts";
import { useProxy } from "./support/proxy.ts";

const cleanUps = [];
afterEach(async () => {
  for (const cleanUp of cleanUps.splice(0).reverse()) await cleanUp();
});

/** A Discord, a store in memory, and a way to start any number of adapters on the two. */
async function setUp(options = {}) {
  const discord = await startDiscord(options);
  const network = await openNetwork();
  const clock = testClock();
  cleanUps.push(discord.close, network.close);
  const warnings = [];
  const log = { debug() {}, info() {}, error() {}, warn: (_, line) => warnings.push(line) };
  const store = { items: [], cursors: {}, before: async (_items) => {} };
  const { DISCORD_BOT_TOKEN, DISCORD_API_URL: apiUrl } = discord.env;
  const create = (botToken = DISCORD_BOT_TOKEN) =>
    createAdapter({ botToken, apiUrl }, { network, clock, log });

  async function start(adapter = create()) {
    const control = new AbortController();
    let settled = false;
    const link = {
      commands: [{ name: "agent", description: "Switch agents" }],
      async receive(_account, items, cursors = {}) {
        await store.before(items);
        store.items.push(...items);
        for (const [key, value] of Object.entries(cursors)) {
          if (value === null) delete store.cursors[key];
          else store.cursors[key] = value;
        }
      },
      cursors: async () => ({ ...store.cursors }),
      ready() {
        settled = true;
      },
    };
    const ended = adapter.listen(link, control.signal).catch((error) => error);
    ended.then(link.ready);
    const stop = () => {
      control.abort();
      return ended;
    };
    cleanUps.push(stop);
    await until(() => settled);
    return { adapter, ended, stop };
  }

  const ann = discord.user("ann");
  const general = discord.channel("general");
  let keys = 0;
  return {
    ...{ discord, clock, store, warnings, create, start, ann, general },
    dm: discord.dm(ann),
    texts: () => store.items.map((item) => item.text),
    heard: (count) => until(() => store.items.length >= count && store.items),
    calls: (method) => discord.wire.calls.filter((call) => call.method === method),
    post: (place, text, more = {}) => ({
      key: `key-${keys++}`,
      address: { platform: "discord", account: discord.bot.id, dm: false, ...place },
      body: parse(text),
      ...more,
    }),
  };
}

const failureOf = (call) => call.then(undefined, (error) => error.failure);

describe("receiving", () => {
  test("tells who is addressed, and where", async () => {
    const { discord, start, ann, general, dm, heard } = await setUp();
    const open = discord.thread(general);
    const closed = discord.thread(general, { private: true });
    await start();
    discord.say(ann, dm, "hi");
    discord.say(ann, general, "hi", { mention: true });
    discord.say(ann, general, `<@&${discord.bot.role}> hi`);
    discord.say(ann, general, "hi");
    discord.say(ann, open, "hi");
    discord.say(ann, closed, "hi", { mentionUser: discord.user("bob") });
    expect(await heard(6)).toMatchObject([
      { to: "bot", text: "hi", address: { ...dm, dm: true, account: discord.bot.id } },
      { to: "bot", text: "hi", address: { ...general, dm: false }, channelName: "general" },
      { to: "bot", text: "hi" },
      { to: "nobody" },
      { to: "thread", address: { ...open, privateThread: false }, hasEarlier: true },
      { to: "other", text: "@bob hi", address: { ...closed, privateThread: true } },
    ]);
  });

  test("turns tags into names, except in code", async () => {
    const { discord, start, ann, general, heard } = await setUp();
    await start();
    const tags = `<@!${ann.id}> <#${general.channel}> <a:wave:12> <t:0:R> </new:34>`;
    discord.say(ann, general, `${tags} \`<@${ann.id}>\``);
    const [{ text }] = await heard(1);
    expect(text).toBe(`@ann #general :wave: 1970-01-01T00:00:00.000Z /new \`<@${ann.id}>\``);
  });

  test("passes on replies, edits, deletions and other bots, but not its own posts", async () => {
    const { discord, start, ann, general, heard, post } = await setUp();
    const { adapter } = await start();
    const { id } = await adapter.send(post(general, "Hello"));
    await adapter.edit(id, post(general, "Hello!"));
    const said = discord.say(ann, general, "why?", { replyTo: id });
    const preview = { id: said.id, channel_id: general.channel, author: { id: ann.id } };
    discord.dispatch("MESSAGE_UPDATE", preview);
    said.edit("how?");
    said.delete();
    discord.say(discord.user("robot", { bot: true }), general, "beep");
    discord.sendUnknownEvent();
    expect(await heard(5)).toMatchObject([
      { to: "bot", quoted: { id, text: "Hello!" } },
      { type: "edit", id: said.id, text: "how?", address: general },
      { type: "delete", id: said.id, address: general },
      { author: { bot: true } },
      { type: "skipped" },
    ]);
  });

  test("gives a thread's earlier messages, and files even after their links expire", async () => {
    const { discord, start, ann, general, heard } = await setUp();
    const thread = discord.thread(general);
    for (const text of ["a", "b", "c"]) discord.say(ann, thread, text);
    const { adapter } = await start();
    const bytes = Buffer.from("notes");
    discord.say(ann, thread, "", { files: [{ name: "a b.txt", mime: "text/plain", bytes }] });
    const [{ address, id, attachments }] = await heard(1);
    expect(await adapter.earlier(address, id, 2)).toMatchObject([{ text: "b" }, { text: "c" }]);
    const tokens = [];
    discord.wire.server.on("request", ({ url, headers }) => {
      if (url.startsWith("/attachments")) tokens.push(headers.authorization);
    });
    discord.wire.fail("download", { how: "forbidden" });
    const file = await adapter.download(attachments[0], new AbortController().signal);
    expect(await buffer(file)).toEqual(bytes);
    expect(tokens).toEqual([undefined, undefined]);
  });

  test("no odd payload makes the decoder throw", async () => {
    const reader = { account: "1", directory: createDirectory({ get: async () => ({}) }) };
    const odd = (usual) => fc.oneof({ weight: 9, arbitrary: usual }, fc.jsonValue());
    const id = odd(fc.constantFrom("1", "2"));
    const tag = fc.constantFrom("<t:", "<@", "<#", "<@&", "`", "99999999999999999", ">", "1");
    const payload = fc.record({
      ...{ id, channel_id: id, guild_id: id, token: id, application_id: id, edited_timestamp: id },
      type: odd(fc.constantFrom(0, 2, 3, 19)),
      author: odd(fc.record({ id })),
      user: odd(fc.record({ id })),
      data: odd(fc.record({ name: id, custom_id: id })),
      content: odd(fc.array(tag).map((tags) => tags.join(""))),
    });
    const type = fc.constantFrom("MESSAGE_UPDATE", "MESSAGE_DELETE", "INTERACTION_CREATE", "NEW");
    const decodes = fc.asyncProperty(type, odd(payload), async (type, data) =>
      Array.isArray(await decodeEvent({ id: "e", type, data }, reader)),
    );
    await fc.assert(decodes, { seed: 1, numRuns: 500 });
  });
});

describe("after a restart", () => {
  test("resumes, and looks up the threads and roles that it no longer knows", async () => {
    const { discord, start, ann, general, heard, calls } = await setUp();
    const thread = discord.thread(general, { private: true });
    const first = await start();
    discord.say(ann, general, "one");
    await heard(1);
    await first.stop();
    discord.say(ann, thread, `<@&${discord.bot.role}> two`);
    discord.say(ann, discord.dm(discord.user("new")), "three");
    await start();
    expect((await heard(3)).slice(1)).toMatchObject([
      { text: "two", to: "bot", address: { ...thread, privateThread: true } },
      { text: "three" },
    ]);
    expect(calls("list_messages")).toEqual([]);
  });

  test("what the store refused comes again", async () => {
    const { discord, start, ann, dm, store, heard, texts } = await setUp();
    const first = await start();
    store.before = async (items) => {
      if (items[0]?.text !== "one") return;
      discord.say(ann, dm, "two");
      throw new Error("The disk is full");
    };
    discord.say(ann, dm, "one");
    expect((await first.ended).failure).toEqual({ kind: "temporary" });
    store.before = async () => {};
    await start();
    await heard(2);
    expect(texts()).toEqual(["one", "two"]);
  });

  test("a failed look-up never gives a thread another address", async () => {
    const { discord, start, ann, general, heard } = await setUp();
    const thread = discord.thread(general);
    const first = await start();
    discord.say(ann, general, "one");
    await heard(1);
    await first.stop();
    discord.wire.fail("get_channel", { how: "error" });
    discord.say(ann, thread, "two");
    await (await start()).ended;
    await start();
    expect((await heard(2))[1].address).toMatchObject(thread);
  });

  /** A bot that has heard "0" in a DM and a channel, and whose session has expired since. */
  async function afterExpiry() {
    const world = await setUp();
    const { discord, ann } = world;
    const first = await world.start();
    for (const place of [world.dm, world.general]) discord.say(ann, place, "0");
    await world.heard(2);
    await first.stop();
    discord.expireSessions();
    world.store.items.length = 0;
    return world;
  }

  test("without a session, fetches what was missed before what is new", async () => {
    const { discord, start, ann, dm, general, store } = await afterExpiry();
    const missed = Array.from({ length: 230 }, (_, n) => `missed ${n}`);
    for (const text of missed) discord.say(ann, dm, text);
    discord.say(ann, general, "channel", { mention: true });
    const thread = discord.thread(general);
    discord.say(ann, thread, "new thread", { mention: true });
    discord.wire.fail("list_messages", { how: "error" }, { channel: dm.channel });
    await start();
    discord.say(ann, dm, "live");
    const stored = () => [...new Map(store.items.map((item) => [item.id, item])).values()];
    await until(() => stored().length === 233);
    const inDm = stored().filter((item) => item.address.dm);
    expect(inDm.map((item) => item.text)).toEqual([...missed, "live"]);
    expect(stored().filter((item) => !item.address.dm)).toMatchObject([
      { text: "channel", to: "bot", address: general },
      { text: "new thread", to: "bot", address: thread },
    ]);
  });

  test("history that fails holds up no reply, and its gap outlives another restart", async () => {
    const { discord, start, ann, dm, heard, texts } = await afterExpiry();
    discord.say(ann, dm, "missed");
    discord.wire.fail("list_messages", { how: "error" }, { times: 99 });
    const second = await start();
    discord.say(ann, dm, "live");
    await heard(1);
    await second.stop();
    discord.expireSessions();
    discord.wire.heal();
    await start();
    await until(() => texts().includes("missed"));
  });
});

describe("the connection", () => {
  test.each(["disconnect", "stall"])("ends and is closed after a %s", async (fault) => {
    const { discord, start } = await setUp({ heartbeatMs: 30 });
    const { ended } = await start();
    discord[fault]();
    expect((await ended).failure).toEqual({ kind: "temporary" });
    await until(() => discord.connections() === 0);
  });

  test("ends when it has been silent too long", async () => {
    const { discord, start, clock } = await setUp();
    const { ended } = await start();
    discord.stall();
    clock.advance(101_000);
    expect((await ended).message).toMatch(/silent/);
  });

  test("follows a routine request to reconnect", async () => {
    const { discord, start, ann, dm, heard, calls } = await setUp();
    await start();
    discord.askToReconnect();
    await until(() => calls("get_bot_gateway").length === 2);
    discord.say(ann, dm, "still here");
    expect(await heard(1)).toMatchObject([{ text: "still here" }]);
    await until(() => discord.connections() === 1);
  });

  test("a wrong token or a missing intent is permanent, and names the fix", async () => {
    const { discord, start, create } = await setUp();
    const wrong = await (await start(create("wrong"))).ended;
    expect(wrong.failure.kind).toBe("permanent");
    expect(wrong.message).toMatch(/DISCORD_BOT_TOKEN/);
    expect(await create().check()).toMatchObject([
      { level: "ok" },
      { level: "ok" },
      { level: "ok", message: expect.stringContaining(`authorize?client_id=${discord.bot.id}`) },
    ]);
    discord.refuseIntents();
    const { failure, message } = await (await start()).ended;
    expect(failure.kind).toBe("permanent");
    expect(message).toMatch(/Message Content Intent/);
    expect(await create().check()).toContainEqual({ level: "fault", message });
  });

  test("goes through the proxy, as do calls", async () => {
    const { lines } = await useProxy();
    const { discord, start, ann, dm, heard } = await setUp();
    const { stop } = await start();
    discord.say(ann, dm, "hi");
    await heard(1);
    expect(lines).toContain("GET /api/v10/gateway/bot HTTP/1.1");
    expect(lines).toContain("GET /?v=10&encoding=json HTTP/1.1");
    await stop();
    await until(() => discord.connections() === 0);
  });
});

describe("sending", () => {
  test.each([
    [{ how: "error" }, { kind: "uncertain" }],
    [{ how: "drop" }, { kind: "uncertain" }],
    [{ how: "forbidden" }, { kind: "permanent" }],
    [{ how: "bad-format" }, { kind: "permanent", because: "format" }],
    [
      { how: "rate-limit", seconds: 149 },
      { kind: "wait", ms: expect.closeTo(149_000, -3) },
    ],
  ])("tries once on %o, and other chats go on", async (fault, failure) => {
    const { discord, create, general, dm, post, calls } = await setUp();
    const adapter = create();
    discord.wire.fail("send", fault);
    expect(await failureOf(adapter.send(post(general, "Hi")))).toEqual(failure);
    expect(calls("create_message")).toHaveLength(1);
    await adapter.send(post(dm, "Hi"));
  });

  test("a firewall's page is no refusal by Discord, so the post stays owed", async () => {
    const { discord, create, general, post } = await setUp();
    discord.wire.server.removeAllListeners("request").on("request", (_, response) => {
      response.writeHead(403, { "content-type": "text/html" }).end("<h1>Access denied</h1>");
    });
    expect(await failureOf(create().send(post(general, "Hi")))).toEqual({ kind: "temporary" });
  });

  test("the real rate limit makes a chat's sixth quick post wait", async () => {
    const { create, general, post } = await setUp({ rateLimits: true });
    const adapter = create();
    for (let n = 0; n < 5; n++) await adapter.send(post(general, "Hi"));
    expect(await failureOf(adapter.send(post(general, "Hi")))).toMatchObject({ kind: "wait" });
  });

  test("a send that timed out is not posted twice", async () => {
    const { discord, create, general, post, clock } = await setUp();
    const answer = post(general, "Hi");
    discord.wire.fail("send", { how: "hang-after" });
    const failure = failureOf(create().send(answer));
    const seen = await until(() => discord.posts()[0]);
    clock.advance(15_000);
    expect(await failure).toEqual({ kind: "uncertain" });
    expect(await create().send(answer)).toEqual({ id: seen.id });
    expect(discord.posts()).toHaveLength(1);
  });

  test("later on, finds that post and no other", async () => {
    const { discord, create, ann, general, post, clock } = await setUp();
    const replyTo = discord.say(ann, general, "?").id;
    const since = clock.now() - 5;
    const answer = post(general, "Same", { replyTo });
    const sender = create();
    const { id } = await sender.send(answer);
    clock.advance(600_000);
    const find = (lost, from = since) => create().find(lost, from);
    expect(await find(answer)).toEqual({ id });
    expect(await find(post(general, "Next part", { replyTo }))).toBeUndefined();
    expect(await find(post(general, "Same"))).toBeUndefined();
    expect(await find(post(general, "Same", { replyTo }), Date.now() + 1)).toBeUndefined();
    expect(await sender.find(post(general, "Same", { replyTo }), since)).toBeUndefined();
  });

  test("tells parts that read alike apart by the gateway's echo, or not at all", async () => {
    const { discord, start, create, general, post, clock } = await setUp();
    const { adapter } = await start();
    const since = clock.now() - 600_000;
    const [landed, lost] = [post(general, "Same"), post(general, "Same")];
    discord.wire.fail("send", { how: "drop-after" });
    await failureOf(adapter.send(landed));
    expect(await until(() => adapter.find(landed, since))).toEqual({ id: discord.posts()[0].id });
    expect(await adapter.find(lost, since)).toBeUndefined();
    expect(await create().find(lost, since)).toBeUndefined();
  });

  test("notifies only those whom the post names, also on an edit", async () => {
    const { discord, create, ann, general, post } = await setUp();
    const adapter = create();
    const replyTo = discord.say(ann, general, "?").id;
    const loud = `@everyone <@${ann.id}>`;
    const { id } = await adapter.send(post(general, `**Hi** ${loud}`, { replyTo }));
    await adapter.edit(id, post(general, loud));
    const mentions = [ann.id, discord.bot.role];
    await adapter.send(post(general, "Help", { mentions }));
    expect(discord.posts()).toMatchObject([
      { pinged: [], replyTo, versions: [`Hi ${loud}`, loud] },
      { pinged: mentions, raw: `<@${ann.id}> <@&${discord.bot.role}>\nHelp` },
    ]);
  });

  test("opens a thread once, sends files and finds addresses", async () => {
    const { discord, create, ann, dm, general, post } = await setUp();
    const adapter = create();
    const brief = post(general, "Brief", { opensThread: "Refund ".repeat(30) });
    const { id, thread } = await adapter.send(brief);
    expect(await adapter.send(brief)).toEqual({ id, thread });
    const place = { ...general, thread };
    const bytes = Buffer.from("a,b");
    await adapter.send(post(place, "", { file: { name: "a.csv", mime: "text/csv", bytes } }));
    expect(discord.posts(place)).toMatchObject([{ files: [{ name: "a.csv", bytes }] }]);
    expect(await adapter.locate({ channel: thread })).toMatchObject(place);
    expect(await adapter.locate({ user: ann.id })).toMatchObject({ ...dm, dm: true });
    await adapter.remove(brief.address, id);
    expect(await failureOf(adapter.edit(id, brief))).toMatchObject({ because: "gone" });
  });
});

describe("commands and clicks", () => {
  test("a command is deferred once stored, and any process can answer it privately", async () => {
    const { discord, start, create, ann, general, dm, store, heard, post, calls } = await setUp();
    await start();
    await until(() => discord.commands().includes("agent"));
    let deferredEarly = -1;
    store.before = async () => {
      deferredEarly = calls("create_interaction_response").length;
    };
    discord.command(ann, general, "/agent billing desk");
    const [{ name, args, handle }] = await heard(1);
    expect([name, args, deferredEarly]).toEqual(["agent", "billing desk", 0]);
    const privateTo = { user: ann.id, handle };
    for (const part of ["One", "Two"]) await create().send(post(general, part, { privateTo }));
    expect(discord.posts(general)).toMatchObject([
      { text: "One", privateTo: ann.id },
      { text: "Two", privateTo: ann.id },
    ]);
    discord.expireInteractions();
    const { id } = await create().send(post(general, "Late", { privateTo }));
    await create().edit(id, post(general, "Later", { privateTo }));
    expect(discord.posts(dm)).toMatchObject([{ text: "Later" }]);
  });

  test("a click is answered privately or not at all, and an edit removes buttons", async () => {
    const { discord, start, ann, general, heard, post } = await setUp();
    const { adapter } = await start();
    const buttons = [{ label: "Approve", value: "yes:1", style: "primary" }];
    const { id } = await adapter.send(post(general, "Card", { buttons }));
    discord.click(ann, discord.posts()[0], "Approve");
    const [{ value, handle }] = await heard(1);
    expect(value).toBe("yes:1");
    const privateTo = { user: ann.id, handle };
    await adapter.send(post(general, "", { privateTo }));
    await adapter.send(post(general, "Not yours", { privateTo }));
    await adapter.edit(id, post(general, "Approved"));
    expect(discord.posts()).toMatchObject([
      { text: "Approved", buttons: [] },
      { text: "Not yours", privateTo: ann.id },
    ]);
    discord.expireInteractions();
    const late = adapter.send(post(general, "Late", { privateTo }));
    expect(await failureOf(late)).toEqual({ kind: "permanent" });
  });

  test("a command does not wait for a look-up that hangs", async () => {
    const { discord, start, ann, general, dm, heard, calls, clock } = await setUp();
    await start();
    discord.wire.fail("list_guild_roles", { how: "hang" });
    discord.dispatch("GUILD_ROLE_UPDATE", {});
    discord.say(ann, general, "<@&1> hi");
    discord.command(ann, dm, "/agent");
    expect(await heard(1)).toMatchObject([{ type: "command" }]);
    await until(() => calls("create_interaction_response")[0]?.status === 204);
    clock.advance(5000);
  });
});
