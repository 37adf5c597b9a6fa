import { Readable } from "node:stream";
import fc from "fast-check";
import { expect, test } from "vitest";
import { configSchema } from "../src/config/schema.ts";
import { createModel } from "../src/model/index.ts";
import { systemClock } from "../src/protocol/index.ts";
import { delta, scripted, sse, user } from "./model.support.ts";

const cutAt = (whole, cuts) => {
  const places = [0, ...cuts.map((cut) => cut % (whole.length + 1)).sort((a, b) => a - b)];
  return places.map((from, at) => whole.slice(from, places[at + 1]));
};

/** Streams the deltas with the bytes cut at exactly these places, which a socket cannot promise. */
async function play(deltas, cuts = [], ending = "stop") {
  const body = Buffer.from(
    sse(...deltas.map((content) => delta({ content })), delta({}, ending), "[DONE]"),
  );
  async function* reads() {
    for (const bytes of cutAt(body, cuts)) yield await new Promise((go) => setImmediate(go, bytes));
  }
  const fetch = async () => ({
    ok: true,
    status: 200,
    stream: Readable.from(reads(), { objectMode: false }),
  });
  const config = configSchema.parse({
    models: { default: { model: "m", baseUrl: "http://127.0.0.1" } },
  });
  let shown = "";
  let restarts = 0;
  const { text } = await createModel(config, { network: { fetch }, clock: systemClock }).complete({
    messages: [user("Hello")],
    tools: [],
    signal: new AbortController().signal,
    onText: (piece) => (shown += piece),
    onRestart() {
      shown = "";
      restarts++;
    },
  });
  expect(shown).toBe(text);
  return { text, restarts };
}

const cuts = fc.array(fc.nat(), { maxLength: 12, size: "max" });
const settings = { seed: 13, numRuns: 40 };
const verbatim = (text) => [text, text];

test.each([
  ["<think>plan</think>Hello @everyone", "Hello @everyone"],
  ["\n<think>\na `plan\n```\n</think>\n\nGrüße 👋", "Grüße 👋"],
  ["<think>one</think> <think>two</think>Hi", "Hi"],
  ["First. <think>more</think>Then `x`.<think>last</think>", "First. Then `x`."],
  ["```js\nx\n```\n<think>plan</think>Done", "```js\nx\n```\nDone"],
  ["<think>never closed", ""],
  verbatim("Use `<think>` and `</think>` as tags."),
  verbatim('```py\nfence = "```"\ntag = "<think>a</think>"\n</think>\n```\nDone.'),
  verbatim("~~~\n<think>a</think>\n~~~"),
  verbatim("Code:\n\n    print('<think>')\n\nThat is all."),
  verbatim("End it with </think> and stop."),
  verbatim("    a < b, <thing> and <thi"),
])("%j shows as %j in any chunking", async (written, text) => {
  expect(await play([...written])).toEqual({ text, restarts: 0 });
  const property = fc.asyncProperty(cuts, cuts, async (tokens, bytes) => {
    expect(await play(cutAt(written, tokens), bytes)).toEqual({ text, restarts: 0 });
  });
  await fc.assert(property, settings);
});

test("chunking never changes what any mix of tags and code shows", async () => {
  const word = fc.constantFrom("<think>", "</think>", "<", "`", "```", "~~~", "\n", " ", "é", "a.");
  const property = fc.asyncProperty(
    fc.array(word, { maxLength: 14, size: "max" }),
    cuts,
    async (words, bytes) => {
      const written = words.join("");
      expect((await play([...written], bytes)).text).toBe((await play([written])).text);
    },
  );
  await fc.assert(property, { ...settings, numRuns: 400 });
});

test("an answer that is cut off in mid-thought shows none of the thought", async () => {
  expect((await play(["So far. <think>and now"], [], "length")).text).toBe("So far. ");
});

test("a thought without its opening tag is taken back, and from then on held back", async () => {
  async function* chunks() {
    yield "They greet me.";
    await expect.poll(() => seen.length).toBeGreaterThan(0);
    yield "\n</think>\n\nHello!";
  }
  const { ask, seen } = await scripted(() => ({ chunks: chunks() }));
  for (const _ of [1, 2]) expect((await ask()).text).toBe("Hello!");
  expect(seen).toEqual(["They greet me.", "(restart)", "Hello!", "Hello!"]);
});
