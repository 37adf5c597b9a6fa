import spec from "commonmark-spec";
import { decodeHTML } from "entities";
import { expect, it, onTestFinished } from "vitest";
import { createAdapter as discord } from "../adapters/discord/index.ts";
import { createAdapter as slack } from "../adapters/slack/index.ts";
import { createAdapter as telegram } from "../adapters/telegram/index.ts";
import { parse, split } from "../src/markdown/index.ts";
import { openNetwork } from "../src/net/network.ts";
import { testClock } from "../src/testing/clock.ts";
import { startDiscord } from "../src/testing/discord/index.ts";
import { startSlack } from "../src/testing/slack/index.ts";
import { startTelegram } from "../src/testing/telegram/index.ts";

const log = { debug() {}, info() {}, warn() {}, error() {} };

const platforms = [
  [
    "Slack",
    startSlack,
    slack,
    (env) => ({
      botToken: env.SLACK_BOT_TOKEN,
      appToken: env.SLACK_APP_TOKEN,
      apiUrl: env.SLACK_API_URL,
    }),
  ],
  [
    "Discord",
    startDiscord,
    discord,
    (env) => ({ botToken: env.DISCORD_BOT_TOKEN, apiUrl: env.DISCORD_API_URL }),
  ],
  [
    "Telegram",
    startTelegram,
    telegram,
    (env) => ({ botToken: env.TELEGRAM_BOT_TOKEN, apiRoot: env.TELEGRAM_API_ROOT }),
  ],
];

/** The specification writes a tab as an arrow. */
const withTabs = (text) => text.replaceAll("→", "\t");
const wordsOf = (html) =>
  decodeHTML(withTabs(html).replace(/<[^<>]*>/g, " ")).match(/[\p{L}\p{N}]+/gu) ?? [];

/** The words that are not in the text in their order. HTML and list numbers may come between. */
function missing(words, text) {
  let from = 0;
  return words.filter((word) => {
    const at = text.indexOf(word, from);
    if (at >= 0) from = at + word.length;
    return at < 0;
  });
}

it.each(platforms)(
  "%s takes every CommonMark example with its words intact",
  { timeout: 60_000 },
  async (_, start, createAdapter, settings) => {
    const emulator = await start();
    const network = await openNetwork();
    onTestFinished(async () => {
      network.close();
      await emulator.close();
    });
    const adapter = createAdapter(settings(emulator.env), { network, clock: testClock(), log });
    const address = await adapter.locate({ channel: emulator.channel("general").channel });
    let seen = [];
    emulator.onPost((post) => seen.push(post));

    const faults = [];
    for (const { markdown, html, number } of spec.tests) {
      seen = [];
      for (const [index, body] of split(
        parse(withTabs(markdown)),
        adapter.capabilities,
      ).entries()) {
        await adapter.send({ key: `${number}-${index}`, address, body });
      }
      const text = seen.map((post) => post.text).join("\n");
      const lost = missing(wordsOf(html), text);
      const pinged = seen.flatMap((post) => post.pinged);
      if (lost.length || pinged.length) faults.push({ number, markdown, text, lost, pinged });
    }
    expect(spec.tests.length).toBeGreaterThan(600);
    expect(faults).toEqual([]);
  },
);
