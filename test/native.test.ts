import { describe, expect, test } from "vitest";
import { reservePort } from "../bench/ports.ts";
import { until } from "../src/testing/index.ts";
import { pdfOf } from "./fixtures/pdf.ts";
import { calling, never, tool, using } from "./support/tools.ts";
import { latch, PLATFORMS, world } from "./support/world.ts";

const PNG = Buffer.from(
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==",
  "base64",
);
const photo = (name, delayMs) => ({ name, mime: "image/png", bytes: PNG, delayMs });
const WAV = Buffer.concat([Buffer.from("RIFF\x24\0\0\0WAVEfmt ", "latin1"), Buffer.alloc(64)]);

describe.each(PLATFORMS)("on %s", (platform) => {
  const start = (options) => world({ platforms: [platform], ...options });
  const shown = (chat, place) => [
    ...chat.drafts(place),
    ...chat.posts(place).flatMap((post) => post.versions),
  ];

  test.each(["DM", "thread"])(
    "an answer streams in a %s, without thoughts or pings, and ends whole",
    async (where) => {
      const seen = latch();
      async function* chunks() {
        yield* ["<thi", "nk>plan</think>Hello @everyone, ", "<!channel> and **half"];
        await seen;
        yield " bold** `List<int>`.";
      }
      const { chat } = await start({ script: () => ({ chunks: chunks() }) });
      const ana = chat.user("Ana");
      const place = where === "DM" ? chat.dm(ana) : chat.thread(chat.channel("team"));
      chat.say(ana, place, "greet", { mention: where !== "DM" });
      await until(() => shown(chat, place).some((text) => text.includes("Hello")));
      seen.open();
      const final = await chat.sees(place, "half bold List<int>.");
      expect(chat.posts(place)).toHaveLength(1);
      expect(final.pinged).toEqual([]);
      expect(shown(chat, place).join()).not.toMatch(/plan|think|\*\*/);
    },
  );

  test("images go to the model for a while, and files and voice are read", async () => {
    const { chat, model } = await start({ script: () => "Seen." });
    const ana = chat.user("Ana");
    const send = (text, ...files) => chat.ask(ana, chat.dm(ana), text, { files });
    model.transcribeWith(() => "call me back");
    await send("what is this?", photo("cat.png"));
    await send("and this?", {
      name: "notes.txt",
      mime: "text/plain",
      bytes: Buffer.from("buy milk"),
    });
    await send("", { name: "report.pdf", mime: "application/pdf", bytes: pdfOf(["Sales rose"]) });
    await send("", { name: "voice.wav", mime: "audio/wav", bytes: WAV });
    await until(() => model.requests.length === 4);
    const images = model.requests.map(({ messages }) =>
      messages.reduce((sum, it) => sum + it.images, 0),
    );
    expect(images).toEqual([1, 1, 0, 0]);
    expect(model.requests[3].prompt).toMatch(/buy milk.*Sales rose.*call me back/s);
  });

  test("a sign-in page in place of an image is explained, and the chat goes on", async () => {
    const { chat, model } = await start({ script: () => "Answered." });
    const ana = chat.user("Ana");
    const bytes = Buffer.from("<!DOCTYPE html><html><title>Sign in</title></html>");
    chat.say(ana, chat.dm(ana), "look", { files: [{ name: "cat.png", mime: "image/png", bytes }] });
    await chat.sees(chat.dm(ana), /Skipped .*sign-in page/);
    await chat.sees(chat.dm(ana), "Answered.");
    expect(model.requests[0].last.images).toBe(0);
  });

  test("a tool sends a file back", async () => {
    const bytes = Buffer.from("a,b\n1,2\n");
    const report = tool("report", (_, { attach }) =>
      attach({ name: "report.csv", mime: "text/csv", bytes }),
    );
    const { chat } = await start({ ...using([report]), script: calling(["report"]) });
    const ana = chat.user("Ana");
    chat.say(ana, chat.dm(ana), "the report, please");
    await chat.sees(chat.dm(ana), "Results");
    expect(chat.posts(chat.dm(ana)).flatMap(({ files }) => files)).toEqual([
      { name: "report.csv", bytes },
    ]);
  });

  test("called into a thread or by a reply, it sees what was said and by whom", async () => {
    const { chat, model } = await start();
    const [ana, ben] = [chat.user("Ana"), chat.user("Ben")];
    const thread = chat.thread(chat.channel("team"));
    const { id } = chat.say(ben, thread, "the launch is on Friday");
    await chat.ask(ana, thread, "when is it?", {
      mention: true,
      replyTo: platform === "telegram" ? id : undefined,
    });
    expect(model.requests[0].prompt).toMatch(/Ben: "?the launch is on Friday.*Ana: when is it\?/s);
  });

  test("an edit changes history without a turn, and a deletion leaves it", async () => {
    const { chat, model } = await start({ script: () => "Noted." });
    const ana = chat.user("Ana");
    const dm = chat.dm(ana);
    const first = chat.say(ana, dm, "meet on Monday");
    await chat.sees(dm, "Noted.");
    const second = chat.say(ana, dm, "my PIN is 4711");
    await until(() => chat.posts(dm).length === 2);
    first.edit("meet on Tuesday");
    second.delete();
    await chat.ask(ana, dm, "when?");
    expect(model.requests).toHaveLength(3);
    const { prompt } = model.requests[2];
    expect(prompt).toContain("meet on Tuesday");
    expect(prompt).not.toContain("meet on Monday");
    expect(prompt.includes("4711")).toBe(platform === "telegram");
  });
});

test.each(["slack", "telegram"])("%s's Stop button ends the run", async (platform) => {
  async function* chunks() {
    yield "Once upon a time there ";
    await never();
  }
  const { chat } = await world({ platforms: [platform], script: () => ({ chunks: chunks() }) });
  const ana = chat.user("Ana");
  const place = platform === "slack" ? chat.thread(chat.channel("team")) : chat.dm(ana);
  chat.say(ana, place, "a story", { mention: platform === "slack" });
  await until(() => chat.drafts(place).some(Boolean) || chat.posts(place).length > 0);
  chat.pressStop(ana, place);
  await chat.sees(place, /^Once upon a time there\s+Stopped\.$/);
});

test("a tool's progress shows on Slack and in the state", async () => {
  const done = latch();
  const work = tool("export", (_, { progress }) => progress("40 of 90 rows") ?? done);
  const { chat } = await world({
    platforms: ["slack"],
    ...using([work]),
    script: calling(["export"]),
  });
  const ana = chat.user("Ana");
  const { place } = chat.say(ana, chat.channel("team"), "export it", { mention: true });
  const post = await until(() => chat.posts(place).find((it) => chat.tasks(it).length > 0));
  expect(chat.tasks(post)[0].title).toBe("export: 40 of 90 rows");
  chat.say(ana, place, "/status", { mention: true });
  await chat.sees(place, /export \{\}: running.*40 of 90 rows/);
  done.open("exported");
  await chat.sees(place, "exported");
});

test.each(["slack", "discord"])(
  "an answer that is deleted on %s leaves the history",
  async (platform) => {
    const { chat, model } = await world({ platforms: [platform], script: () => "A rude answer." });
    const [ana, thread] = [chat.user("Ana"), chat.thread(chat.channel("team"))];
    const { id } = await chat.ask(ana, thread, "first", { mention: true });
    await chat.ask(ana, chat.dm(ana), "meanwhile");
    if (platform === "discord") {
      chat.dispatch("MESSAGE_DELETE", { id, channel_id: thread.thread, guild_id: "1" });
    } else {
      const previous_message = { ts: id, thread_ts: thread.thread, bot_id: "B1" };
      const event = { type: "message", subtype: "message_deleted", ts: "9.9", deleted_ts: id };
      chat.sendEvent({ ...event, channel: thread.channel, previous_message });
    }
    await chat.ask(ana, thread, "second");
    expect(model.requests.at(-1).prompt).toMatch(/Ana: first\s+Ana: second/);
  },
);

test("a Telegram album is one turn, however slowly its photos download", async () => {
  const { chat, model } = await world({ platforms: ["telegram"] });
  const ana = chat.user("Ana");
  await chat.ask(ana, chat.dm(ana), "our trip", {
    files: [photo("a.png"), photo("b.png", 500), photo("c.png", 1100)],
  });
  expect(model.requests.map(({ last }) => [last.images, last.text.includes("our trip")])).toEqual([
    [3, true],
  ]);
});

test("a Telegram group that becomes a supergroup keeps its history and its admission", async () => {
  const { chat, model, hub } = await world({ platforms: ["telegram"], closed: true });
  const [ana, group] = [chat.user("Ana"), chat.group("team")];
  await chat.ask(chat.admin, chat.dm(chat.admin), hub.adminCode);
  chat.command(chat.admin, group, "/pair here");
  await chat.sees(group, "Everyone");
  await chat.ask(ana, group, "code word heron", { mention: true });
  const supergroup = chat.upgrade(group);
  await chat.ask(ana, supergroup, "what was it?", { mention: true });
  expect(model.requests.at(-1).prompt).toMatch(/heron.*what was it/s);
});

test.each(["slack", "telegram"])(
  "%s's webhook is answered, and refuses a forged call",
  async (platform) => {
    const port = await reservePort();
    const webhookUrl = `http://127.0.0.1:${port}`;
    const { chat } = await world({
      platforms: [platform],
      emulator: { webhookUrl },
      env: { PARTYLINE_WEBHOOK_PORT: port },
    });
    const ana = chat.user("Ana");
    expect((await chat.ask(ana, chat.dm(ana), "by webhook")).text).toContain("by webhook");
    expect((await fetch(`${webhookUrl}/${platform}`, { method: "POST", body: "{}" })).status).toBe(
      401,
    );
    expect((await fetch(`${webhookUrl}/v1/agents`)).status).toBe(404);
  },
);

test("the API takes images and files as parts", async () => {
  const { api, model } = await world();
  const { ask, history, path } = await api.open();
  await ask([
    { type: "text", text: "compare" },
    { type: "image", data: PNG.toString("base64") },
    { type: "file", name: "a.txt", data: Buffer.from("buy milk").toString("base64") },
  ]);
  expect(model.requests[0].last).toMatchObject({
    images: 1,
    text: expect.stringContaining("buy milk"),
  });
  const { blob } = (await history())[0].content[1];
  expect((await api.call("GET", `${path}/files/${blob}`)).status).toBe(200);
});
