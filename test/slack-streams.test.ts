import fc from "fast-check";
import { expect, test } from "vitest";
import { fit, render } from "../adapters/slack/render.ts";
import { growingText, parse } from "../src/markdown/index.ts";
import { until } from "../src/testing/index.ts";
import { failureOf, setUp } from "./support/slack.ts";

async function streaming() {
  const rig = await setUp({ listening: false });
  const thread = rig.slack.thread(rig.slack.channel("general"));
  const say = (text, extras) => rig.post(thread, text, extras);
  const seen = () => rig.slack.posts(thread).map(({ text, streaming }) => ({ text, streaming }));
  return { ...rig, thread, say, seen };
}

const WHOLE = [{ text: "One two three", streaming: false }];

test("appends only what is new, with tasks, and finishes in one call", async () => {
  const { slack, adapter, say, seen, thread, count } = await streaming();
  const task = { id: "1", title: "Searching", status: "running" };
  const id = await adapter.stream(say("", { tasks: [task] }), undefined);
  expect(slack.tasks(slack.posts(thread)[0])).toMatchObject([{ status: "in_progress" }]);
  await adapter.stream(say("One two", { tasks: [task] }), id);
  await adapter.stream(say("One two", { tasks: [task] }), id);
  await adapter.edit(id, say("One two three"));
  expect(seen()).toEqual(WHOLE);
  expect(slack.tasks(slack.posts(thread)[0])).toEqual([{ title: "Searching", status: "complete" }]);
  expect(["chat.appendStream", "chat.stopStream", "chat.update"].map(count)).toEqual([1, 1, 0]);
});

test.each(["drop", "drop-after", "error-after"])("an append that meets %s", async (how) => {
  const { slack, adapter, say, seen } = await streaming();
  const id = await adapter.stream(say("One"), undefined);
  slack.wire.fail("chat.appendStream", { how });
  expect(await failureOf(adapter.stream(say("One two"), id))).toMatchObject({ kind: "permanent" });
  await adapter.edit(id, say("One two three"));
  expect(seen()).toEqual(WHOLE);
});

test.each([{ how: "drop" }, { how: "drop-after" }, { how: "rate-limit", seconds: 1 }])(
  "a stop that meets %o can be tried again",
  async (fault) => {
    const { slack, adapter, say, seen } = await streaming();
    const id = await adapter.stream(say("One"), undefined);
    slack.wire.fail("chat.stopStream", fault);
    await expect(adapter.edit(id, say("One two three"))).rejects.toThrow();
    await adapter.edit(id, say("One two three"));
    expect(seen()).toEqual(WHOLE);
  },
);

test("a start whose answer was lost is picked up", async () => {
  const { slack, adapter, say, seen } = await streaming();
  slack.wire.fail("chat.startStream", { how: "drop-after" });
  await adapter.edit(await adapter.stream(say("One"), undefined), say("One two three"));
  expect(seen()).toEqual(WHOLE);
});

test("it is picked up though the bot has posted below it meanwhile", async () => {
  const { slack, adapter, say, seen, clock } = await streaming();
  // So that the stream's time is clearly after the call's, however quick loopback is.
  clock.advance(-1000);
  slack.wire.fail("chat.startStream", { how: "hang-after" });
  const starting = adapter.stream(say("One"), undefined);
  await until(() => seen().length === 1);
  await adapter.send(say("Your status"));
  clock.advance(30_000);
  await adapter.edit(await starting, say("One two three"));
  expect(seen()).toEqual([...WHOLE, { text: "Your status", streaming: false }]);
});

test("a stream that a crash left, and that passes for a lost start, gets the whole answer", async () => {
  const { slack, adapter, restart, say, seen } = await streaming();
  await adapter.stream(say("Stale"), undefined);
  const again = restart();
  slack.wire.fail("chat.startStream", { how: "drop" });
  await again.edit(await again.stream(say("One two"), undefined), say("One two three"));
  expect(seen()).toEqual(WHOLE);
});

test("such a stream is left alone once the bot has posted below it", async () => {
  const { slack, adapter, restart, say, clock } = await streaming();
  await adapter.stream(say("Stale"), undefined);
  const again = restart();
  await again.send(say("An answer"));
  clock.advance(5000);
  slack.wire.fail("chat.startStream", { how: "drop" });
  expect(await failureOf(again.stream(say("One"), undefined))).toMatchObject({ kind: "permanent" });
});

test("a rate limit on an append loses nothing", async () => {
  const { slack, adapter, say, seen } = await streaming();
  const id = await adapter.stream(say("One"), undefined);
  slack.wire.fail("chat.appendStream", { how: "rate-limit", seconds: 2 });
  const [{ scope }] = adapter.capabilities.pace("stream", say("").address);
  expect(await failureOf(adapter.stream(say("One two"), id))).toMatchObject({ ms: 2000, scope });
  await adapter.stream(say("One two three"), id);
  expect(seen()).toEqual([{ text: "One two three", streaming: true }]);
});

test("a stream that is closed half way, rewritten or orphaned is finished by an edit", async () => {
  const { slack, adapter, restart, say, seen } = await streaming();
  const closed = await adapter.stream(say("One"), undefined);
  const closedUnnoticed = await adapter.stream(say("One"), undefined);
  slack.closeStreams();
  const rewritten = await adapter.stream(say("Zero"), undefined);
  const orphaned = await adapter.stream(say("One"), undefined);
  for (const id of [closed, rewritten]) {
    const failure = await failureOf(adapter.stream(say("One two"), id));
    expect(failure).toMatchObject({ kind: "permanent" });
  }
  for (const id of [closed, closedUnnoticed, rewritten])
    await adapter.edit(id, say("One two three"));
  await restart().edit(orphaned, say("One two three"));
  expect(seen()).toEqual([...WHOLE, ...WHOLE, ...WHOLE, ...WHOLE]);
});

test("previews are edits on a DM's main line, and for a while where streams are off", async () => {
  const { slack, adapter, ann, post, say, clock } = await streaming();
  const { preview } = adapter.capabilities;
  expect(preview(post(slack.dm(ann), "").address)).toBe("edit");
  slack.setStreaming(false);
  expect(await failureOf(adapter.stream(say("One"), undefined))).toMatchObject({
    kind: "permanent",
  });
  expect(preview(say("").address)).toBe("edit");
  clock.advance(11 * 60_000);
  expect(preview(say("").address)).toBe("stream");
});

const ANSWER = `# Plan

Use **bold words**, *some italics*, \`inline code\` and [a link](https://example.com/a_b) here!
See https://example.com/docs too, and a < b.

- first item
- second **item**

1. one
2. two

> A quote

| Name | Size |
|---|---|
| small one | 1 |
| large | 200 |

\`\`\`ts
const a = [1, 2];
run(a);
\`\`\`

Done.`;

test("an ordinary answer stays a native stream to its end, however it is cut", async () => {
  const { slack, adapter, say, thread, count } = await streaming();
  const sizes = fc.array(fc.integer({ min: 1, max: 20 }), { minLength: 1 });
  const property = fc.asyncProperty(sizes, async (steps) => {
    const text = growingText(fit);
    let id = await adapter.stream(say("", { tasks: [{ id: "1", title: "Work", status: "done" }] }));
    for (let at = 0, n = 0; at < ANSWER.length; at += steps[n++ % steps.length]) {
      text.push(ANSWER.slice(at, at + steps[n % steps.length]));
      id = await adapter.stream(say("", { body: text.parts()[0] ?? [] }), id);
    }
    await adapter.edit(id, say(ANSWER));
    expect(slack.posts(thread).at(-1).raw).toBe(render(parse(ANSWER)));
  });
  await fc.assert(property, { seed: 7, numRuns: 8, examples: [[[1]]], endOnFailure: true });
  expect(count("chat.update")).toBe(0);
});
