import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { stringify } from "yaml";
import { createHub, loadConfig } from "../../src/index.ts";
import {
  startDiscord,
  startModel,
  startSlack,
  startTelegram,
  testClock,
  until,
} from "../../src/testing/index.ts";
import { apiAt } from "./api.ts";
import { freshDatabase, POSTGRES } from "./postgres.ts";

const EMULATORS = { slack: startSlack, discord: startDiscord, telegram: startTelegram };
export const PLATFORMS = Object.keys(EMULATORS);
export const TOKEN = "test-admin-token-5d1c";

/**
 * Everything around a hub: a folder, a scripted model and emulators. On each platform, `admin` is
 * the hub's admin and everyone may speak, unless `closed` is set. All is cleaned up after the test.
 * With TEST_DATABASE_URL set, the store is a schema of its own there. `env: { DATABASE_URL: "" }`
 * keeps a test on SQLite.
 */
export async function surroundings({ platforms = [], script, config, env, closed, emulator } = {}) {
  const folder = mkdtempSync(join(tmpdir(), "partyline-"));
  const model = await startModel(script);
  const chats = {};
  for (const platform of platforms) chats[platform] = chatOn(await EMULATORS[platform](emulator));
  onTestFinished(async () => {
    await Promise.all([model, ...Object.values(chats)].map((server) => server.close()));
    rmSync(folder, { recursive: true, force: true });
  });
  if (config) writeFileSync(join(folder, "partyline.yaml"), stringify(config));
  const access = closed || {
    PARTYLINE_ADMINS: platforms.map((name) => `${name}:${chats[name].admin.id}`).join(","),
    PARTYLINE_ALLOW: platforms.map((name) => `${name}:*`).join(","),
  };
  const variables = Object.assign(
    POSTGRES && env?.DATABASE_URL === undefined ? { DATABASE_URL: await freshDatabase() } : {},
    { PARTYLINE_PORT: "0", PARTYLINE_TOKEN: TOKEN, PARTYLINE_LOG_LEVEL: "silent", ...model.env },
    ...Object.values(chats).map((chat) => chat.env),
    access,
    env,
  );
  return { folder, model, env: variables, ...chats, chat: chats[platforms[0]] };
}

/** A hub in this process, on a clock that the test can move. `chat` is the first platform. */
export async function world({ tools, adapters, now, ...options } = {}) {
  const around = await surroundings(options);
  const clock = testClock(now);
  const it = {
    ...around,
    clock,
    async start() {
      const config = await loadConfig({ env: { ...around.env }, cwd: around.folder });
      it.hub = await createHub({ config, clock, tools, adapters });
      it.api = apiAt(it.hub.url, TOKEN);
      await until(() => it.hub.health().every(({ state }) => state !== "connecting"));
    },
    async restart() {
      await it.stop();
      await it.start();
    },
    /** Does not wait for runs to finish by themselves. */
    async stop() {
      const stopping = it.hub?.stop();
      const hurry = setInterval(() => clock.advance(2000), 200);
      await stopping;
      clearInterval(hurry);
    },
  };
  onTestFinished(it.stop);
  await it.start();
  return it;
}

/** An emulator, with the ways in which tests wait for the bot. */
function chatOn(emulator) {
  const matches = (post, wanted) =>
    !post.streaming && (wanted.test ? wanted.test(post.text) : post.text.includes(wanted));
  const chat = {
    admin: emulator.user("Admin"),
    /** Waits for a post in that place which holds the text, or matches the pattern. */
    sees: (place, wanted) =>
      until(() => emulator.posts(place).findLast((post) => matches(post, wanted))).catch(() => {
        const seen = JSON.stringify(emulator.posts().map((post) => [post.place, post.text]));
        throw new Error(`No post with ${wanted} in ${JSON.stringify(place)}. Seen: ${seen}`);
      }),
    /** Says something, and waits for the next post where its answer belongs. */
    async ask(user, place, text, saying) {
      const before = new Set(emulator.posts().map(({ id, place }) => `${place.channel} ${id}`));
      const said = emulator.say(user, place, text, saying);
      return until(() =>
        emulator
          .posts(said.place)
          .find(({ id, place, streaming }) => !streaming && !before.has(`${place.channel} ${id}`)),
      );
    },
  };
  return Object.assign(emulator, chat);
}

/** A promise that the test settles, to hold a model or a tool at some point. */
export function latch() {
  let open;
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  return Object.assign(opened, { open });
}
