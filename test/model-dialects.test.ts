import { describe, expect, test } from "vitest";
import { connect, delta, inTurn, scripted, sse, user } from "./model.support.ts";

const piece = (fields, name, input) =>
  delta({ tool_calls: [{ ...fields, function: { name, arguments: input } }] });
const stream = (...events) => ({ raw: sse(...events, "[DONE]") });
const signed = (thought_signature) => ({ google: { thought_signature } });
const after = ({ text, calls, vendor }) => ({
  messages: [
    user("Hello"),
    {
      role: "assistant",
      content: text,
      calls,
      vendor: vendor && JSON.parse(JSON.stringify(vendor)),
    },
    ...calls.map(({ id }) => ({ role: "tool", callId: id, content: "ok" })),
  ],
});
const hubCalls = after({
  text: "",
  calls: ["h1", "h2"].map((id) => ({ id, name: "recall", arguments: "{}" })),
});

describe("tool calls", () => {
  const [x, y] = ['{"n":1}', '{"n":2}'];
  test.each([
    [
      "distinct ids, no index and no finish reason",
      [piece({ id: "a" }, "f", x), piece({ id: "b" }, "f", y)],
    ],
    [
      "interleaved fragments",
      [
        piece({ index: 0, id: "a" }, "f", '{"n"'),
        piece({ index: 1, id: "b" }, "f", '{"n"'),
        piece({ index: 0 }, null, ":1}"),
        piece({ index: 1 }, null, ":2}"),
      ],
    ],
    [
      "one index for all, ending in stop",
      [
        piece({ index: 0, id: "a" }, "f", x),
        piece({ index: 0, id: "b" }, "f", y),
        delta({}, "stop"),
      ],
    ],
    ["neither ids nor indexes", [piece({ id: "" }, "f", x), piece({}, "f", y)]],
    [
      "one id for all",
      [piece({ index: 0, id: "a" }, "f", x), piece({ index: 1, id: "a" }, "f", y)],
    ],
    [
      "id and name on every fragment",
      [piece({ id: "a" }, "f", '{"n"'), piece({ id: "a" }, "f", ":1}"), piece({ id: "b" }, "f", y)],
    ],
    [
      "fragments without an index",
      [
        piece({ id: "a" }, "f", ""),
        piece({}, null, x),
        piece({ id: "b" }, "f", ""),
        piece({}, null, y),
      ],
    ],
    [
      "arguments as objects",
      [piece({ index: 0, id: "a" }, "f", { n: 1 }), piece({ index: 1, id: "b" }, "f", { n: 2 })],
    ],
  ])("with %s, each has its own id and arguments", async (_, events) => {
    const { ask } = await scripted(() => stream(...events));
    const { calls } = await ask();
    expect(calls.map((call) => call.name + call.arguments)).toEqual([`f${x}`, `f${y}`]);
    expect(new Set(["", ...calls.map(({ id }) => id)]).size).toBe(3);
  });

  test("an id from an earlier step is not used again, and no arguments are an empty object", async () => {
    const { ask } = await scripted(() => stream(piece({ id: "call_0" }, "f", "")));
    const first = await ask();
    expect(first.calls).toEqual([{ id: "call_0", name: "f", arguments: "{}" }]);
    expect((await ask(after(first))).calls[0].id).not.toBe("call_0");
  });

  test.each(["length", "content_filter"])("none is run after %s", async (reason) => {
    const { ask } = await scripted(() =>
      stream(delta({ content: "So" }), piece({ id: "a" }, "f", x), delta({}, reason)),
    );
    expect(await ask()).toMatchObject({ text: "So", calls: [], cutOff: true });
  });
});

describe("vendor data", () => {
  const call = piece({ index: 0, id: "a" }, "f", "{}");
  const text = (fields) =>
    delta({ reasoning: "x", reasoning_details: [{ type: "reasoning.text", index: 0, ...fields }] });
  const sealed = { type: "reasoning.encrypted", index: 0, data: "abc" };

  test.each([
    [
      "DeepSeek",
      [delta({ reasoning_content: "Let me " }), delta({ reasoning_content: "see" }), call],
      { reasoning_content: "Let me see" },
    ],
    ["Ollama and vLLM", [delta({ reasoning: "Hm", content: "" }), call], { reasoning: "Hm" }],
    [
      "Gemini",
      [call, delta({ tool_calls: [{ extra_content: signed("s") }] }), delta({}, "stop")],
      { tool_calls: [{ extra_content: signed("s") }] },
    ],
    [
      "OpenRouter",
      [
        text({ text: "a" }),
        text({ text: "b" }),
        text({ signature: "s" }),
        delta({ reasoning_details: [sealed] }),
        call,
      ],
      { reasoning_details: [{ text: "ab", signature: "s" }, sealed] },
    ],
  ])("of %s is hidden, and goes back to that model alone", async (_, events, replayed) => {
    const { ask, server, seen } = await scripted(inTurn(stream(...events), "Fine."));
    const first = await ask();
    expect([first.text, ...seen]).toEqual([""]);
    await ask(after(first));
    await ask({ ...after(first), model: "another" });
    expect(server.requests[1].body.messages[1]).toMatchObject(replayed);
    expect(JSON.stringify(server.requests[2].body)).not.toMatch(/reasoning|extra_content/);
  });

  test.each([
    [
      "https://api.deepseek.com",
      (sent) => sent.reasoning_content === "",
      "The `reasoning_content` in the thinking mode must be passed back to the API.",
    ],
    [
      "https://generativelanguage.googleapis.com",
      ({ tool_calls: [first, second] }) =>
        first.extra_content?.google.thought_signature === "skip_thought_signature_validator" &&
        !second.extra_content,
      "Function call is missing a thought_signature",
    ],
  ])("the hub's own calls suit %s, directly or behind a gateway", async (baseUrl, suits, error) => {
    const gateway = await scripted(({ body }) =>
      suits(body.messages[1]) ? "Fine." : { status: 400, error },
    );
    const reroute = (url) => url.replace(baseUrl, gateway.server.url);
    const direct = await connect({ models: { default: { model: "m", baseUrl } } }, { reroute });
    for (const client of [direct, gateway, gateway])
      expect((await client.ask(hubCalls)).text).toBe("Fine.");
    expect([direct.sent.length, gateway.sent.length]).toEqual([1, 3]);
  });
});

describe("Responses", () => {
  const entry = { api: "responses" };
  const done = (item) => ({ type: "response.output_item.done", item });
  const message = (id, phase, text) => ({
    type: "message",
    id,
    phase,
    content: [{ type: "output_text", text }],
  });
  const reasoning = { type: "reasoning", id: "rs_1", summary: [], encrypted_content: "sealed" };
  const output = [
    reasoning,
    message("msg_1", "commentary", "Looking."),
    message("msg_2", "final_answer", "Soon."),
    { type: "function_call", id: "fc_1", call_id: "a", name: "f", arguments: "{}" },
  ];
  const usage = {
    input_tokens: 100,
    input_tokens_details: { cached_tokens: 60 },
    output_tokens: 10,
  };
  const thoughtful = {
    raw: sse(...output.map(done), { type: "response.completed", response: { output, usage } }),
  };

  test("reasoning items and phases are replayed in order", async () => {
    const price = { input: 1e6, cached: 1e5, output: 2e6 };
    const { ask, server } = await scripted(inTurn(thoughtful, "Fine."), {
      entry: { ...entry, price },
    });
    const first = await ask();
    expect(first).toMatchObject({ text: "Looking.\n\nSoon.", usage: { cached: 60, cost: 66 } });
    expect(JSON.stringify(first.vendor)).not.toContain("Looking");
    await ask(after(first));
    expect(server.requests[1].body).toMatchObject({
      store: false,
      include: ["reasoning.encrypted_content"],
      input: [{ role: "user" }, ...output, { type: "function_call_output", call_id: "a" }],
    });
  });

  test("reasoning that the provider no longer takes, or whose call is gone, is left out", async () => {
    const stale = {
      status: 400,
      error: { message: "Not verified", code: "invalid_encrypted_content" },
    };
    const { ask, server } = await scripted(inTurn(thoughtful, stale, "Fine."), { entry });
    const first = await ask();
    expect((await ask(after(first))).text).toBe("Fine.");
    await ask(after({ ...first, calls: [] }));
    expect(JSON.stringify(server.requests.slice(2))).not.toMatch(/rs_1|fc_1|msg_1/);
  });

  test("an incomplete response is cut off and has no calls", async () => {
    const raw = sse({ type: "response.incomplete", response: { output } });
    const { ask } = await scripted(() => ({ raw }), { entry });
    expect(await ask()).toMatchObject({ cutOff: true, calls: [], vendor: undefined });
  });
});

describe("lesser servers", () => {
  const request = {
    cacheKey: "k",
    messages: [user("Hello"), { role: "system", content: "It is noon." }],
  };

  test.each([
    ["chat", "stream_options", "Unrecognized request argument supplied: stream_options"],
    ["chat", "stream_options", "Extra inputs are not permitted"],
    ["chat", "prompt_cache_key", 'Unknown name "prompt_cache_key": Cannot find field.'],
    ["chat", '"max_tokens"', "'max_tokens' is not supported. Use 'max_completion_tokens' instead."],
    ["chat", '"system"', "System message must be at the beginning."],
    ["responses", "encrypted_content", "Encrypted content is not supported with this model."],
  ])("%s without %s is learned from %j", async (api, word, error) => {
    const { ask, sent, waits } = await scripted(
      ({ body }) => (JSON.stringify(body).includes(word) ? { status: 400, error } : "Fine."),
      { entry: { api, outputTokens: 9 } },
    );
    for (const _ of [1, 2])
      expect(await ask(request)).toMatchObject({ text: "Fine.", usage: { output: 2 } });
    expect([sent.length, waits.length]).toEqual([3, 0]);
  });

  test("a rejected image becomes a note, and the next image is still tried", async () => {
    const blind = { status: 500, error: "image input is not supported" };
    const { ask, server } = await scripted(({ last }) => (last.images ? blind : last.text));
    const messages = [
      user([
        { type: "text", text: "Look" },
        { type: "image", url: "data:image/png;base64,AA" },
      ]),
    ];
    expect((await ask({ messages })).text).toMatch(/^Look\n\n.*cannot see it/);
    await ask({ messages });
    expect(server.requests.map(({ last }) => last.images)).toEqual([1, 0, 1, 0]);
  });

  test("comments, CRLF, late usage and a missing end marker are all fine", async () => {
    const usage = {
      prompt_tokens: 9,
      completion_tokens: 1,
      total_tokens: 14,
      prompt_cache_hit_tokens: 4,
    };
    const events = sse(delta({ content: "Hi" }, ""), delta({ content: null }, "stop"), {
      choices: [],
      usage,
    });
    const raw = `: OPENROUTER PROCESSING\n\n${events.trimEnd()}`.replaceAll("\n", "\r\n");
    const { ask } = await scripted(() => ({ raw }));
    expect(await ask()).toMatchObject({ text: "Hi", usage: { input: 9, cached: 4, output: 5 } });
  });
});
