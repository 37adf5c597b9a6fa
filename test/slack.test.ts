import { describe, expect, test } from "vitest";
import { until } from "../src/testing/until.ts";
import { failureOf, setUp } from "./support/slack.ts";

describe.each([{ webhook: false }, { webhook: true }])("receiving, webhook: $webhook", (mode) => {
  test("acknowledges only once the message is stored, and not if storing fails", async () => {
    const { slack, ann, link, items } = await setUp(mode);
    let fail = () => {};
    link.gate = new Promise((_, reject) => (fail = reject));
    const said = slack.say(ann, slack.dm(ann), "hello");
    await until(() => link.offered === 1);
    expect(slack.unacknowledged()).toBe(1);
    link.gate = undefined;
    fail(new Error("The disk is full"));
    await until(() => slack.unacknowledged() === 0);
    expect(link.offered).toBe(2);
    expect(items).toMatchObject([{ id: said.id, text: "hello", to: "bot", standing: "member" }]);
  });

  test("takes commands in both forms, and answers them privately", async () => {
    const { slack, ann, adapter, next, post } = await setUp(mode);
    const room = slack.channel("general");
    slack.command(ann, room, "/forget a & b");
    expect(await next()).toMatchObject({ type: "command", name: "forget", args: "a & b" });
    slack.command(ann, room, "/partyline");
    expect(await next()).toMatchObject({ name: "help", args: "" });
    slack.command(ann, room, "/partyline Status now");
    const { name, args, handle } = await next();
    expect([name, args]).toEqual(["status", "now"]);
    await adapter.send(post(room, "**Idle**", { privateTo: { user: ann.id, handle } }));
    slack.expireHandles();
    await adapter.send(post(room, "Later", { privateTo: { user: ann.id, handle } }));
    slack.wire.fail("chat.postEphemeral", { how: "forbidden" });
    await adapter.send(post(room, "Elsewhere", { privateTo: { user: ann.id, handle } }));
    expect(slack.posts(room).map((seen) => [seen.text, seen.privateTo])).toEqual([
      ["Idle", ann.id],
      ["Later", ann.id],
    ]);
    expect(slack.posts(slack.dm(ann))).toMatchObject([{ text: "Elsewhere" }]);
  });

  test("a click comes back with its value, and an edit takes the buttons off", async () => {
    const { slack, ann, adapter, next, post } = await setUp(mode);
    const thread = slack.thread(slack.channel("ops"));
    const card = { buttons: [{ label: "Approve", value: "yes:1" }], mentions: [ann.id] };
    const { id } = await adapter.send(post(thread, "Deploy? <!channel>", card));
    const [seen] = slack.posts(thread);
    expect([seen.buttons, seen.pinged]).toEqual([["Approve"], [ann.id]]);
    slack.click(ann, seen, "Approve");
    const click = await next();
    expect(click).toMatchObject({ type: "click", value: "yes:1", address: thread });
    const privateTo = { user: ann.id, handle: click.handle };
    await adapter.send(post(thread, "", { privateTo }));
    await adapter.send(post(thread, "Not yours", { privateTo }));
    await adapter.edit(id, post(thread, "Approved"));
    expect(slack.posts(thread).map((s) => [s.text, s.buttons, s.privateTo])).toEqual([
      ["Approved", [], undefined],
      ["Not yours", [], ann.id],
    ]);
  });
});

describe("the socket", () => {
  test("a dropped connection ends listening, and what was missed arrives on the next", async () => {
    const { slack, ann, listening, listen, next } = await setUp();
    slack.disconnect();
    expect(await failureOf(listening)).toMatchObject({ kind: "temporary" });
    slack.say(ann, slack.dm(ann), "missed");
    listen();
    expect(await next()).toMatchObject({ text: "missed" });
    expect(slack.connections()).toBe(1);
  });

  test("a silent connection is noticed and destroyed", { timeout: 30_000 }, async () => {
    const { slack, listening } = await setUp();
    slack.stall();
    expect(await failureOf(listening)).toMatchObject({ kind: "temporary" });
    await until(() => slack.connections() === 0);
  });

  test("moves to a fresh socket when asked, without ending", async () => {
    const { slack, ann, link, next, stop, listening } = await setUp();
    slack.refresh();
    await until(() => link.readied === 2 && slack.connections() === 1);
    slack.say(ann, slack.dm(ann), "still here");
    expect(await next()).toMatchObject({ text: "still here" });
    stop();
    await listening;
    await until(() => slack.connections() === 0);
  });

  test.each(["auth.test", "apps.connections.open"])("a hung %s has a deadline", async (method) => {
    const { slack, listen, clock, count } = await setUp({ listening: false });
    slack.wire.fail(method, { how: "hang" });
    const failure = failureOf(listen());
    await until(() => count(method) === 1);
    clock.advance(31_000);
    expect(await failure).toMatchObject({ kind: "temporary" });
  });

  test("a hung handshake has a deadline, and leaves no socket", async () => {
    const { slack, listen, clock } = await setUp({ listening: false });
    const sockets = [];
    slack.wire.server.removeAllListeners("upgrade");
    slack.wire.server.on("upgrade", (_, socket) => sockets.push(socket.resume()));
    const failure = failureOf(listen());
    const socket = await until(() => sockets[0]);
    clock.advance(21_000);
    expect(await failure).toMatchObject({ kind: "temporary" });
    await until(() => socket.readableEnded);
  });

  test.each(["auth.test", "apps.connections.open"])("stops during a hung %s", async (method) => {
    const { slack, listen, stop, count } = await setUp({ listening: false });
    slack.wire.fail(method, { how: "hang" });
    const listening = listen();
    await until(() => count(method) === 1);
    stop();
    await expect(listening).resolves.toBeUndefined();
  });

  test.each([
    [{ botToken: "xoxb-wrong" }, "SLACK_BOT_TOKEN"],
    [{ appToken: "xapp-wrong" }, "SLACK_APP_TOKEN"],
    [{ appToken: undefined }, "SLACK_SIGNING_SECRET"],
  ])("%o is fatal and names the fix", async (options, fix) => {
    const { listen, adapter } = await setUp({ listening: false, options });
    const message = expect.stringContaining(fix);
    expect(await failureOf(listen())).toMatchObject({ kind: "permanent", message });
    expect(await adapter.check()).toContainEqual({ level: "fault", message });
  });
});

describe("sending", () => {
  test.each([
    [{ how: "error" }, { kind: "uncertain" }],
    [{ how: "drop" }, { kind: "uncertain" }],
    [
      { how: "rate-limit", seconds: 149 },
      { kind: "wait", ms: 149_000 },
    ],
    [{ how: "bad-format" }, { kind: "permanent", because: "format" }],
    [{ how: "forbidden" }, { kind: "permanent", message: expect.stringContaining("invite") }],
  ])("%o is tried once, and holds up no other chat", async (fault, failure) => {
    const { slack, ann, adapter, post, count } = await setUp({ listening: false });
    slack.wire.fail("send", fault);
    expect(await failureOf(adapter.send(post(slack.dm(ann), "One")))).toMatchObject(failure);
    await adapter.send(post(slack.channel("other"), "Two"));
    expect(count("chat.postMessage")).toBe(2);
  });

  test("a hung post is uncertain, and a refused connection temporary", async () => {
    const { slack, ann, adapter, post, count, clock } = await setUp({ listening: false });
    slack.wire.fail("send", { how: "hang" });
    const hung = failureOf(adapter.send(post(slack.dm(ann), "One")));
    await until(() => count("chat.postMessage") === 1);
    clock.advance(31_000);
    expect(await hung).toMatchObject({ kind: "uncertain" });
    await slack.close();
    const refused = await failureOf(adapter.send(post(slack.dm(ann), "Two")));
    expect(refused).toMatchObject({ kind: "temporary" });
  });

  test("finds a post or a file whose answer was lost, and no other", async () => {
    const { slack, adapter, post, clock } = await setUp({ listening: false });
    const room = slack.channel("general");
    const file = { name: "a.txt", mime: "text/plain", bytes: Buffer.from("bytes") };
    for (const place of [room, slack.thread(room)]) {
      const since = clock.now() - 5;
      const [words, upload] = [post(place, "Same"), post(place, "", { file })];
      slack.wire.fail("send", { how: "drop-after" }, { times: 2 });
      expect(await failureOf(adapter.send(words))).toMatchObject({ kind: "uncertain" });
      expect(await adapter.find(upload, since)).toBeUndefined();
      expect(await failureOf(adapter.send(upload))).toMatchObject({ kind: "uncertain" });
      expect(await adapter.find(words, since)).toEqual({ id: slack.posts(place)[0].id });
      expect(await adapter.find(upload, since)).toBeDefined();
      expect(await adapter.find(post(place, "Same"), since)).toBeUndefined();
      expect(slack.posts(place)[1].files).toEqual([{ name: "a.txt", bytes: file.bytes }]);
    }
  });

  test("opens a thread under a speaker's name, and knows a removed post is gone", async () => {
    const { slack, ann, adapter, post } = await setUp({ listening: false });
    const room = slack.channel("billing");
    const brief = post(room, "Brief", { opensThread: "Refund", speaker: { name: "Billing" } });
    const { id, thread } = await adapter.send(brief);
    expect([thread, slack.posts(room)[0].speaker]).toEqual([id, "Billing"]);
    await adapter.remove(brief.address, id);
    await adapter.remove(brief.address, id);
    expect(await failureOf(adapter.edit(id, brief))).toMatchObject({ because: "gone" });
    expect(await adapter.locate({ user: ann.id })).toMatchObject({ ...slack.dm(ann), dm: true });
  });

  test("shows a thread's status, by the older call if the app is no agent", async () => {
    const { slack, adapter, post, count } = await setUp({ listening: false });
    const thread = slack.thread(slack.channel("general"));
    const statusAfter = (on) =>
      adapter.typing(post(thread, "").address, on).then(() => slack.status(thread));
    expect([await statusAfter(true), await statusAfter(false)]).toEqual(["processing", "active"]);
    slack.setAgentSessions(false);
    expect([await statusAfter(true), await statusAfter(false)]).toEqual(["is thinking…", ""]);
    expect(count("agents.sessions.setStatus")).toBe(3);
  });

  test("a burst meets the real rate limit", async () => {
    const { slack, ann, adapter, post } = await setUp({ listening: false, rateLimits: true });
    const burst = Array.from({ length: 5 }, () => adapter.send(post(slack.dm(ann), "Hi")));
    expect(await failureOf(Promise.all(burst))).toMatchObject({ kind: "wait" });
  });
});
