import OpenAI from "openai";
import { expect, onTestFinished, test } from "vitest";
import { startModel } from "../src/testing/model.ts";

// The official client's own stream helpers are the judge of the scripted model's wire format.
async function start(script, options) {
  const server = await startModel(script, options);
  onTestFinished(server.close);
  const { OPENAI_API_KEY: apiKey, OPENAI_BASE_URL: baseURL } = server.env;
  return { server, openai: new OpenAI({ apiKey, baseURL, maxRetries: 0 }) };
}

const model = "scripted";
const messages = [{ role: "user", content: "Hi" }];
const answer = () => ({ text: "One moment.", calls: [{ name: "f", input: { a: 1 } }] });
const call = { name: "f", arguments: '{"a":1}' };

test("the official client reads both of its streams, and both are recorded alike", async () => {
  const { server, openai } = await start(answer);
  const completion = await openai.chat.completions
    .stream({ model, messages })
    .finalChatCompletion();
  expect(completion.choices[0]).toMatchObject({
    finish_reason: "tool_calls",
    message: { content: "One moment.", tool_calls: [{ function: call }] },
  });
  const response = await openai.responses.stream({ model, input: "Hi" }).finalResponse();
  expect(response.output).toMatchObject([{ content: [{ text: "One moment." }] }, call]);
  const [chat, responses] = server.requests.map(({ body: _, ...asked }) => asked);
  expect(chat).toEqual(responses);
  expect(chat).toMatchObject({ model, said: "Hi", prompt: "Hi", results: [], tools: [] });
});

test("it lists its model, embeds in base64 and refuses a wrong key", async () => {
  const { openai } = await start();
  expect((await openai.models.list()).data).toMatchObject([{ id: model }]);
  const { data } = await openai.embeddings.create({ model, input: "word" });
  expect(Math.hypot(...data[0].embedding)).toBe(1);
  await expect(openai.withOptions({ apiKey: "wrong" }).models.list()).rejects.toMatchObject({
    status: 401,
  });
});

test("the script can be replaced, and recording turned off", async () => {
  const { server, openai } = await start(answer, { record: false });
  server.script(() => "Replaced.");
  expect((await openai.responses.create({ model, input: "Hi" })).output_text).toBe("Replaced.");
  expect(server.requests).toEqual([]);
});
