import { describe, expect, test } from "vitest";
import { until } from "../src/testing/until.ts";
import { bare, delta, inTurn, scripted, sse } from "./model.support.ts";

const hang = () => new Promise(() => {});
const withSpare = { entry: { fallbacks: ["spare", "default"] } };
const unlessSpare =
  (answer) =>
  ({ model }) =>
    model === "spare" ? "From the spare." : answer;

describe("retries and fallbacks", () => {
  test("a provider that keeps returning 529 is tried three times, then the fallback answers", async () => {
    const { ask, server, seen, waits } = await scripted(unlessSpare({ status: 529 }), withSpare);
    expect(await ask()).toMatchObject({ model: "spare", text: "From the spare." });
    expect(server.requests.map(({ model }) => model)).toEqual([
      "scripted",
      "scripted",
      "scripted",
      "spare",
    ]);
    expect(seen).toEqual(["From the spare."]);
    expect(waits[1]).toBeGreaterThan(waits[0]);
  });

  test("Retry-After is obeyed up to a cap", async () => {
    const limited = (after) => ({ status: 429, headers: { "retry-after": after } });
    const { ask, waits } = await scripted(inTurn(limited("3"), limited("86400"), "Now."));
    expect((await ask()).text).toBe("Now.");
    expect(waits).toEqual([3000, 20_000]);
  });

  test.each([
    ["a long Retry-After", { status: 429, headers: { "retry-after": "600" } }],
    ["a refusal", { status: 404 }],
  ])("after %s the fallback is asked at once", async (_, failure) => {
    const { ask, server } = await scripted(unlessSpare(failure), withSpare);
    expect((await ask()).model).toBe("spare");
    expect(server.requests).toHaveLength(2);
  });

  test("when all fail, the error names each", async () => {
    const { ask } = await scripted(() => ({ status: 503 }), withSpare);
    await expect(ask()).rejects.toThrow(/^scripted at .* The fallback failed too: spare at /);
  });

  test("a prompt that is too long goes back to the caller, not to a fallback", async () => {
    const { ask, server } = await scripted(unlessSpare({ status: 413 }), withSpare);
    await expect(ask()).rejects.toMatchObject({ code: "context_overflow" });
    expect(server.requests).toHaveLength(1);
  });
});

describe("errors", () => {
  test.each(
    [
      [
        400,
        { error: { message: "Too long", code: "context_length_exceeded" } },
        "context_overflow",
        "promptTokens",
        1,
      ],
      [
        500,
        { error: { message: "No", type: "exceed_context_size_error" } },
        "context_overflow",
        "promptTokens",
        1,
      ],
      [
        400,
        [{ error: { code: 400, message: "The input token count (9) exceeds" } }],
        "context_overflow",
        "(9)",
        1,
      ],
      [
        400,
        { object: "error", message: "The maximum context length is 4096" },
        "context_overflow",
        "4096",
        1,
      ],
      [
        429,
        { error: { message: "Rate limit on input token count" } },
        "model_unavailable",
        "fallbacks",
        3,
      ],
      [
        429,
        { error: { message: "Quota", code: "insufficient_quota" } },
        "model_refused",
        "Add credit",
        1,
      ],
      [401, { error: "Bad key sk-very-secret" }, "model_refused", "Check OPENAI_API_KEY", 1],
      [404, { error: "model not found" }, "model_refused", "Check OPENAI_MODEL", 1],
      [308, "", "model_refused", "redirects", 1],
      [
        400,
        { error: { message: "Tools need /v1/responses" } },
        "model_refused",
        'api to "responses"',
        1,
      ],
      [
        400,
        { message: "needs --enable-auto-tool-choice" },
        "model_refused",
        "Turn on tool calling",
        1,
      ],
      [502, "<html><h1>Bad Gateway</h1></html>", "model_unavailable", "HTTP 502: Bad Gateway", 3],
      [500, "x".repeat(200_000), "model_unavailable", "HTTP 500", 3],
      [200, "<!DOCTYPE html><p>Sign in", "model_refused", "OPENAI_BASE_URL", 1],
      [200, { error: { code: 402, message: "Pay" } }, "model_refused", "Add credit", 1],
    ].map(([status, body, code, words, attempts]) => ({ status, body, code, words, attempts })),
  )("$status is $code and says $words", async ({ status, body, code, words, attempts }) => {
    const text = typeof body === "string" ? body : JSON.stringify(body);
    const { ask, sent, logged } = await bare((response) => response.writeHead(status).end(text), {
      entry: { apiKey: "sk-very-secret" },
    });
    const error = await ask().catch((error) => error);
    expect(error).toMatchObject({ code, message: expect.stringContaining(words) });
    expect(error.message.length).toBeLessThan(600);
    expect(error.message + JSON.stringify(logged)).not.toContain("sk-very-secret");
    expect(sent).toHaveLength(attempts);
  });

  test("a server that is down is named, with the setting to check", async () => {
    const { ask, server } = await scripted();
    await server.close();
    await expect(ask()).rejects.toThrow(/127\.0\.0\.1.*ECONNREFUSED.*OPENAI_BASE_URL/);
  });

  const half = delta({ content: "Half" });
  const torn = delta({
    tool_calls: [{ id: "a", function: { name: "pay", arguments: '{"sum":1' } }],
  });
  test.each([
    ["a clean close in mid-answer", "chat", sse(half)],
    ["an empty body", "chat", ""],
    ["nothing but the end marker", "chat", sse("[DONE]")],
    ["half a call and the end marker", "chat", sse(torn, "[DONE]")],
    [
      "an error inside a 200",
      "chat",
      sse(half, { error: { code: 502, message: "Gone" } }, "[DONE]"),
    ],
    ["an error for a finish reason", "chat", sse(half, delta({}, "error"), "[DONE]")],
    ["a garbled event", "chat", sse(half, '{"choices', delta({}, "stop"), "[DONE]")],
    [
      "no terminal event",
      "responses",
      sse({ type: "response.output_text.delta", delta: "Half" }, "[DONE]"),
    ],
    [
      "a failed response",
      "responses",
      sse({
        type: "response.failed",
        response: { error: { code: "server_error", message: "Oops" } },
      }),
    ],
    ["an error event", "responses", sse({ type: "error", code: "server_error", message: "Oops" })],
  ])("%s is not passed off as an answer", async (_, api, raw) => {
    const { ask, server } = await scripted(() => ({ raw }), { entry: { api } });
    await expect(ask()).rejects.toMatchObject({ code: "model_unavailable" });
    expect(server.requests).toHaveLength(3);
  });
});

describe("the watchdog", () => {
  test("a model that never answers is tried twice, and the error names the limit", async () => {
    const { ask, server, clock } = await scripted(hang);
    const failure = ask().catch((error) => error);
    for (const attempts of [1, 2]) {
      await until(() => server.requests.length === attempts);
      clock.advance(120_000);
    }
    expect(await failure).toMatchObject({
      code: "model_unavailable",
      message: expect.stringContaining("limits.modelIdleSeconds"),
    });
  });

  test("a slow stream lives as long as it speaks, and is replaced once it stalls", async () => {
    async function* stalling() {
      for (const [at, word] of ["a", "b", "c"].entries()) {
        yield word;
        await until(() => seen.length > at);
        clock.advance(100_000);
      }
      clock.advance(20_000);
      await hang();
    }
    const { ask, seen, clock } = await scripted(inTurn({ chunks: stalling() }, "Again."));
    expect((await ask()).text).toBe("Again.");
    expect(seen).toEqual(["a", "b", "c", "(restart)", "Again."]);
  });

  test("a finished answer is kept when only its usage never comes", async () => {
    const { ask, seen, clock } = await bare((response) =>
      response.write(sse(delta({ content: "Done." }, "stop"))),
    );
    const reply = ask();
    await until(() => seen.length > 0);
    clock.advance(120_000);
    expect(await reply).toMatchObject({ text: "Done.", usage: { input: 2, output: 2 } });
  });
});

describe("stopping", () => {
  test("gives the signal's reason, closes the connection and tries nothing more", async () => {
    const { ask, seen, sent, sockets } = await bare(
      (response) => response.write(sse(delta({ content: "a" }))),
      withSpare,
    );
    const stop = new AbortController();
    const failure = ask({ signal: stop.signal }).catch((error) => error);
    await until(() => seen.length > 0);
    stop.abort("stopped");
    expect(await failure).toBe("stopped");
    await until(() => sockets[0].destroyed);
    await expect(ask({ signal: stop.signal })).rejects.toBe("stopped");
    expect(sent).toHaveLength(1);
  });

  test("a fault in onText is the caller's, and is not retried", async () => {
    const { ask, sent } = await scripted();
    await expect(ask({ onText: () => null.length })).rejects.toBeInstanceOf(TypeError);
    expect(sent).toHaveLength(1);
  });
});
