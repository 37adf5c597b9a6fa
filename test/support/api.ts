import { createParser } from "eventsource-parser";
import { onTestFinished } from "vitest";
import { until } from "../../src/testing/index.ts";

/** The HTTP API as a script would use it, with plain `fetch`. */
export function apiAt(url, token) {
  const authorization = `Bearer ${token}`;

  async function call(method, path, body, headers) {
    const response = await fetch(url + path, {
      method,
      headers: { authorization, ...headers },
      body: typeof body === "object" ? JSON.stringify(body) : body,
    });
    const text = await response.text();
    const json = response.headers.get("content-type")?.startsWith("application/json");
    const parse = json && !path.includes(".jsonl");
    return { status: response.status, body: parse ? JSON.parse(text) : text };
  }

  /** Collects a stream's events as `{ id, type, data }` until the test ends. */
  async function listen(path, headers) {
    const stop = new AbortController();
    onTestFinished(() => stop.abort());
    const response = await fetch(url + path, {
      headers: { authorization, ...headers },
      signal: stop.signal,
    });
    const events = [];
    const parser = createParser({
      onEvent: ({ id, event, data }) => events.push({ id, type: event, data: JSON.parse(data) }),
    });
    const ended = (async () => {
      for await (const text of response.body.pipeThrough(new TextDecoderStream()))
        parser.feed(text);
    })().catch(() => {});
    return { status: response.status, events, ended, close: () => stop.abort() };
  }

  const get = async (path) => (await call("GET", path)).body;

  async function open(agent = "assistant", body) {
    const { id } = (await call("POST", `/v1/agents/${agent}/conversations`, body)).body;
    const path = `/v1/agents/${agent}/conversations/${id}`;
    const history = async () => (await get(`${path}/history`)).messages;
    const state = () => get(`${path}/state`);
    const send = (content, more) => call("POST", `${path}/messages`, { content, ...more });
    const idle = () => until(() => state().then((now) => !now.run && now.waiting === 0));
    /** Sends a message, and gives the last one in the history once nothing is running. */
    async function ask(content, more) {
      await send(content, more);
      await idle();
      return (await history()).at(-1);
    }
    return { id, path, history, state, send, idle, ask };
  }

  return { url, call, get, listen, open, as: (other) => apiAt(url, other) };
}
