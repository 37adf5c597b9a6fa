import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, onTestFinished, test } from "vitest";
import { createAdapter as discord } from "../adapters/discord/index.ts";
import { createAdapter as slack } from "../adapters/slack/index.ts";
import { createAdapter as telegram } from "../adapters/telegram/index.ts";
import { parse } from "../src/markdown/index.ts";
import { openNetwork } from "../src/net/network.ts";
import { startDiscord, startSlack, startTelegram, testClock, until } from "../src/testing/index.ts";
import { listenOnLoopback } from "../src/testing/wire.ts";
import { useProxy } from "./support/proxy.ts";

const never = () => new Promise(() => {});

async function serve(handler) {
  const { url, close } = await listenOnLoopback(createServer({ keepAliveTimeout: 0 }, handler));
  const network = await openNetwork();
  onTestFinished(close);
  onTestFinished(network.close);
  return { url, network };
}

describe("behind a proxy", () => {
  test("a tunnel may open more slowly than an idle one is kept", { timeout: 30_000 }, async () => {
    const proxy = await useProxy(() => sleep(4500, 200));
    const { url, network } = await serve((_, response) => response.end("Hello"));
    expect(await (await network.fetch(url)).text()).toBe("Hello");
    await until(() => proxy.asked[0].readableEnded);
  });

  test("a request can be given up while the proxy is silent", async () => {
    const proxy = await useProxy(never);
    const { url, network } = await serve(never);
    const control = new AbortController();
    const request = network.fetch(url, { signal: control.signal });
    await until(() => proxy.asked.length === 1);
    control.abort(new Error("Enough"));
    await expect(request).rejects.toThrow("Enough");
  });
});

describe.each([
  ["Slack", startSlack, slack, (env) => [env.SLACK_BOT_TOKEN, { apiUrl: env.SLACK_API_URL }]],
  [
    "Discord",
    startDiscord,
    discord,
    (env) => [env.DISCORD_BOT_TOKEN, { apiUrl: env.DISCORD_API_URL }],
  ],
  [
    "Telegram",
    startTelegram,
    telegram,
    (env) => [env.TELEGRAM_BOT_TOKEN, { apiRoot: env.TELEGRAM_API_ROOT }],
  ],
])("%s", (_, startEmulator, createAdapter, settingsOf) => {
  test.each([403, 407, 502])("a post that a proxy stops with %i stays owed", async (status) => {
    await useProxy(async () => status);
    const [chat, network] = await Promise.all([startEmulator(), openNetwork()]);
    onTestFinished(chat.close);
    const [botToken, host] = settingsOf(chat.env);
    const adapter = createAdapter({ botToken, ...host }, { network, clock: testClock() });
    const post = { key: "key", address: chat.channel("ops"), body: parse("Hello") };
    await expect(adapter.send(post)).rejects.toMatchObject({
      failure: { kind: "temporary" },
      message: expect.stringContaining(`the proxy answered ${status}`),
    });
  });
});
