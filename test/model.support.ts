import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { configSchema } from "../src/config/schema.ts";
import { createModel } from "../src/model/index.ts";
import { openNetwork } from "../src/net/network.ts";
import { testClock } from "../src/testing/clock.ts";
import { startModel } from "../src/testing/model.ts";
import { listenOnLoopback } from "../src/testing/wire.ts";

export const user = (content) => ({ role: "user", content });
export const sse = (...events) =>
  events
    .map((event) => `data: ${typeof event === "string" ? event : JSON.stringify(event)}\n\n`)
    .join("");
export const delta = (delta, finish_reason = null) => ({
  choices: [{ index: 0, delta, finish_reason }],
});
export const inTurn =
  (...answers) =>
  () =>
    answers.length > 1 ? answers.shift() : answers[0];

/** A client whose waits between attempts are noted and skipped, and which stays on loopback. */
export async function connect(config, { reroute = (url) => url } = {}) {
  const real = await openNetwork();
  onTestFinished(real.close);
  const sent = [];
  const network = {
    ...real,
    fetch(url, init) {
      sent.push({ url, headers: Object.fromEntries(new Headers(init.headers)) });
      if (!reroute(url).startsWith("http://127.0.0.1:")) throw new Error(`Not loopback: ${url}`);
      return real.fetch(reroute(url), init);
    },
  };
  const clock = testClock();
  const waits = [];
  const logged = [];
  let failed = false;
  const after = (ms, task) => {
    const skipped = failed && ms < 100_000;
    failed = false;
    if (skipped) waits.push(ms);
    return clock.after(skipped ? 0 : ms, task);
  };
  const warn = (fields) => {
    failed = true;
    logged.push(fields);
  };
  const model = createModel(configSchema.parse(config), {
    network,
    clock: { ...clock, after },
    log: { warn },
  });
  const seen = [];
  const ask = (request = {}) =>
    model.complete({
      messages: [user("Hello")],
      tools: [],
      signal: new AbortController().signal,
      onText: (text) => seen.push(text),
      onRestart: () => seen.push("(restart)"),
      ...request,
    });
  return { model, ask, seen, sent, waits, logged, clock };
}

/** A scripted model, and a client that has it as its default. */
export async function scripted(script, { entry, models, ...config } = {}) {
  const server = await startModel(script);
  onTestFinished(server.close);
  const main = {
    model: "scripted",
    baseUrl: server.url,
    apiKey: server.env.OPENAI_API_KEY,
    ...entry,
  };
  return { server, ...(await connect({ ...config, models: { default: main, ...models } })) };
}

/** For what no script can say: `handle` is given the response and the request's JSON. */
export async function bare(handle, { entry, ...config } = {}) {
  const http = createServer(async (request, response) => handle(response, await json(request)));
  const sockets = [];
  http.on("connection", (socket) => sockets.push(socket));
  const { url, close } = await listenOnLoopback(http);
  onTestFinished(close);
  const models = { default: { model: "local", baseUrl: url, ...entry } };
  return { sockets, ...(await connect({ ...config, models })) };
}
