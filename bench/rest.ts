import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { Agent, type IncomingMessage, request } from "node:http";
import { text } from "node:stream/consumers";
import { createParser } from "eventsource-parser";
import type { Ask } from "./load.ts";
import { type Rig, TOKEN } from "./rig.ts";

const CONVERSATIONS = "/v1/agents/assistant/conversations";

/** The HTTP API on `node:http`, which costs the driver a fraction of what `fetch` would. */
export function restAt(rig: Rig, url: string) {
  const agent = new Agent({ keepAlive: true, maxFreeSockets: 2000 });
  rig.defer(() => agent.destroy());

  async function call(
    path: string,
    body?: object,
    method = body ? "POST" : "GET",
  ): Promise<IncomingMessage> {
    const headers = { authorization: `Bearer ${TOKEN}`, "content-type": "application/json" };
    const sent = request(url + path, { agent, headers, method });
    const [response] = await once(sent.end(JSON.stringify(body)), "response");
    if (response.statusCode < 300) return response;
    throw new Error(`${path} gave ${response.statusCode}: ${await text(response)}`);
  }

  const json = async (...request: Parameters<typeof call>) =>
    JSON.parse(await text(await call(...request)));

  /** Follows a conversation. The returned function waits for a run's end and gives its answer. */
  async function follow(path: string) {
    const stream = await call(`${path}/events`);
    let answer = "";
    const parser = createParser({
      onEvent({ event, data }) {
        if (event === "agent.message.created") answer = JSON.parse(data).message.content;
        if (event === "agent.run.finished") stream.emit("finished");
      },
    });
    // The stream is cut when the scenario ends. Before that, `once` reports it.
    stream
      .setEncoding("utf8")
      .on("data", parser.feed)
      .on("error", () => {});
    return () => once(stream, "finished").then(() => answer);
  }

  /** Starts a conversation, by default a new person's. A turn ends when every reader has the answer. */
  async function open({ readers = 1, user = String(randomUUID()) } = {}): Promise<Ask> {
    const path = `${CONVERSATIONS}/${(await json(CONVERSATIONS, { user })).id}`;
    const followers = await Promise.all(Array.from({ length: readers }, () => follow(path)));
    return async ({ question, answer }) => {
      const heard = Promise.all(followers.map((next) => next()));
      const [answers] = await Promise.all([heard, json(`${path}/messages`, { content: question })]);
      const wrong = answers.find((given) => given !== answer);
      if (wrong !== undefined) throw new Error(`A reader got "${wrong}" for "${question}"`);
    };
  }

  return { json, open };
}
