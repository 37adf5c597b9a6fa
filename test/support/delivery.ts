import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setImmediate as turn } from "node:timers/promises";
import { onTestFinished, vi } from "vitest";
import { createDelivery } from "../../src/hub/delivery/index.ts";
import { openNetwork } from "../../src/net/network.ts";
import { openSqlite } from "../../src/store/sqlite.ts";
import { testClock } from "../../src/testing/clock.ts";

export const PLATFORMS = ["slack", "discord", "telegram"];
export const SECRET = "sk-live-0123456789abcdef";

const STARTERS = {
  slack: async () => (await import("../../src/testing/slack/index.ts")).startSlack,
  discord: async () => (await import("../../src/testing/discord/index.ts")).startDiscord,
  telegram: async () => (await import("../../src/testing/telegram/index.ts")).startTelegram,
};

const OPTIONS = {
  slack: (env) => ({
    botToken: env.SLACK_BOT_TOKEN,
    appToken: env.SLACK_APP_TOKEN,
    apiUrl: env.SLACK_API_URL,
  }),
  discord: (env) => ({ botToken: env.DISCORD_BOT_TOKEN, apiUrl: env.DISCORD_API_URL }),
  telegram: (env) => ({ botToken: env.TELEGRAM_BOT_TOKEN, apiRoot: env.TELEGRAM_API_ROOT }),
};

/** So many numbered words, in paragraphs. */
export function essay(count, stem = "word") {
  const words = Array.from({ length: count }, (_, n) => `${stem}${"abcdefghij"[n % 10]}${n}`);
  return words.map((word, n) => word + (n % 40 === 39 ? "\n\n" : " ")).join("");
}

export const wordsOf = (text) => text.split(/\s+/).filter(Boolean);
export const wordsIn = (posts) => posts.flatMap((post) => wordsOf(post.text));

/**
 * Delivery on a real store and a real adapter, against that platform's emulator. Both sides share a
 * faked date, which moves only in `until` and `pass`, and only while no call is under way.
 */
export async function startRig(platform, { rateLimits = false, capabilities = {} } = {}) {
  vi.useFakeTimers({ toFake: ["Date"] });
  const { createAdapter } = await import(`../../adapters/${platform}/index.ts`);
  const emulator = await (await STARTERS[platform]())({ rateLimits });
  const folder = mkdtempSync(join(tmpdir(), "partyline-delivery-"));
  const network = await openNetwork();
  const clock = testClock();
  const errors = [];
  const log = { debug() {}, info() {}, warn() {}, error: (_, line) => errors.push(line) };
  const user = emulator.user("Ada");
  const requester = { platform, id: user.id, name: user.name, team: "T0PARTY" };
  const settled = [];
  const moved = [];
  let busy = { calls: 0 };

  function watched(adapter, count) {
    const copy = { ...adapter, capabilities: { ...adapter.capabilities, ...capabilities } };
    for (const name of ["send", "edit", "remove", "locate", "find", "stream", "typing"]) {
      if (!adapter[name]) continue;
      copy[name] = (...args) => {
        count.calls++;
        return adapter[name](...args).finally(() => count.calls--);
      };
    }
    return copy;
  }

  function node(db) {
    const adapter = createAdapter(OPTIONS[platform](emulator.env), { network, clock, log });
    const delivery = createDelivery({
      db,
      adapters: new Map([[platform, watched(adapter, busy)]]),
      clock,
      log,
      limits: { deliveryHours: 1 },
      redact: (text) => text.replaceAll(SECRET, "[secret]"),
      async onSettled(tx, letter, outcome) {
        await rig.beforeSettled?.();
        tx.afterCommit(() => settled.push({ letter, ...outcome }));
      },
      async onMoved(tx, address, channel) {
        tx.afterCommit(() => moved.push({ from: address.channel, to: channel }));
      },
    });
    return { adapter, delivery, db };
  }

  async function boot() {
    busy = { calls: 0 };
    Object.assign(rig, node(await openSqlite(folder, clock)));
    await rig.delivery.start();
  }

  function skip(ms) {
    vi.setSystemTime(Date.now() + ms);
    clock.advance(0);
  }

  async function quiet() {
    await new Promise((resolve) => setTimeout(resolve, 1));
    for (let turns = 0; turns < 3; turns++) await turn();
    return busy.calls === 0;
  }

  const rig = {
    emulator,
    wire: emulator.wire,
    user,
    requester,
    settled,
    moved,
    errors,
    skip,

    /** A new place in which previews take the given form, or else a new channel. */
    async chat(dm = false) {
      const channel = dm ? emulator.dm(emulator.user("Bo")) : emulator.channel("general");
      const place = platform === "slack" ? emulator.thread(channel) : channel;
      return { place, address: await rig.addressOf(place, dm) };
    },
    async addressOf(place, dm = false) {
      rig.account ??= (await rig.adapter.locate({ user: user.id })).account;
      return { platform, account: rig.account, dm, ...place };
    },

    post: (letter) => rig.db.transact((tx) => rig.delivery.post(tx, { requester, ...letter })),
    /** Posts a letter and gives its outcome. */
    async deliver(letter, step) {
      return rig.outcomeOf(await rig.post(letter), step);
    },
    outcomeOf: (id, step) => rig.until(() => settled.find(({ letter }) => letter.id === id), step),

    /** A preview, and the way that the hub ends it. */
    run(address, { id = `run_${Math.random().toString(36).slice(2)}`, ...rest } = {}) {
      const request = { run: id, conversation: "c1", address, requester, ...rest };
      const preview = rig.delivery.preview(request);
      async function end(text, more) {
        await rig.post({ id, run: id, conversation: "c1", to: address, text, ...rest, ...more });
        preview.close();
        return id;
      }
      return { ...preview, id, end, finish: async (...args) => rig.outcomeOf(await end(...args)) };
    },

    async until(probe, step = 100) {
      const deadline = performance.now() + 20_000;
      for (;;) {
        const idle = await quiet();
        const found = await probe();
        if (found) return found;
        if (performance.now() > deadline) throw new Error(`Waited in vain for: ${probe}`);
        if (idle) skip(step);
      }
    },
    async pass(ms, step = 100) {
      const end = Date.now() + ms;
      await rig.until(() => Date.now() >= end && busy.calls === 0, step);
    },
    calls: (...kinds) => emulator.wire.calls.filter(({ kind }) => kinds.includes(kind)),

    /** Nothing more is stored, as after a SIGKILL, and a new process starts on the same store. */
    async crash() {
      await rig.db.close();
      void rig.delivery.stop();
      await boot();
    },
    /** Another live node on the same store. */
    async join(name) {
      await rig.db.transact((tx) => tx.run("INSERT INTO nodes VALUES (?, 0)", name));
      const other = node({ ...rig.db, node: name });
      await other.delivery.start();
      onTestFinished(() => other.delivery.stop());
      return {
        ...other,
        post: (letter) => rig.db.transact((tx) => other.delivery.post(tx, letter)),
      };
    },
    /** The store gives this node up for dead. */
    bury: (name) =>
      rig.db.transact(async (tx) => {
        await tx.run("DELETE FROM nodes WHERE id = ?", name);
        tx.notify({ type: "outbox" });
      }),
  };

  await boot();
  onTestFinished(async () => {
    const stopped = rig.delivery.stop();
    await emulator.close();
    await stopped;
    await rig.db.close();
    network.close();
    rmSync(folder, { recursive: true });
    vi.useRealTimers();
  });
  return rig;
}
