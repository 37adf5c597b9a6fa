import { chmodSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { init } from "../src/cli/setup/init.ts";
import { loadConfig } from "../src/config/load.ts";
import { fakeTerminal, finished } from "./cli.support.ts";
import { PLATFORMS, surroundings } from "./support/world.ts";

const DOWN = "\x1b[B";
const CLEAR = "\x15";

const script = ({ last }) =>
  last.role === "tool" ? "Sunny" : { calls: [{ name: "get_weather", input: { city: "Oslo" } }] };

/** Starts `init` with only the emulators' addresses in its environment. */
async function begin(files = {}) {
  const it = await surroundings({ platforms: PLATFORMS, script });
  const file = (name) => join(it.folder, name);
  for (const [name, text] of Object.entries(files)) {
    writeFileSync(file(name), text.replace("MODEL_URL", it.model.url));
    chmodSync(file(name), 0o644);
  }
  const { SLACK_API_URL, DISCORD_API_URL, TELEGRAM_API_ROOT } = it.env;
  const screen = fakeTerminal();
  const env = { SLACK_API_URL, DISCORD_API_URL, TELEGRAM_API_ROOT };
  const done = init({ cwd: it.folder, env, terminal: screen.terminal });
  async function answer(question, keys) {
    await screen.shows(question);
    screen.type(keys);
  }
  const read = (name) => readFileSync(file(name), "utf8");
  const mode = (name) => statSync(file(name)).mode & 0o777;
  return { ...it, screen, done, answer, read, mode };
}

test("sets up a model and three platforms, checking each token and showing none", async () => {
  const { env, answer, screen, done, folder, mode, discord } = await begin();
  await answer("Base URL", `${env.OPENAI_BASE_URL}\r`);
  await answer("API key", `${env.OPENAI_API_KEY}\r`);
  await answer("The model's id", "scripted\r");
  await screen.shows("scripted answers and calls tools");
  await answer("Which platforms", ` ${DOWN} ${DOWN} \r`);
  await screen.shows("socket_mode_enabled: true");
  await answer("app-level token (xapp-)", `${env.SLACK_APP_TOKEN}\r`);
  await answer("bot token (xoxb-)", `${env.SLACK_BOT_TOKEN}\r`);
  await screen.shows("opens Socket Mode");
  await answer("Discord bot token", `${env.DISCORD_BOT_TOKEN}\r`);
  await screen.shows(`https://discord.com/oauth2/authorize?client_id=${discord.bot.id}`);
  await answer("Telegram bot token", "1:a-wrong-token\r");
  await screen.shows("TELEGRAM_BOT_TOKEN");
  await answer("What now?", "\r");
  await answer("Telegram bot token", ` ${env.TELEGRAM_BOT_TOKEN} \r`);
  await screen.shows("Telegram knows the token");
  const instructions = `Say: "yes" # and $\{PRICE}`;
  await answer("What should the agent do?", `${instructions}\r`);
  await answer("time zone", `${CLEAR}Mars\r`);
  await answer("Europe/Berlin", `${CLEAR}Asia/Tokyo\r`);
  await done;

  expect(await loadConfig({ env: {}, cwd: folder })).toMatchObject({
    timezone: "Asia/Tokyo",
    agents: { assistant: { instructions } },
    models: { default: { apiKey: env.OPENAI_API_KEY, model: "scripted" } },
    slack: { botToken: env.SLACK_BOT_TOKEN, appToken: env.SLACK_APP_TOKEN },
    discord: { botToken: env.DISCORD_BOT_TOKEN },
    telegram: { botToken: env.TELEGRAM_BOT_TOKEN },
  });
  expect(mode(".env")).toBe(0o600);
  for (const [name, secret] of Object.entries(env))
    if (/_(TOKEN|KEY)$/.test(name)) expect(screen.raw).not.toContain(secret);
});

const OWN = {
  ".env": "# Mine\r\nOTHER=1\r\nexport OPENAI_MODEL=old\r\nOPENAI_BASE_URL=MODEL_URL",
  "partyline.yaml": "# Mine\nagents: { mine: {} }\n",
};

test("leaves a person's files alone unless they say otherwise", async () => {
  const { answer, done, read, model, screen } = await begin(OWN);
  await answer("Update .env?", "\r");
  await answer("Replace partyline.yaml?", "\r");
  await done;
  await screen.shows("Nothing was changed");
  expect(read(".env")).toBe(OWN[".env"].replace("MODEL_URL", model.url));
  expect(read("partyline.yaml")).toBe(OWN["partyline.yaml"]);
});

test("updates only what was answered in .env, and closes it to others", async () => {
  const { answer, done, read, mode, model } = await begin(OWN);
  await answer("Update .env?", "y");
  await answer("Base URL", "\r");
  await answer("API key", "\r");
  await answer("The model's id", `${CLEAR}new#1$&\r`);
  await answer("Which platforms", `${DOWN} \r`);
  await answer("Discord bot token", "wrong\r");
  await answer("What now?", `${DOWN.repeat(3)}\r`);
  await answer("Replace partyline.yaml?", "n");
  await done;
  expect(read(".env")).toBe(
    `# Mine\nOTHER=1\nexport OPENAI_MODEL="new#1$&"\nOPENAI_BASE_URL=${model.url}\n`,
  );
  expect(mode(".env")).toBe(0o600);
});

test("writes nothing after Ctrl-C, or without a terminal", async () => {
  const it = await begin();
  await it.answer("Base URL", `${it.model.url}\r`);
  await it.answer("API key", "\x03");
  await expect(it.done).rejects.toMatchObject({ code: "interrupted" });
  const { code, stderr } = await finished(it, ["init"]);
  expect([code, stderr]).toEqual([2, expect.stringContaining("needs a terminal")]);
  expect(readdirSync(it.folder)).toEqual([]);
});

test("prints a Slack manifest with the hub's commands", async () => {
  const { stdout } = await finished(await surroundings(), ["slack-manifest", "--name", "Desk"]);
  const { features } = parse(stdout);
  expect(features.bot_user.display_name).toBe("Desk");
  expect(features.slash_commands.map(({ command }) => command)).toContain("/new");
});
