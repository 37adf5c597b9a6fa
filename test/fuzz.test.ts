import { setTimeout as sleep } from "node:timers/promises";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { reservePort } from "../bench/ports.ts";
import { until } from "../src/testing/index.ts";
import { signatureOf } from "../src/testing/slack/index.ts";
import { program } from "./support/program.ts";
import { surroundings, TOKEN } from "./support/world.ts";

// FUZZ_SEED and FUZZ_RUNS ask for another or a longer search.
const seed = Number(process.env.FUZZ_SEED ?? 8);
const numRuns = Number(process.env.FUZZ_RUNS ?? 300);
const timeout = 60_000 + numRuns * 200;

// None of these is an address, so nothing that the hub fetches can leave the emulators.
const text = fc.oneof(
  fc.string({ unit: "binary" }),
  fc.constantFrom(
    ...["", " ", "\0", "a\0b", "\ud800", "%", "%00", "_", "'", '"', "\\", "*", ":", "/stop", "/"],
    ...["__proto__", "constructor", "toString", "-1", "1e21", "9".repeat(30), "NaN", "<@", "```"],
    "ab ".repeat(2000),
    Array.from({ length: 3000 }, (_, at) => String.fromCodePoint(0x4e00 + at * 5)).join(""),
  ),
);
const number = fc.constantFrom(0, 1, -1, 0.5, 7, 2 ** 31, 2 ** 53 - 1, 2 ** 63, 1e308, -1e308);
const junk = fc.oneof(text, number, fc.constantFrom(undefined, null, true, [], {}, [null], [[]]));

const pathsIn = (value) =>
  Object.entries(typeof value === "object" ? (value ?? {}) : {}).flatMap(([key, inner]) => [
    [key],
    ...pathsIn(inner).map((path) => [key, ...path]),
  ]);

function replaced(value, [key, ...rest], by) {
  if (key === undefined) return by;
  if (typeof value !== "object" || value === null) return value;
  const copy = Array.isArray(value) ? [...value] : { ...value };
  return Object.assign(copy, { [key]: replaced(value[key], rest, by) });
}

/** Well-formed payloads with a few fields spoilt, which get much further than noise does. */
function spoilt(samples) {
  const changes = (sample) =>
    fc.array(fc.tuple(fc.constantFrom(...pathsIn(sample(0))), junk), { maxLength: 3 });
  let serial = 0;
  return fc.oneof(
    ...samples.map((sample) =>
      changes(sample).map((all) =>
        all.reduce((value, [path, by]) => replaced(value, path, by), sample(++serial)),
      ),
    ),
  );
}

/** The built hub, with errors in its log. */
async function hubFor(options) {
  const around = await surroundings({
    ...options,
    config: { budgets: { messagesPerMinute: 1e6 }, ...options.config },
    env: { PARTYLINE_LOG_LEVEL: "error", ...options.env },
  });
  return { ...around, hub: await program(around) };
}

/** An error of the program's own making has a stack, and a refusal has none. */
function expectUnharmed({ child, stderr }) {
  expect(child.exitCode).toBeNull();
  const stacks = stderr.split("\n").filter((line) => /\\n +at |^ +at /.test(line));
  // PostgreSQL cannot index an id of kilobytes. Intake records that event as skipped.
  expect(stacks.filter((line) => !/index row .*Could not take in/.test(line))).toEqual([]);
}

describe("whatever a platform delivers", { timeout }, () => {
  async function fuzz(platform, samplesFor, deliver) {
    const port = await reservePort();
    const webhookUrl = `http://127.0.0.1:${port}`;
    const { chat, hub } = await hubFor({
      platforms: [platform],
      emulator: { webhookUrl },
      env: { PARTYLINE_WEBHOOK_PORT: port, TELEGRAM_WEBHOOK_SECRET: "fuzz-webhook-secret" },
    });
    const user = chat.user("Ann");
    const places = [chat.dm(user), chat.thread(chat.channel("team"))];
    const samples = places.flatMap((place) => samplesFor({ chat, user, place }));
    async function post(body, headers) {
      const response = await fetch(`${webhookUrl}/${platform}`, {
        method: "POST",
        headers: { "content-type": "application/json", ...headers },
        body,
      });
      expect(response.status, await response.text()).toBeLessThan(500);
    }
    const property = fc.asyncProperty(spoilt(samples), (it) => deliver(it, { post, chat }));
    await fc.assert(property, { seed, numRuns, endOnFailure: true });

    const other = chat.user("Bo");
    expect((await chat.ask(other, chat.dm(other), "Still there?")).text).toContain("Still there?");
    await until(async () => (await hub.api.get("/metrics")).includes("runs_in_progress 0"));
    expect((await hub.api.get("/v1/runs")).runs.length).toBeGreaterThan(1);
    expectUnharmed(hub);
  }

  test("Slack's decoder takes it, and the hub goes on", async () => {
    await fuzz("slack", slackSamples, (payload, { post }) => {
      const body = JSON.stringify(payload);
      return post(body, signatureOf(body));
    });
  });

  test("Telegram's decoder takes it, and the hub goes on", async () => {
    await fuzz("telegram", telegramSamples, (update, { post }) =>
      post(JSON.stringify(update), { "x-telegram-bot-api-secret-token": "fuzz-webhook-secret" }),
    );
  });

  test("Discord's decoder takes it, and the hub goes on", async () => {
    await fuzz("discord", discordSamples, ({ type, data }, { chat }) => {
      chat.dispatch(type, data);
      return sleep(0);
    });
  });
});

function slackSamples({ chat, user, place: { channel, thread: thread_ts } }) {
  const ts = (n) => `1800000000.${String(n).padStart(6, "0")}`;
  const event = (n, more) => ({
    type: "event_callback",
    event_id: `Ev${n}`,
    event: { type: "message", channel, user: user.id, ts: ts(n), thread_ts, ...more },
  });
  const said = { text: `*Hi* <@${user.id}> &amp; <#${channel}|team>` };
  const file = { id: "F1", name: "a.txt", size: 3, url_private: `${chat.wire.url}/files/F1` };
  const share = { is_share: true, ts: ts(1), author_id: user.id, author_name: "Ann", text: "Hm" };
  return [
    (n) => event(n, { ...said, type: "app_mention", attachments: [share] }),
    (n) => event(n, { ...said, subtype: "file_share", files: [file] }),
    (n) => event(n, { subtype: "message_changed", message: { ...said, ts: ts(n - 1), edited: 1 } }),
    (n) => event(n, { subtype: "message_deleted", deleted_ts: ts(n - 1) }),
    (n) => event(n, { type: "agent_session_stopped", event_ts: ts(n) }),
    (n) => ({
      ...{ command: "/partyline", text: "status", trigger_id: `T${n}` },
      ...{ channel_id: channel, user_id: user.id },
    }),
    (n) => ({
      ...{ type: "block_actions", user: { id: user.id }, channel: { id: channel } },
      ...{ trigger_id: `T${n}`, container: { thread_ts }, actions: [{ value: "approve apr_1" }] },
    }),
  ];
}

function telegramSamples({ user, place: { channel, thread } }) {
  const from = { id: Number(user.id), is_bot: false, first_name: "Ann", last_name: "Ek" };
  const chat = { id: Number(channel), type: thread ? "supergroup" : "private", title: "Team" };
  const topic = thread && { is_topic_message: true, message_thread_id: Number(thread) };
  const message = (n, more) => ({ message_id: n + 100, date: 1, chat, from, ...topic, ...more });
  const update = (more) => (n) => ({ update_id: n + 1, message: message(n, more) });
  const entities = [{ type: "pre", offset: 0, length: 2, language: "js" }];
  return [
    update({ text: "Hi there", entities, reply_to_message: message(0, { text: "Earlier" }) }),
    update({ text: "/status now" }),
    update({ caption: "See", media_group_id: "1", document: { file_id: "f", file_name: "a.txt" } }),
    update({ contact: { first_name: "Bo" }, forward_origin: { type: "user", sender_user: from } }),
    (n) => ({ update_id: n + 1, edited_message: message(n - 1, { text: "Hey", edit_date: 2 }) }),
    (n) => ({
      update_id: n + 1,
      callback_query: { id: `${n}`, from, data: "approve apr_1", message: message(1) },
    }),
    (n) => ({ update_id: n + 1, stopped_message_generation: { chat, ...topic } }),
  ];
}

function discordSamples({ chat, user, place: { channel, thread } }) {
  const id = (n) => String(1_900_000_000_000_000_000n + BigInt(n));
  const where = { channel_id: thread ?? channel, ...(thread && { guild_id: "1", position: 1 }) };
  const author = { id: user.id, username: "ann", global_name: "Ann" };
  const file = { id: "1", filename: "a.txt", size: 3, url: `${chat.wire.url}/attachments/1` };
  const said = { ...where, type: 0, author, content: `<@${chat.bot.id}> Hi <t:1:R> <#${channel}>` };
  const event = (type, more) => (n) => ({ type, data: { id: id(n), ...more } });
  const act = { ...where, token: "token", application_id: chat.bot.id, user: author };
  return [
    event("MESSAGE_CREATE", { ...said, mentions: [{ id: chat.bot.id }], attachments: [file] }),
    event("MESSAGE_CREATE", { ...said, referenced_message: { id: id(0), author, content: "Hm" } }),
    event("MESSAGE_UPDATE", { ...said, edited_timestamp: "2030-01-01T00:00:00Z" }),
    event("MESSAGE_DELETE_BULK", { ...where, ids: [id(1), id(2)] }),
    event("INTERACTION_CREATE", { ...act, type: 2, data: { name: "status", options: [{}] } }),
    event("INTERACTION_CREATE", { ...act, type: 3, data: { custom_id: "approve apr_1" } }),
    event("THREAD_CREATE", { type: 11, parent_id: channel, name: "Thread" }),
  ];
}

/** Values that mostly fit a JSON Schema, and sometimes do not. */
function near(schema, known) {
  const { type, properties = {}, required = [], items, anyOf, oneOf } = schema;
  const fitting = () => {
    if (schema.enum || "const" in schema)
      return fc.constantFrom(...(schema.enum ?? [schema.const]));
    if (anyOf ?? oneOf) return fc.oneof(...(anyOf ?? oneOf).map((it) => near(it, known)));
    if (type === "array") return fc.array(near(items ?? {}, known), { maxLength: 3 });
    if (type === "boolean") return fc.boolean();
    if (type === "integer" || type === "number") return number;
    if (type !== "object") return fc.oneof(text, known);
    const fields = Object.entries(properties).map(([key, it]) => [key, near(it, known)]);
    return fc.record(Object.fromEntries(fields), { requiredKeys: required });
  };
  return fc.oneof({ arbitrary: fitting(), weight: 9 }, { arbitrary: junk, weight: 1 });
}

test("no request to any route of the API gives a 500", { timeout }, async () => {
  const { hub } = await hubFor({});
  const { api } = hub;
  const conversation = await api.open();
  await conversation.ask("Hello");
  const made = async (path, body) => (await api.call("POST", path, body)).body.id;
  const real = {
    agents: "assistant",
    conversations: conversation.id,
    runs: (await api.get("/v1/runs")).runs[0].id,
    schedules: await made("/v1/schedules", { when: "0 9 * * *", prompt: "Hello" }),
    tokens: await made("/v1/tokens", { name: "spare", role: "member" }),
    identities: "slack:U1",
    people: "slack:U1",
  };
  expect(Object.values(real)).not.toContain(undefined);
  const known = fc.constantFrom(...Object.values(real), "0 9 * * *", "2030-01-31 09:00", "SGk=");
  const escaped = (value) => encodeURIComponent(String(value).toWellFormed());

  const operations = Object.entries((await api.get("/openapi.json")).paths).flatMap(([path, all]) =>
    Object.entries(all).map(([method, it]) => ({ path, method: method.toUpperCase(), ...it })),
  );
  expect(operations.length).toBeGreaterThan(40);
  const failures = new Map();
  // Deletions come last, so that the others meet records that exist.
  operations.sort((a, b) => Number(a.method === "DELETE") - Number(b.method === "DELETE"));
  for (const { path, method, parameters = [], requestBody } of operations) {
    const parts = path.split("/").map((part, at, all) => {
      if (!part.startsWith("{")) return fc.constant(part);
      const right = { arbitrary: fc.constant(real[all[at - 1]] ?? "1"), weight: 2 };
      return fc.oneof(right, { arbitrary: text, weight: 1 }).map(escaped);
    });
    const some = (place) => {
      const given = parameters.filter((it) => it.in === place);
      const fields = given.map(({ name, schema }) => [name, near(schema, known).map(escaped)]);
      return fc.record(Object.fromEntries(fields), { requiredKeys: [] });
    };
    const schema = requestBody?.content["application/json"].schema;
    const json = schema ? near(schema, known).map((it) => JSON.stringify(it)) : fc.constant();
    const requests = fc.tuple(fc.tuple(...parts), some("query"), some("header"), json);

    for (const request of fc.sample(requests, { seed, numRuns: numRuns / 6 })) {
      const [segments, query, headers, body] = request;
      const search = Object.entries(query).map((pair) => pair.join("="));
      const target = `${segments.join("/")}?${search.join("&")}`;
      // Node refuses a longer head itself, and hangs up while it is still being sent.
      if (target.length + JSON.stringify(headers).length > 15_000) continue;
      const authorization = `Bearer ${TOKEN}`;
      const options = { method, body, headers: { authorization, ...headers } };
      const response = await fetch(hub.url + target, options);
      await response.body?.cancel();
      if (response.status < 500) continue;
      failures.set(`${method} ${path}`, `${response.status} ${target} ${body}`.slice(0, 300));
    }
  }
  expect(Object.fromEntries(failures), hub.stderr.slice(0, 3000)).toEqual({});
  expect((await (await api.open()).ask("Still there?")).content).toContain("Still there?");
  expectUnharmed(hub);
});
