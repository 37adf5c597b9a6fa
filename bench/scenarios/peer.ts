import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { openChats } from "../chats.ts";
import { measureBot, measureHub } from "../load.ts";
import { reservePort } from "../ports.ts";
import { withRig } from "../rig.ts";
import { ratioOf, type Scenario, type Settings, Skipped } from "../scenario.ts";

const FOLDER = fileURLToPath(new URL("../peer", import.meta.url));

/** Partyline beside Vercel's Chat SDK: the same emulator, model, load and method. */
export const peer: Scenario = async function* (settings) {
  if (spawnSync("redis-server", ["--version"]).error) {
    throw new Skipped("the peer needs redis-server on the PATH");
  }
  const version = install();
  if (!settings.quick) {
    // Neither should meet a cold driver or a cold file cache. Both then start afresh.
    await measureHub({ ...settings, profiles: undefined });
    await measurePeer({ ...settings, quick: true });
  }
  const ours = await measureHub(settings);
  yield { name: "Partyline on Telegram", figures: ours };
  const theirs = await measurePeer(settings);
  yield { name: `Vercel Chat SDK ${version} with Redis`, figures: theirs };
  yield ratioOf("Partyline ÷ Chat SDK", ours, theirs, {
    rate: { atLeast: 3 },
    cpu: { atMost: 1 / 3 },
    p50: { atMost: 1 / 2 },
    idle: { atMost: 0.7 },
    peak: { atMost: 1 / 2 },
    start: { atMost: 1 },
  });
};

/** Redis keeps its defaults, so it syncs nothing, and is up before the clock starts. */
function measurePeer(settings: Settings) {
  return withRig(settings, {}, async (rig) => {
    const port = await reservePort();
    const redis = rig.run(["redis-server", "--bind", "127.0.0.1", "--port", port]);
    await rig.watch(redis.prints(/Ready to accept connections/));
    const env = { REDIS_URL: `redis://127.0.0.1:${port}`, NODE_ENV: "production" };
    const start = async () => rig.run([settings.node, join(FOLDER, "bot.js")], env);
    return measureBot(rig, await openChats(rig, "telegram"), { start });
  });
}

/** Installs the peer from its own lockfile on first use, and gives its version. */
function install(): string {
  const manifest = join(FOLDER, "node_modules/chat/package.json");
  if (!existsSync(manifest)) {
    execFileSync("npm", ["ci", "--ignore-scripts"], { cwd: FOLDER, stdio: ["ignore", 2, 2] });
  }
  return JSON.parse(readFileSync(manifest, "utf8")).version;
}
