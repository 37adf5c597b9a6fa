import { getEventListeners } from "node:events";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { whatToSet } from "../src/model/index.ts";
import { until } from "../src/testing/until.ts";
import { bare, connect, delta, inTurn, scripted, sse, user } from "./model.support.ts";

const tools = [{ name: "weather", description: "The weather", parameters: { type: "object" } }];
const signal = new AbortController().signal;

describe.each(["chat", "responses"])("through %s", (api) => {
  const start = (script, entry) => scripted(script, { entry: { api, ...entry } });

  test("a burst of tokens is passed on as one piece", async () => {
    const { ask, seen } = await start();
    const reply = await ask({ messages: [user("How are you?\nSecond line")] });
    expect(reply).toMatchObject({ model: "scripted", calls: [], cutOff: false });
    expect(seen).toEqual(["Scripted answer to: How are you?"]);
    expect(reply.text).toBe(seen[0]);
  });

  test("text is passed on before the answer has ended", async () => {
    const { ask, seen } = await start(() => ({
      chunks: (async function* () {
        yield "One";
        await until(() => seen.length > 0);
        yield " two";
      })(),
    }));
    expect((await ask()).text).toBe("One two");
    expect(seen).toEqual(["One", " two"]);
  });

  test("a tool round goes there and back", async () => {
    const calls = ["Oslo", "Rome"].map((city) => ({ name: "weather", input: { city } }));
    const { ask, server } = await start(
      ({ results }) => results.join("/") || { text: "Wait.", calls },
    );
    const first = await ask({ tools });
    expect(first.calls.map((call) => JSON.parse(call.arguments).city)).toEqual(["Oslo", "Rome"]);
    const messages = [
      { role: "system", content: "Be brief." },
      user([
        { type: "text", text: "Here?" },
        { type: "image", url: "data:image/png;base64,AAAA" },
      ]),
      { role: "assistant", content: first.text, calls: first.calls },
      ...first.calls.map(({ id }, at) => ({ role: "tool", callId: id, content: `${at} degrees` })),
    ];
    expect((await ask({ messages, tools })).text).toBe("0 degrees/1 degrees");
    expect(server.requests[1]).toMatchObject({
      tools: ["weather"],
      said: "Here?",
      last: { role: "tool" },
      messages: [{ role: "system" }, { images: 1 }, { text: "Wait.", calls }, {}, {}],
    });
  });

  test("usage has its cost, and the entry's settings are sent", async () => {
    const { ask, server } = await start(
      () => ({ text: "Hi", usage: { input: 1000, output: 500 } }),
      {
        price: { input: 2, output: 8 },
        outputTokens: 77,
        parameters: { top_p: 0.5 },
      },
    );
    const { usage } = await ask({ cacheKey: "c1" });
    expect(usage).toEqual({ input: 1000, cached: 0, output: 500, cost: 0.006 });
    const cap = api === "chat" ? { max_tokens: 77 } : { max_output_tokens: 77, store: false };
    expect(server.requests[0].body).toMatchObject({ ...cap, top_p: 0.5, prompt_cache_key: "c1" });
    expect(server.requests[0].body).not.toHaveProperty("temperature");
  });

  test("an answer that breaks off is taken back and asked for again", async () => {
    const { ask, seen } = await start(inTurn({ text: "Half an", breakOff: true }, "Whole."));
    expect((await ask()).text).toBe("Whole.");
    expect(seen).toEqual(["Half an", "(restart)", "Whole."]);
  });

  test("a server that answers in plain JSON is understood", async () => {
    const answer = { text: "<think>hm</think>Hi", calls: [{ name: "weather", input: { a: 1 } }] };
    const { ask, seen, server } = await start(() => answer, { parameters: { stream: false } });
    expect(await ask()).toMatchObject({ text: "Hi", calls: [{ arguments: '{"a":1}' }] });
    expect(seen).toEqual(["Hi"]);
    expect(server.requests[0].body.stream).toBe(false);
  });

  test("a made-up tool name, an empty turn and half an emoji do not spoil a history", async () => {
    const { ask, server } = await start();
    const calls = [{ id: "a", name: "functions.get weather", arguments: "{" }];
    const messages = [
      user("Cut \ud83d"),
      { role: "assistant", content: "" },
      { role: "assistant", content: "", calls },
      { role: "tool", callId: "a", content: "No such tool" },
    ];
    expect((await ask({ messages })).text).toBe("Scripted answer to: Cut \ufffd");
    expect(server.requests[0].messages).toHaveLength(3);
  });

  test.each([
    [
      "a result without its call",
      { messages: [user("a"), { role: "tool", callId: "x", content: "" }] },
    ],
    [
      "a call without its result",
      {
        messages: [
          { role: "assistant", content: "", calls: [{ id: "x", name: "a", arguments: "{}" }] },
          user("a"),
        ],
      },
    ],
    ["a bad tool name", { tools: [{ ...tools[0], name: "shop.search" }] }],
  ])("the scripted model refuses %s", async (_, request) => {
    const { ask, server } = await start();
    await expect(ask(request)).rejects.toMatchObject({
      code: "model_refused",
      message: expect.stringContaining("HTTP 400"),
    });
    expect(server.requests).toEqual([]);
  });
});

describe("configuration", () => {
  test.each([
    [undefined, /^No model is configured\. Set OPENAI_API_KEY .* and OPENAI_MODEL/],
    [{ apiKey: "k" }, /Set OPENAI_MODEL \(/],
    [{ baseUrl: "http://127.0.0.1:1/v1" }, /Set OPENAI_MODEL \(/],
    [{ model: "m" }, /Set OPENAI_API_KEY \([^)]*\), then/],
    [{ model: "m", apiKey: "sk-a\nb" }, /^OPENAI_API_KEY holds a character/],
  ])("with %j nothing is called, and the error says what to set", async (entry, advice) => {
    const config = { models: entry ? { default: entry } : {} };
    const { ask, sent } = await connect(config);
    const message = whatToSet(config);
    expect(message).toMatch(advice);
    await expect(ask()).rejects.toMatchObject({ code: "model_not_configured", message });
    expect(sent).toEqual([]);
  });

  test("a base URL needs no key, and the process's environment is not read", async () => {
    onTestFinished(() => vi.unstubAllEnvs());
    for (const name of ["API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"])
      vi.stubEnv(`OPENAI_${name}`, "stray");
    vi.stubEnv("OPENAI_CUSTOM_HEADERS", "x-team: stray");
    const { ask, model, sent } = await scripted(undefined, {
      entry: { apiKey: undefined },
      embeddingModel: "e",
    });
    await ask();
    await model.embed(["a"], signal);
    expect(sent).toHaveLength(2);
    expect(JSON.stringify(sent)).not.toMatch(/stray|authorization/);
  });

  test("the default key goes to the default endpoint only", async () => {
    const other = await scripted();
    const models = { local: { baseUrl: other.server.url }, fast: { model: "small" } };
    const { ask, sent, server } = await scripted(undefined, { models });
    for (const model of ["local", "fast", "constructor"]) await ask({ model });
    const key = `Bearer ${server.env.OPENAI_API_KEY}`;
    expect(sent.map(({ headers }) => headers.authorization)).toEqual([undefined, key, key]);
    expect(server.requests.map(({ model }) => model)).toEqual(["small", "constructor"]);
    expect(other.server.requests[0].model).toBe("local");
  });

  test("OpenAI's own host is asked through Responses", async () => {
    const { server } = await scripted();
    const models = { default: { model: "m", apiKey: server.env.OPENAI_API_KEY } };
    const reroute = (url) => url.replace("https://api.openai.com/v1", server.url);
    const { ask, sent } = await connect({ models }, { reroute });
    await ask();
    expect(sent[0].url).toBe("https://api.openai.com/v1/responses");
  });
});

describe("connections", () => {
  const answer = sse(delta({ content: "Hi" }, "stop"), "[DONE]");

  test("one socket serves answers and errors in a row", async () => {
    let served = 0;
    const { ask, sockets } = await bare((response) =>
      ++served === 2 ? response.writeHead(503).end("Busy") : response.end(answer),
    );
    for (let turn = 0; turn < 4; turn++) {
      await ask();
      await new Promise(setImmediate);
    }
    expect(sockets).toHaveLength(1);
  });

  test("calls leave nothing behind on a long-lived signal", async () => {
    const { ask, model } = await scripted(undefined, { embeddingModel: "e" });
    await ask({ signal });
    await model.embed(["a"], signal);
    expect(getEventListeners(signal, "abort")).toEqual([]);
  });

  test("the reply does not wait for the body's end, and a body without one is closed", async () => {
    const { ask, sockets, clock } = await bare((response) => response.write(answer));
    expect((await ask()).text).toBe("Hi");
    expect(sockets[0].destroyed).toBe(false);
    clock.advance(5000);
    await until(() => sockets[0].destroyed);
  });

  test("a model that never stops is cut off", async () => {
    const piece = sse(delta({ content: "again ".repeat(10_000) }));
    const { ask, sockets } = await bare((response) => {
      const write = () => response.write(piece, (error) => error || setImmediate(write));
      write();
    });
    const { cutOff, text } = await ask();
    expect(cutOff).toBe(true);
    expect(text.length).toBeLessThan(2_000_000);
    await until(() => sockets[0].destroyed);
  });
});

describe("embeddings and transcription", () => {
  const dot = (a, b) => a.reduce((sum, value, at) => sum + value * b[at], 0);

  test("there is no embed without an embedding model", async () => {
    expect((await scripted()).model.embed).toBeUndefined();
  });

  test("texts that share words are near, and the cost is counted", async () => {
    const models = { e: { price: { input: 1e6, output: 0 } } };
    const { model } = await scripted(undefined, { embeddingModel: "e", models });
    const { vectors, usage } = await model.embed(
      ["red apple", "Apple, red!", "blue train"],
      signal,
    );
    expect(dot(vectors[0], vectors[1])).toBeCloseTo(1);
    expect(dot(vectors[0], vectors[2])).toBeCloseTo(0);
    expect(usage).toEqual({ input: 9, cached: 0, output: 0, cost: 9 });
  });

  test("any number of texts of any length is embedded in order", async () => {
    const { model, server } = await scripted(undefined, { embeddingModel: "e" });
    server.embedWith((text) => [Number.parseInt(text, 10) || 0]);
    const texts = [
      "",
      `1 ${"長".repeat(50_000)}`,
      ...Array.from({ length: 98 }, (_, at) => `${at + 2}`),
    ];
    const { vectors } = await model.embed(texts, signal);
    expect(vectors.map(([value]) => value)).toEqual(texts.map((_, at) => at));
  });

  test("half a surrogate pair is never sent to be embedded", async () => {
    const { model, server } = await scripted(undefined, { embeddingModel: "e" });
    server.embedWith((text) => [Number(text.isWellFormed())]);
    const { vectors } = await model.embed(["\ude00 cut", "cut \ud83d here", "whole 😀"], signal);
    expect(vectors.map(([value]) => value)).toEqual([1, 1, 1]);
  });

  test("a failing embedder is retried, then reported", async () => {
    const { model, server, sent } = await scripted(undefined, { embeddingModel: "e" });
    server.embedWith(() => Promise.reject(new Error("Timeout in the back")));
    await expect(model.embed(["a"], signal)).rejects.toMatchObject({
      code: "model_unavailable",
      message: expect.stringContaining("HTTP 500: Timeout in the back"),
    });
    expect(sent).toHaveLength(3);
  });

  test.each(['{"data": [', '{"data": []}', "<html>Sign in</html>"])(
    "%s is no embedding",
    async (body) => {
      const { model } = await bare((response) => response.end(body), { embeddingModel: "e" });
      await expect(model.embed(["a"], signal)).rejects.toMatchObject({
        code: expect.stringMatching(/^model_/),
      });
    },
  );

  test("a Telegram voice note is transcribed", async () => {
    const { model, server } = await scripted();
    server.transcribeWith(({ name, bytes }) => `${name} ${bytes.toString("hex")}`);
    const audio = { name: "voice.oga", bytes: Buffer.from([0, 255, 13]) };
    expect(await model.transcribe(audio, signal)).toBe("voice.ogg 00ff0d");
  });
});
