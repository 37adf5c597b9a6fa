import { once } from "node:events";
import { request } from "node:http";
import { describe, expect, test } from "vitest";
import { reservePort } from "../bench/ports.ts";
import { until } from "../src/testing/index.ts";
import { signatureOf } from "../src/testing/slack/index.ts";
import { latch, PLATFORMS, TOKEN, world } from "./support/world.ts";

// A refusal is quick if it comes while the model, or the rest of the request, is still held up.
const never = () => new Promise(() => {});
const refusal = (status, code, words) => ({
  status,
  body: { error: { code, message: expect.stringContaining(words) } },
});
const file = (name, bytes = 3) => ({ name, mime: "text/plain", bytes: Buffer.alloc(bytes, "a") });

/** Sends the start of a body and no more, and gives the status of the answer. */
async function statusOfUnfinished(url, headers, start) {
  const call = request(url, { method: "POST", headers }).on("error", () => {});
  call.write(start);
  const [{ statusCode }] = await once(call, "response");
  call.destroy();
  return statusCode;
}

describe.each(PLATFORMS)("on %s", (platform) => {
  async function chatWith(config, script) {
    const it = await world({ platforms: [platform], config, script });
    const ann = it.chat.user("Ann");
    const place = it.chat.dm(ann);
    const say = (text, saying) => it.chat.say(ann, place, text, saying);
    return { ...it, say, sees: (wanted) => it.chat.sees(place, wanted) };
  }

  test("a message over the limit is refused, and one at the limit is answered", async () => {
    const { say, sees, model } = await chatWith({ limits: { messageCharacters: 20 } });
    say("a".repeat(21));
    await sees("That message is over 20 characters. Send a shorter one.");
    expect(model.requests).toEqual([]);
    say("b".repeat(20));
    await sees("b".repeat(20));
  });

  test("a full queue refuses the next message, and answers those that it holds", async () => {
    const held = latch();
    const script = ({ said }) => held.then(() => `Heard ${said.match(/m\d/g).join(" ")}`);
    const { say, sees, model } = await chatWith({ limits: { waitingMessages: 2 } }, script);
    say("m0");
    await until(() => model.requests.length === 1);
    for (const text of ["m1", "m2", "m3"]) say(text);
    await sees("2 messages are already waiting here. Send that one again later.");
    held.open();
    await sees(/^Heard m1 m2$/);
  });

  test("a full queue can still be stopped", async () => {
    const { say, sees, model } = await chatWith({ limits: { waitingMessages: 1 } }, never);
    say("First");
    await until(() => model.requests.length === 1);
    say("Second");
    say("/stop");
    expect((await sees("Stopped")).text).not.toContain("waiting here");
  });

  test("files that are too large or too many are named, and the rest is read", async () => {
    const limits = { attachments: 2, attachmentBytes: 1000 };
    const { say, sees, model } = await chatWith({ limits });
    say("Read these", { files: [file("a.txt"), file("b.txt", 1001)] });
    await sees(/Skipped b\.txt: .*(large|limit|over)/);
    await sees("Scripted answer");
    expect(model.requests[0].prompt).toContain("[File: a.txt]");
    // An album's files come as one message each.
    if (platform === "telegram") return;
    say("And these", { files: ["c", "d", "e"].map((name) => file(`${name}.txt`)) });
    await sees("Skipped e.txt: only 2 files of a message are read");
  });

  test("a flood is told once to wait, and is heard again a minute later", async () => {
    const { say, sees, chat, clock, api } = await chatWith({ budgets: { messagesPerMinute: 2 } });
    // At the start of a minute, so that the flood falls within one.
    clock.advance(60_000 - (clock.now() % 60_000));
    for (let sent = 0; sent < 6; sent++) say(`Message ${sent}`);
    await sees("That is over 2 messages a minute. Wait a minute, then send it again.");
    await until(async () => (await api.get("/v1/ignored")).ignored.length === 4);
    clock.advance(60_000);
    say("Later");
    await sees("Later");
    expect(chat.posts().filter(({ text }) => text.includes("Wait a minute"))).toHaveLength(1);
  });
});

describe("through the API", () => {
  test("a message that is too long is a 413, and nothing of it is kept", async () => {
    const { api } = await world({ config: { limits: { messageCharacters: 20 } } });
    const { send, history } = await api.open();
    expect(await send("a".repeat(21))).toEqual(refusal(413, "too_large", "over 20 characters"));
    const meta = { note: "a".repeat(16_000) };
    expect(await send("Hi", { meta })).toEqual(refusal(413, "too_large", "16000 characters"));
    expect(await history()).toEqual([]);
  });

  test("a body that is too large is refused before its end has come", async () => {
    const { api } = await world({ config: { limits: { attachmentBytes: 3000 } } });
    const url = `${api.url}${(await api.open()).path}/messages`;
    const authorization = `Bearer ${TOKEN}`;
    const declared = { authorization, "content-length": 2 ** 30 };
    expect(await statusOfUnfinished(url, declared, "{")).toBe(413);
    expect(await statusOfUnfinished(url, { authorization }, " ".repeat(2 ** 20 + 4001))).toBe(413);
  });

  test("a full queue is a 429, which other conversations do not feel", async () => {
    const { api, model } = await world({
      script: never,
      config: { limits: { waitingMessages: 1 } },
    });
    const { send } = await api.open();
    await send("First");
    await until(() => model.requests.length === 1);
    expect((await send("Second")).status).toBe(202);
    expect(await send("Third")).toEqual(refusal(429, "queue_full", "already waiting"));
    expect((await (await api.open()).send("Elsewhere")).status).toBe(202);
  });

  test("runs past the limit wait their turn, and none is dropped", async () => {
    const held = latch();
    const script = () => held.then(() => "Done");
    const { api, model } = await world({ script, config: { limits: { concurrentRuns: 2 } } });
    const all = await Promise.all(Array.from({ length: 5 }, () => api.open()));
    for (const { send } of all) expect((await send("Hello")).status).toBe(202);
    await until(() => model.requests.length === 2);
    expect(await api.get("/metrics")).toContain("partyline_conversations_queued 3");
    held.open();
    for (const { idle, history } of all) {
      await idle();
      expect((await history()).at(-1).content).toBe("Done");
    }
  });

  test("one reader too many is a 503, until another leaves", async () => {
    const { api } = await world({ config: { limits: { eventReaders: 2 } } });
    const events = `${(await api.open()).path}/events`;
    const [first] = [await api.listen(events), await api.listen("/v1/changes")];
    expect(await api.call("GET", events)).toEqual(refusal(503, "too_many_readers", "2 event"));
    first.close();
    await until(async () => (await api.listen(events)).status === 200);
  });

  test("a token over its rate is told when to come back, and others go on", async () => {
    const { api, clock } = await world({ config: { limits: { requestsPerMinute: 3 } } });
    const made = await api.call("POST", "/v1/tokens", { name: "script", role: "member" });
    const headers = { authorization: `Bearer ${made.body.secret}` };
    const ask = () => fetch(`${api.url}/v1/agents`, { headers });
    clock.advance(60_000 - (clock.now() % 60_000));
    for (let sent = 0; sent < 3; sent++) expect((await ask()).status).toBe(200);
    const refused = await ask();
    expect(refused.headers.get("retry-after")).toBe("60");
    expect({ status: refused.status, body: await refused.json() }).toEqual(
      refusal(429, "rate_limited", "3 requests a minute"),
    );
    expect((await api.call("GET", "/v1/agents")).status).toBe(200);
    clock.advance(60_000);
    expect((await ask()).status).toBe(200);
  });

  test("JSON that is nested without end is a 400", async () => {
    const { api } = await world();
    const deep = `{"content":"Hi","meta":{"a":${"[".repeat(200_000)}${"]".repeat(200_000)}}}`;
    const { status } = await api.call("POST", `${(await api.open()).path}/messages`, deep);
    expect(status).toBe(400);
  });
});

test.each(["slack", "telegram"])("a %s webhook over 1 MiB is refused early", async (platform) => {
  const port = await reservePort();
  const webhookUrl = `http://127.0.0.1:${port}`;
  const secret = "limits-webhook-secret";
  const env = { PARTYLINE_WEBHOOK_PORT: port, TELEGRAM_WEBHOOK_SECRET: secret };
  await world({ platforms: [platform], emulator: { webhookUrl }, env });
  const start = " ".repeat(2 ** 20 + 1);
  const headers = { ...signatureOf(start), "x-telegram-bot-api-secret-token": secret };
  expect(await statusOfUnfinished(`${webhookUrl}/${platform}`, headers, start)).toBe(413);
});
