import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { listenOnLoopback } from "../../src/testing/wire.ts";

const BOT = "@bot:example.org";
const ROOM = "!office:example.org";

/** As much of Matrix's client-server API as one bot in one room needs. */
export async function startHomeserver() {
  const accessToken = "syt_example_token";
  const events = [];
  const transactions = new Map();
  const polls = new Set();
  /** Answers for the next sends. One with `stored` is given after the event was kept. */
  const faults = [];

  function add(sender, content) {
    const event = { type: "m.room.message", event_id: `$${events.length}`, sender, content };
    events.push(event);
    for (const wake of polls) wake();
    polls.clear();
    return event.event_id;
  }

  async function answer(request) {
    const { pathname, searchParams } = new URL(request.url, "http://localhost");
    if (request.headers.authorization !== `Bearer ${accessToken}`) {
      return [401, { errcode: "M_UNKNOWN_TOKEN" }];
    }
    const path = decodeURIComponent(pathname.replace("/_matrix/client/v3", ""));
    if (path === "/account/whoami") return [200, { user_id: BOT }];
    if (path === "/sync") {
      const since = Number(searchParams.get("since")?.slice(1) ?? 0);
      if (since === events.length && Number(searchParams.get("timeout")) > 0) {
        await new Promise((wake) => polls.add(wake));
      }
      const join = { [ROOM]: { timeline: { events: events.slice(since) } } };
      return [200, { next_batch: `s${events.length}`, rooms: { join } }];
    }
    if (!path.startsWith(`/rooms/${ROOM}/send/m.room.message/`)) {
      return [404, { errcode: "M_UNRECOGNIZED" }];
    }
    const body = await text(request);
    if (Buffer.byteLength(body) > 65_536) return [413, { errcode: "M_TOO_LARGE" }];
    const fault = faults.shift();
    if ((!fault || fault.stored) && !transactions.has(path)) {
      transactions.set(path, add(BOT, JSON.parse(body)));
    }
    return fault ? [fault.status, fault.body ?? {}] : [200, { event_id: transactions.get(path) }];
  }

  const server = createServer(async (request, response) => {
    const [status, body] = await answer(request);
    response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
  });
  const { url, close } = await listenOnLoopback(server);
  onTestFinished(close);

  return {
    url,
    accessToken,
    faults,
    polls,
    say: (sender, body, mentioned = [BOT]) =>
      add(sender, { msgtype: "m.text", body, "m.mentions": { user_ids: mentioned } }),
    /** The bot's messages, with its edits applied. */
    posts() {
      const posts = new Map();
      for (const { sender, event_id: id, content } of events) {
        if (sender !== BOT) continue;
        posts.set(
          content["m.relates_to"]?.event_id ?? id,
          (content["m.new_content"] ?? content).body,
        );
      }
      return [...posts.values()];
    },
  };
}
