import { dirname, join, resolve } from "node:path";
import { checkSettings } from "./check.ts";
import { parseEnvFile } from "./env-file.ts";
import { invalidConfig, keyOf, type Path } from "./problems.ts";
import type { Config } from "./schema.ts";
import { secretsAmong } from "./secrets.ts";
import { readTextFile } from "./text-file.ts";
import { type Env, VARIABLES, valueIn } from "./variables.ts";
import type { ConfigFile } from "./yaml-file.ts";

/**
 * Reads `.env`, the variables and the config file. What `.env` adds is written into `env`, so pass
 * `process.env` for proxies and tool modules to see it. Throws one `invalid_config` error that
 * lists every problem with its place.
 */
export async function loadConfig({ env, cwd }: { env: Env; cwd: string }): Promise<Config> {
  const dotenv = parseEnvFile((await readTextFile(join(cwd, ".env"), ".env")) ?? "");
  const places = new Map<string, string>();
  for (const [name, { value, line }] of dotenv.variables) {
    if (valueIn(env, name)) continue;
    env[name] = value;
    places.set(name, `.env:${line} ${name}`);
  }

  const named = valueIn(env, "PARTYLINE_CONFIG");
  const path = resolve(cwd, named ?? "partyline.yaml");
  const file = await readConfigFile(path, named, env);
  const settings = file?.settings ?? {};
  const fromFile = structuredClone(settings);
  for (const [name, variable] of Object.entries(VARIABLES)) {
    const text = valueIn(env, name);
    if (text) fill(settings, variable.path, variable.read?.(text) ?? text);
  }
  // The bot token is the switch: without it, a platform's other variables mean nothing.
  for (const platform of ["slack", "discord", "telegram"]) {
    if (!holds(settings, [platform, "botToken"])) delete settings[platform];
  }

  function placeOf(at: Path) {
    const found = Object.entries(VARIABLES).find(([, { path }]) =>
      path.every((step, i) => step === at[i]),
    );
    if (!found || holds(fromFile, at)) return file?.placeOf(at) ?? keyOf(at);
    const [name] = found;
    const entry = at.at(-1);
    return `${places.get(name) ?? name}${typeof entry === "number" ? `, entry ${entry + 1}` : ""}`;
  }

  const problems = [...dotenv.problems, ...(file?.problems ?? [])];
  if (!settings.slack && valueIn(env, "SLACK_APP_TOKEN")?.startsWith("xoxb-")) {
    problems.push(
      `${placeOf(["slack", "appToken"])}: this is a bot token; move it to SLACK_BOT_TOKEN`,
    );
  }
  const config = checkSettings(settings, placeOf, problems);
  return {
    ...config,
    folder: dirname(path),
    dataDir: resolve(cwd, config.dataDir),
    secrets: secretsAmong(env),
  };
}

async function readConfigFile(
  path: string,
  named: string | undefined,
  env: Env,
): Promise<ConfigFile | undefined> {
  const name = named ?? "partyline.yaml";
  const text = await readTextFile(path, name);
  if (text !== undefined) return (await import("./yaml-file.ts")).parseConfigFile(text, name, env);
  if (named) throw invalidConfig([`PARTYLINE_CONFIG: there is no file ${path}; correct the path`]);
  if ((await readTextFile(join(dirname(path), "partyline.yml"), "partyline.yml")) !== undefined) {
    throw invalidConfig(["partyline.yml: rename it to partyline.yaml, or set PARTYLINE_CONFIG"]);
  }
  return undefined;
}

function isSection(value: unknown): value is Record<PropertyKey, unknown> {
  return typeof value === "object" && value !== null;
}

function holds(value: unknown, [step, ...rest]: Path): boolean {
  return step === undefined ? value !== undefined : isSection(value) && holds(value[step], rest);
}

/** Sets a value unless the file has set it. */
function fill(section: unknown, [step, ...rest]: Path, value: unknown): void {
  if (step === undefined || !isSection(section)) return;
  section[step] ??= rest.length > 0 ? {} : value;
  fill(section[step], rest, value);
}
