import fc from "fast-check";
import { expect, test } from "vitest";
import { decode } from "../adapters/slack/decode.ts";
import { toMarkdown } from "../adapters/slack/mrkdwn.ts";
import { readPayload } from "../adapters/slack/payloads.ts";
import { until } from "../src/testing/until.ts";
import { setUp } from "./support/slack.ts";

test.each([
  ["*bold* _it_ ~gone~ 2*3*4", "**bold** _it_ ~~gone~~ 2*3*4"],
  ["a &lt;b&gt; &amp;lt; c", "a <b> &lt; c"],
  ["<@U1> <#C1|ops> <!here> <!subteam^S1|@oncall>", "@Ann #ops @here @oncall"],
  ["<https://a.example/~x~?a=1&amp;b=2|docs>", "[docs](https://a.example/~x~?a=1&b=2)"],
  ["<http://a.example|a.example> <mailto:a@b.example|a@b.example>", "a.example a@b.example"],
  ["`*a*` and```if (a &lt; b) *c*```then", "`*a*` and\n```\nif (a < b) *c*\n```\nthen"],
])("reads %s", (mrkdwn, markdown) => {
  expect(toMarkdown(mrkdwn, new Map([["U1", "Ann"]]))).toBe(markdown);
});

test("both deliveries of a mention are one message, answered in the thread under it", async () => {
  const { slack, ann, next } = await setUp();
  const said = slack.say(ann, slack.channel("ops"), "hi <you>", { mention: true });
  const first = await next();
  expect(first).toMatchObject({ id: said.id, address: said.place, text: "hi <you>", to: "bot" });
  expect(first).toMatchObject({ channelName: "ops", author: { name: "Ann", team: "T0PARTY" } });
  expect(await next()).toEqual(first);
});

test("tells whom a message addresses, and reads the thread before it", async () => {
  const { slack, ann, next, adapter } = await setUp();
  const { place } = slack.say(ann, slack.channel("ops"), "root");
  slack.say(ann, place, "look", { mentionUser: slack.user("Bob") });
  slack.say(ann, place, "more");
  const [root, aside, last] = [await next(), await next(), await next()];
  expect([root.to, aside.to, last.to, last.hasEarlier]).toEqual([
    "nobody",
    "other",
    "thread",
    true,
  ]);
  const before = async (limit) =>
    (await adapter.earlier(last.address, last.id, limit)).map((r) => `${r.author.name}: ${r.text}`);
  expect(await before(5)).toEqual(["Ann: root", "Ann: @Bob look"]);
  expect(await before(1)).toEqual(["Ann: @Bob look"]);
});

test.each(["guest", "external", "bot"])("no standing for: %s", async (trait) => {
  const { slack, next } = await setUp();
  slack.say(slack.user("Sam", { [trait]: true }), slack.channel("ops"), "hi");
  const { standing, author } = await next();
  expect([standing, author.name, Boolean(author.bot)]).toEqual([undefined, "Sam", trait === "bot"]);
});

test("a hung look-up keeps the chat in order, vouches for nobody and spares others", async () => {
  const { slack, ann, items, clock, count } = await setUp();
  const [bob, room] = [slack.user("Bob"), slack.channel("ops")];
  slack.wire.fail("users.info", { how: "hang" });
  slack.say(ann, room, "first");
  await until(() => count("users.info") === 1);
  slack.say(bob, room, "second");
  slack.say(bob, slack.dm(bob), "elsewhere");
  await until(() => items.length === 1);
  clock.advance(5000);
  await until(() => items.length >= 3);
  expect(items.slice(0, 3).map(({ text, standing }) => [text, standing])).toEqual([
    ["elsewhere", "member"],
    ["first", "unknown"],
    ["second", "member"],
  ]);
});

test("passes on edits, deletions and Stop, but not previews, joins or its own posts", async () => {
  const { slack, ann, items, adapter, post } = await setUp();
  const dm = slack.dm(ann);
  const said = slack.say(ann, dm, "one");
  said.edit("one");
  said.edit("two");
  const { id } = await adapter.send(post(dm, "Mine"));
  await adapter.edit(id, post(dm, "Mine too"));
  await adapter.remove(post(dm, "").address, id);
  slack.sendEvent({ type: "message", subtype: "channel_join", ts: "1.1", user: ann.id, ...dm });
  slack.sendEvent({ type: "app_home_opened" });
  said.delete();
  const thread = slack.thread(dm);
  slack.pressStop(ann, thread);
  await until(() => slack.unacknowledged() === 0);
  slack.sendUnknownEvent();
  await until(() => slack.unacknowledged() === 0);
  expect(items).toMatchObject([
    { type: "message", id: said.id },
    { type: "edit", id: said.id, text: "two", address: dm },
    { type: "delete", id, address: dm },
    { type: "delete", id: said.id, address: dm },
    { type: "command", name: "stop", address: { ...thread, dm: true } },
    { type: "skipped", reason: expect.stringContaining("hologram_projected") },
  ]);
});

test("no odd payload makes the decoder throw", async () => {
  const directory = {
    self: async () => ({ user: "U0" }),
    profile: async (id) => ({ author: { platform: "slack", id, name: id } }),
    channelName: async () => undefined,
  };
  const message = { ts: "1.1", user: "U1", text: "<@U2> *a*", channel: "C1" };
  const valid = fc.constantFrom(
    { ...message, type: "message" },
    { ...message, type: "message", subtype: "message_changed", message },
    { ...message, type: "agent_session_stopped", event_ts: "1.1" },
    { command: "/new", channel_id: "C1", user_id: "U1", trigger_id: "1" },
    { type: "block_actions", user: { id: "U1" }, channel: { id: "C1" }, actions: [{ value: "v" }] },
  );
  const field = fc.constantFrom(
    ...`type subtype text user channel files attachments message previous_message actions
      bot_id thread_ts`.split(/\s+/),
  );
  const junk = fc.oneof(fc.jsonValue(), fc.constant([{ id: "F1", ts: { toString: 1 } }, null]));
  const bent = fc
    .tuple(valid, field, junk)
    .map(([base, key, value]) => ({ ...base, [key]: value }));
  const bodies = fc.oneof(fc.jsonValue(), bent, fc.record({ event: bent }));
  const property = fc.asyncProperty(bodies, async (body) => {
    const payload = readPayload(body);
    const item = payload && payload.type !== "skipped" ? await decode(payload, directory) : payload;
    expect(typeof (item?.id ?? "")).toBe("string");
  });
  await fc.assert(property, { seed: 11, numRuns: 2000 });
});
