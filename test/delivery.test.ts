import { describe, expect, it, vi } from "vitest";
import { putBlob } from "../src/store/blobs.ts";
import { deliveriesOf, eraseLetters, pruneLetters } from "../src/store/outbox.ts";
import { essay, PLATFORMS, SECRET, startRig, wordsIn, wordsOf } from "./support/delivery.ts";

const LONG = essay(3000);
const BUTTONS = [{ label: "Approve", value: "yes" }];
const textsAt = (rig, place) => rig.emulator.posts(place).map((post) => post.text);

describe.each(PLATFORMS)("letters on %s", (platform) => {
  it("sends a plain reply with one call, once, without its secrets", async () => {
    const rig = await startRig(platform);
    const { place, address } = await rig.chat();
    const before = rig.wire.calls.length;
    const letter = { id: "one", to: address, text: `**Hello** ${SECRET}`, tag: "greeting" };
    const outcome = await rig.deliver(letter);
    await rig.post(letter);
    await rig.pass(1000);

    expect(textsAt(rig, place)).toEqual(["Hello [secret]"]);
    expect(rig.wire.calls.length - before).toBe(1);
    expect(rig.settled).toHaveLength(1);
    expect(outcome).toMatchObject({
      letter: { tag: "greeting" },
      address,
      receipt: { id: rig.emulator.posts(place)[0].id },
    });
    expect(JSON.stringify(await rig.db.all("SELECT * FROM outbox"))).not.toContain("Hello");
  });

  it("keeps a long answer in its thread and in order, mentions first and buttons last", async () => {
    const rig = await startRig(platform);
    const place = rig.emulator.thread(rig.emulator.channel("general"));
    const to = await rig.addressOf(place);
    await rig.post({ to, text: LONG, buttons: BUTTONS, mentions: [rig.user.id] });
    await rig.deliver({ to, text: "Next" });

    const posts = rig.emulator.posts(place);
    expect(posts.length).toBeGreaterThan(3);
    expect(wordsIn(posts).slice(-3001)).toEqual([...wordsOf(LONG), "Next"]);
    expect(posts.filter((post) => post.pinged.length > 0)).toEqual([posts[0]]);
    expect(posts.filter((post) => post.buttons.length > 0)).toEqual([posts.at(-2)]);
  });

  it("sends later parts into the thread that the first opened", async () => {
    const rig = await startRig(platform);
    const { channel } = rig.emulator.channel("billing");
    const to = { platform, target: { channel } };
    const { receipt } = await rig.deliver({ to, text: LONG, opensThread: "A refund" });

    const [, ...later] = rig.emulator.posts();
    expect(receipt.thread).toBeDefined();
    expect(new Set(later.map((post) => post.place.thread))).toEqual(new Set([receipt.thread]));
    expect(wordsIn(rig.emulator.posts())).toEqual(wordsOf(LONG));
  });

  it("finds a person's DM, and names the speaker", async () => {
    const rig = await startRig(platform);
    const to = { platform, target: { user: rig.user.id } };
    const { address } = await rig.deliver({ to, text: "Paid.", speaker: { name: "billing" } });

    expect(address.dm).toBe(true);
    expect(rig.emulator.posts(rig.emulator.dm(rig.user))).toMatchObject([
      platform === "slack" ? { text: "Paid.", speaker: "billing" } : { text: "billing: Paid." },
    ]);
  });

  it("answers once when the question was deleted", async () => {
    const rig = await startRig(platform);
    const said = rig.emulator.say(rig.user, rig.emulator.channel("general"), "Hi");
    said.delete();
    await rig.deliver({ to: await rig.addressOf(said.place), text: "Hello", replyTo: said.id });
    expect(rig.emulator.posts()).toMatchObject([{ text: "Hello" }]);
    expect(rig.emulator.posts()[0].replyTo).toBeUndefined();
  });

  it("obeys a wait in one chat while another is answered", async () => {
    const rig = await startRig(platform);
    const [slow, quick] = [await rig.chat(), await rig.chat()];
    const { channel } = slow.place;
    rig.wire.fail("send", { how: "rate-limit", seconds: 149 }, { channel });
    const id = await rig.post({ to: slow.address, text: "Slow" });
    const refused = await rig.until(() => rig.wire.calls.find((call) => call.status === 429));
    await rig.deliver({ to: quick.address, text: "Quick" });
    expect(textsAt(rig)).toEqual(["Quick"]);

    await rig.outcomeOf(id, 1000);
    const calls = rig.calls("send").filter((call) => call.channel === channel);
    expect(calls.map((call) => call.at - refused.at >= 149_000)).toEqual([false, true]);
    expect(textsAt(rig, slow.place)).toEqual(["Slow"]);
  });

  it.each(["error", "drop", "error-after", "drop-after"])("gets through %s", async (how) => {
    const rig = await startRig(platform);
    const { place, address } = await rig.chat();
    rig.wire.fail("send", { how });
    await rig.deliver({ to: address, text: "Hello" });
    // Nothing on Telegram can tell whether a send took effect.
    const copies = platform === "telegram" && how.endsWith("after") ? 2 : 1;
    expect(textsAt(rig, place)).toEqual(Array(copies).fill("Hello"));
  });

  it("resumes after a crash at the part that was in flight", async () => {
    const rig = await startRig(platform);
    const { place, address } = await rig.chat();
    rig.emulator.onPost(() => {
      if (rig.emulator.posts().length === 1) rig.wire.fail("send", { how: "hang-after" });
    });
    const id = await rig.post({ to: address, text: LONG });
    await rig.post({ id: "next", to: address, text: "Next" });
    await rig.until(() => rig.emulator.posts().length === 2);
    await rig.crash();
    await rig.outcomeOf("next");

    const posts = rig.emulator.posts(place);
    if (platform === "telegram") expect(posts.splice(1, 1)[0].text).toBe(posts[1].text);
    expect(wordsIn(posts)).toEqual([...wordsOf(LONG), "Next"]);
    expect(rig.settled.map(({ letter }) => letter.id)).toEqual([id, "next"]);
  });

  it("resends refused formatting as plain text", async () => {
    const rig = await startRig(platform);
    const { place, address } = await rig.chat();
    rig.wire.fail("send", { how: "bad-format" });
    await rig.deliver({ to: address, text: `**Bold** ${LONG}` });
    expect(wordsIn(rig.emulator.posts(place))).toEqual(["Bold", ...wordsOf(LONG)]);
    expect(rig.emulator.posts(place)[0].raw).not.toContain("*");
  });

  it("edits a card, and posts afresh once it is gone", async () => {
    const rig = await startRig(platform);
    const { place, address: to } = await rig.chat();
    const card = await rig.post({ to, text: "May I?", buttons: BUTTONS });
    const { receipt } = await rig.deliver({ to, text: "Approved", replaces: card });
    expect(rig.emulator.posts(place)).toMatchObject([
      { versions: ["May I?", "Approved"], buttons: [] },
    ]);

    await rig.adapter.remove(to, receipt.id);
    await rig.deliver({ to, text: "Done", replaces: card });
    await rig.deliver({ to, text: "Undone", replaces: card });
    expect(rig.emulator.posts(place)).toMatchObject([{ versions: ["Done", "Undone"] }]);
  });

  it("sends a file, and explains one that is too large, refused or not the conversation's", async () => {
    const rig = await startRig(platform, { capabilities: { uploadLimit: 2 ** 20 } });
    const { place, address: to } = await rig.chat();
    await rig.db.transact(async (tx) => {
      await putBlob(tx, { id: "small", conversation: "c1", bytes: Buffer.from("a,b") });
      await putBlob(tx, { id: "large", conversation: "c1", bytes: Buffer.alloc(2 ** 21) });
    });
    const send = (blob, text, conversation = "c1") =>
      rig.deliver({ to, conversation, text, file: { blob, name: "report", mime: "text/csv" } });
    await send("small", "Here");
    await send("large", "");
    await send("small", "", "c2");
    const upload = platform === "slack" ? "files.getUploadURLExternal" : "send";
    rig.wire.fail(upload, { how: "forbidden" });
    await send("small", "");

    expect(rig.emulator.posts(place)).toMatchObject([
      { text: "Here" },
      { files: [{ name: "report", bytes: Buffer.from("a,b") }] },
      { text: "I could not send report. It is 2.0 MB, and the limit here is 1.0 MB." },
      { text: "I could not send report. It is no longer stored." },
      { text: expect.stringMatching(/^I could not send report\. .*refused/) },
    ]);
  });

  it("names a file that it cannot send, also if the name ends in half a character", async () => {
    const rig = await startRig(platform);
    const { place, address: to } = await rig.chat();
    await rig.deliver({ to, text: "", file: { blob: "gone", name: "a\ud83d", mime: "text/csv" } });
    expect(rig.emulator.posts(place)).toMatchObject([
      { text: "I could not send a\ufffd. It is no longer stored." },
    ]);
  });

  it("answers privately", async () => {
    const rig = await startRig(platform);
    const { address: to } = await rig.chat();
    await rig.deliver({ to, text: "Only for you", privateTo: { user: rig.user.id } });
    const [post, ...others] = rig.emulator.posts();
    expect([post.text, others]).toEqual(["Only for you", []]);
    // Discord can whisper only in answer to a command or a click.
    if (platform !== "discord") expect(post.privateTo).toBe(rig.user.id);
  });

  it("records a refusal, goes on with the next letter, and can retry", async () => {
    const rig = await startRig(platform);
    const { place, address: to } = await rig.chat();
    rig.wire.fail("send", { how: "forbidden" });
    await rig.post({ id: "first", to, text: "First" });
    await rig.deliver({ to, text: "Second" });
    const { error } = await rig.outcomeOf("first");
    expect(await rig.delivery.failed()).toMatchObject([{ id: "first", state: "failed", error }]);

    expect(await rig.delivery.retry("first")).toBe(true);
    await rig.until(() => rig.settled.length === 3);
    expect(textsAt(rig, place)).toEqual(["Second", "First"]);
    expect(await rig.delivery.retry("first")).toBe(false);
    expect(await rig.delivery.failed()).toEqual([]);
  });
});

describe("the outbox", () => {
  it("backs off until the deadline, and then records the failure", async () => {
    const rig = await startRig("telegram");
    const { address } = await rig.chat();
    rig.wire.fail("send", { how: "error" }, { times: 1000 });
    const start = Date.now();
    const { error } = await rig.deliver({ to: address, text: "Hello" }, 30_000);
    expect(error).toMatch(/^Given up after 1 h/);
    expect(Date.now() - start).toBeGreaterThanOrEqual(3_600_000);
    expect(rig.calls("send").length).toBeLessThan(40);
  });

  it("answers a click even where there is nothing to say", async () => {
    const rig = await startRig("telegram");
    const { address: to } = await rig.chat();
    await rig.deliver({ to, text: "", privateTo: { user: rig.user.id, handle: "click:1" } });
    expect(rig.wire.calls.at(-1).method).toBe("answerCallbackQuery");
    expect(rig.emulator.posts()).toEqual([]);
  });

  it("follows a group that became a supergroup", async () => {
    const rig = await startRig("telegram");
    const group = rig.emulator.group("team");
    const to = await rig.addressOf(group);
    const place = rig.emulator.upgrade(group);
    const { address } = await rig.deliver({ to, text: "Hello" });
    expect(textsAt(rig, place)).toEqual(["Hello"]);
    expect(address.channel).toBe(place.channel);
    expect(rig.moved).toEqual([{ from: group.channel, to: place.channel }]);
  });

  it("sends nothing for a rolled-back transaction or a platform without an adapter", async () => {
    const rig = await startRig("telegram");
    const { address } = await rig.chat();
    await rig.post({ to: { ...address, platform: "api" }, text: "Hello" });
    const work = rig.db.transact(async (tx) => {
      await rig.delivery.post(tx, { to: address, text: "Hello" });
      throw new Error("Changed my mind");
    });
    await expect(work).rejects.toThrow("Changed my mind");
    await rig.pass(1000);
    expect([rig.calls("send"), rig.settled, await rig.db.all("SELECT * FROM outbox")]).toEqual([
      [],
      [],
      [],
    ]);
  });

  it("costs a plain reply one commit of its own, and no read", async () => {
    const rig = await startRig("telegram");
    const { address } = await rig.chat();
    const spies = ["transact", "get", "all"].map((name) => vi.spyOn(rig.db, name));
    const run = rig.run(address);
    run.push("Hello");
    await run.finish("Hello");
    expect(spies.map((spy) => spy.mock.calls.length)).toEqual([2, 0, 0]);
  });

  it("sends first parts at once, and paces them only after a 429", async () => {
    const rig = await startRig("telegram", { rateLimits: true });
    const { place, address: to } = await rig.chat(true);
    const texts = ["a", "b", "c", "d", "e", "f", "g", "h"];
    await Promise.all(texts.map((text) => rig.post({ to, text })));
    await rig.until(() => rig.settled.length === texts.length);
    const calls = rig.calls("send");
    // Our own count allows one a second.
    expect(calls[2].at - calls[0].at).toBeLessThan(2000);
    expect(calls.filter((call) => call.status === 429)).toHaveLength(1);
    expect(textsAt(rig, place)).toEqual(texts);
  });

  it("waits out a store outage between two parts", async () => {
    const rig = await startRig("telegram");
    const { place, address } = await rig.chat();
    const id = await rig.post({ to: address, text: LONG });
    const outage = vi.spyOn(rig.db, "transact").mockRejectedValue(new Error("The disk is full"));
    await rig.pass(20_000, 1000);
    expect(rig.emulator.posts(place)).toHaveLength(1);
    outage.mockRestore();
    await rig.outcomeOf(id);
    expect(wordsIn(rig.emulator.posts(place))).toEqual(wordsOf(LONG));
  });

  it("is not blocked by a handler that keeps throwing", async () => {
    const rig = await startRig("telegram");
    const { place, address: to } = await rig.chat();
    rig.beforeSettled = () => Promise.reject(new Error("A bug"));
    await rig.post({ to, text: "First" });
    await rig.post({ to, text: "Second" });
    await rig.until(() => rig.emulator.posts().length === 2, 1000);
    expect(textsAt(rig, place)).toEqual(["First", "Second"]);
  });

  it("records the call in flight at a stop, so that a restart repeats nothing", async () => {
    const rig = await startRig("telegram");
    const { place, address } = await rig.chat();
    const id = await rig.post({ to: address, text: LONG });
    await new Promise(rig.emulator.onPost);
    await rig.delivery.stop();
    expect(rig.emulator.posts(place)).toHaveLength(1);
    await rig.crash();
    await rig.outcomeOf(id);
    expect(wordsIn(rig.emulator.posts(place))).toEqual(wordsOf(LONG));
  });

  it("keeps the order across nodes", async () => {
    const rig = await startRig("telegram");
    const { place, address: to } = await rig.chat();
    const other = await rig.join("other");
    rig.wire.fail("send", { how: "rate-limit", seconds: 5 });
    await other.post({ to, text: "First" });
    await rig.deliver({ to, text: "Second" });
    expect(textsAt(rig, place)).toEqual(["First", "Second"]);
  });

  it("takes a frozen node's letters, and that node sends nothing more", async () => {
    const rig = await startRig("telegram");
    const { place, address: to } = await rig.chat();
    const frozen = await rig.join("frozen");
    rig.wire.fail("send", { how: "rate-limit", seconds: 30 });
    await frozen.post({ to, text: "First" });
    await frozen.post({ to, text: "Second" });
    const id = await rig.post({ to, text: "Third" });
    await rig.pass(1000);
    await rig.bury("frozen");
    await rig.outcomeOf(id);
    await rig.pass(40_000, 1000);
    expect(textsAt(rig, place)).toEqual(["First", "Second", "Third"]);
  });

  it("lists, erases and prunes deliveries", async () => {
    const rig = await startRig("telegram");
    const { address: to } = await rig.chat();
    await rig.deliver({ id: "a", conversation: "c1", run: "r1", to, text: "Hello" });
    rig.wire.fail("send", { how: "forbidden" });
    await rig.deliver({ id: "b", conversation: "c1", to, text: "heron" });
    const ids = async (of, page) => (await deliveriesOf(rig.db, of, page)).map(({ id }) => id);
    expect(await ids({ conversation: "c1" })).toEqual(["b", "a"]);
    expect(await ids({ conversation: "c1" }, { before: 2 })).toEqual(["a"]);
    expect(await ids({ conversation: "c1", run: "r1" })).toEqual(["a"]);

    await rig.db.transact((tx) => eraseLetters(tx, "c1"));
    expect(JSON.stringify(await rig.db.all("SELECT * FROM outbox"))).not.toContain("heron");
    await rig.db.transact((tx) => pruneLetters(tx, tx.now + 1));
    expect(await ids({ conversation: "c1" })).toEqual([]);
  });
});
