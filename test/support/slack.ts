import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { onTestFinished } from "vitest";
import { createAdapter } from "../../adapters/slack/index.ts";
import { parse } from "../../src/markdown/index.ts";
import { openNetwork } from "../../src/net/network.ts";
import { testClock } from "../../src/testing/clock.ts";
import { startSlack } from "../../src/testing/slack/index.ts";
import { until } from "../../src/testing/until.ts";
import { listenOnLoopback } from "../../src/testing/wire.ts";

const log = { debug() {}, info() {}, warn() {}, error() {} };

/** The Slack adapter against its emulator, with a hub that only collects what arrives. */
export async function setUp({
  webhook = false,
  listening = true,
  rateLimits = false,
  options = {},
} = {}) {
  const server = createServer();
  const hook = await listenOnLoopback(server);
  const slack = await startSlack({ rateLimits, webhookUrl: webhook ? hook.url : undefined });
  const network = await openNetwork();
  const clock = testClock();
  const settings = {
    botToken: slack.env.SLACK_BOT_TOKEN,
    appToken: slack.env.SLACK_APP_TOKEN,
    signingSecret: slack.env.SLACK_SIGNING_SECRET,
    apiUrl: slack.env.SLACK_API_URL,
    ...options,
  };
  const restart = () => createAdapter(settings, { network, clock, log });
  const adapter = restart();
  const items = [];
  const link = {
    commands: [],
    offered: 0,
    readied: 0,
    gate: undefined,
    async receive(_account, batch) {
      link.offered++;
      await link.gate;
      items.push(...batch);
    },
    cursors: async () => ({}),
    ready: () => link.readied++,
    serve: (handler) => server.on("request", handler),
  };
  const stopping = new AbortController();
  const runs = [];
  function listen() {
    const run = adapter.listen(link, stopping.signal);
    runs.push(run.catch(() => {}));
    return run;
  }
  onTestFinished(async () => {
    stopping.abort();
    await Promise.all(runs);
    network.close();
    await Promise.all([slack.close(), hook.close()]);
  });
  const run = listening ? listen() : undefined;
  if (run) await Promise.race([run, until(() => link.readied > 0)]);
  const ann = slack.user("Ann");
  const requester = { platform: "slack", ...ann, team: "T0PARTY" };
  let taken = 0;
  return {
    slack,
    ann,
    adapter,
    restart,
    clock,
    link,
    items,
    listen,
    listening: run,
    hookUrl: `${hook.url}/slack`,
    stop: () => stopping.abort(),
    next: () => until(() => items.length > taken && items[taken++]),
    count: (method) => slack.wire.calls.filter((call) => call.method === method).length,
    post(place, markdown, extras = {}) {
      const dm = place.channel.startsWith("D");
      const address = { platform: "slack", account: "U0PARTYBOT", ...place, dm };
      return { key: randomUUID(), address, body: parse(markdown), requester, ...extras };
    },
  };
}

export function failureOf(work) {
  return work.then(
    () => "no failure",
    (error) => ({ ...error.failure, message: error.message }),
  );
}
