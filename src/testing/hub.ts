import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import type { z } from "zod";
import { type Client, createClient } from "../api/client.ts";
import { loadConfig } from "../config/load.ts";
import type { Config, fileSchema } from "../config/schema.ts";
import { createHub, type HubOptions, type RunningHub } from "../start/hub.ts";
import { type TestClock, testClock } from "./clock.ts";
import { startDiscord } from "./discord/index.ts";
import type { Emulator, Place, Seen, User } from "./emulator.ts";
import { type Script, type ScriptedModel, startModel } from "./model.ts";
import { startSlack } from "./slack/index.ts";
import { startTelegram } from "./telegram/index.ts";
import { until } from "./until.ts";

const EMULATORS = { slack: startSlack, discord: startDiscord, telegram: startTelegram };

export interface TestHubOptions extends Pick<HubOptions, "tools" | "adapters"> {
  /** The path of a config file, or what one would hold. */
  config?: string | z.input<typeof fileSchema>;
  /** The variables that the config file names. Neither `.env` nor the real ones are read. */
  env?: Record<string, string>;
  /** The platform to emulate; Slack by default. */
  platform?: Emulator["platform"];
  /** What every model in the config answers. */
  script?: Script;
}

export interface TestHub {
  hub: RunningHub;
  /** The API, with an admin's token. */
  client: Client;
  model: ScriptedModel;
  /** The platform. Everyone on it may speak. */
  chat: Emulator;
  admin: User;
  clock: TestClock;
  /** Waits for the bot's latest post in a place that holds this text, or matches this pattern. */
  sees(place: Place, wanted: string | RegExp): Promise<Seen>;
  stop(): Promise<void>;
}

/**
 * Starts a real hub on an emulated platform, a scripted model and a store that `stop` deletes.
 * Tools and MCP servers are the real ones.
 *
 * ```ts
 * const { chat, sees, stop } = await startTestHub({ config: "partyline.yaml", script: () => "Hi" });
 * const ann = chat.user("Ann");
 * await sees(chat.say(ann, chat.dm(ann), "Hello").place, "Hi");
 * await stop();
 * ```
 */
export async function startTestHub(options: TestHubOptions = {}): Promise<TestHub> {
  const { platform = "slack", script, tools, adapters } = options;
  const folder = await mkdtemp(join(tmpdir(), "partyline-"));
  const [model, chat] = await Promise.all([startModel(script), EMULATORS[platform]()]);
  const admin = chat.user("Admin");
  const clock = testClock();
  let hub: RunningHub | undefined;

  async function stop() {
    await hub?.stop();
    await Promise.all([model.close(), chat.close()]);
    await rm(folder, { recursive: true, force: true });
  }

  function sees(place: Place, wanted: string | RegExp) {
    const holds = ({ text, streaming }: Seen) =>
      !streaming && (typeof wanted === "string" ? text.includes(wanted) : text.search(wanted) >= 0);
    return until(() => chat.posts(place).findLast(holds)).catch(() => {
      const seen = JSON.stringify(chat.posts(place).map(({ text }) => text));
      throw new Error(`The bot posted nothing with ${wanted} there. It posted: ${seen}`);
    });
  }

  try {
    const config = await configFor(options, folder, {
      PARTYLINE_LOG_LEVEL: "warn",
      PARTYLINE_ADMINS: `${platform}:${admin.id}`,
      PARTYLINE_ALLOW: `${platform}:*`,
      ...options.env,
      ...model.env,
      ...chat.env,
    });
    const running = await createHub({
      config: keptLocal(config, folder, model),
      clock,
      tools,
      adapters,
    });
    hub = running;
    await until(() => running.health().every(({ state }) => state !== "connecting"));
    return { hub, client: createClient(hub), model, chat, admin, clock, sees, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

async function configFor(
  { config = {} }: TestHubOptions,
  cwd: string,
  env: Record<string, string>,
) {
  if (typeof config === "string") {
    return loadConfig({ env: { ...env, PARTYLINE_CONFIG: resolve(config) }, cwd });
  }
  await writeFile(join(cwd, "partyline.yaml"), JSON.stringify(config));
  return { ...(await loadConfig({ env, cwd })), folder: process.cwd() };
}

/** Whatever the config names, no test reaches a real model or store, or takes a fixed port. */
function keptLocal(config: Config, dataDir: string, model: ScriptedModel): Config {
  const endpoint = { baseUrl: model.url, apiKey: model.env.OPENAI_API_KEY };
  const models = Object.entries(config.models).map(([name, it]) => [name, { ...it, ...endpoint }]);
  return {
    ...config,
    models: Object.fromEntries(models),
    dataDir,
    databaseUrl: undefined,
    port: 0,
    webhookPort: 0,
  };
}
