import { statSync } from "node:fs";
import { ApiError, createClient } from "../../api/client.ts";
import type { Config } from "../../config/schema.ts";
import { redactor, secretsOf } from "../../config/secrets.ts";
import { createModel } from "../../model/index.ts";
import {
  type Finding,
  type Model,
  type PromptMessage,
  reasonOf,
  type Surroundings,
} from "../../protocol/index.ts";
import { configuredAdapters } from "../../start/adapters.ts";
import { urlOf } from "../../start/listen.ts";
import { knownToken } from "../../start/token.ts";
import { rehearse } from "./rehearsal.ts";

export const PLATFORMS = ["slack", "discord", "telegram"] as const;
export const PLATFORM_NAMES = { slack: "Slack", discord: "Discord", telegram: "Telegram" };
export type Platform = (typeof PLATFORMS)[number];

const MODEL_SECONDS = 120;

const ok = (message: string): Finding => ({ level: "ok", message });
const warning = (message: string): Finding => ({ level: "warning", message });
const fault = (message: string): Finding => ({ level: "fault", message });

/** A check's findings, with whatever it threw as a fault, and without any secret. */
export async function findingsOf(config: Config, check: Promise<Finding[]>): Promise<Finding[]> {
  const { redact } = redactor(secretsOf(config));
  const findings = await check.catch((error) => [fault(reasonOf(error))]);
  return findings.map(({ level, message }) => ({ level, message: redact(message) }));
}

/** What a config that has loaded may still have wrong. */
export async function checkSetUp(config: Config): Promise<Finding[]> {
  const findings = [ok(`It is valid. Agents: ${Object.keys(config.agents).join(", ")}.`)];
  const mode = statSync(".env", { throwIfNoEntry: false })?.mode ?? 0;
  if (mode & 0o077 && process.platform !== "win32")
    findings.push(warning("Other users of this machine can read .env. Run: chmod 600 .env"));
  if (!PLATFORMS.some((platform) => config[platform]))
    findings.push(warning("No platform is on. Run `partyline init` to add one."));
  const proxies = Object.keys(process.env).filter(
    (name) => /^(https?|all)_proxy$/i.test(name) && process.env[name],
  );
  if (proxies.length > 0)
    findings.push(ok(`Traffic, these checks included, follows ${proxies.join(" and ")}.`));
  return findings;
}

/** Asks a running hub what only it knows: whether messages are arriving. */
export async function checkHub(config: Config): Promise<Finding[]> {
  if (config.port === 0) return [ok("The port is chosen at start, so no hub was looked for.")];
  const url = urlOf(config);
  try {
    const hub = createClient({ url, token: knownToken(config) ?? "" });
    const { adapters, store } = await hub.health({ timeoutMs: 5000 });
    if (!adapters) {
      const fix = "If it is another hub, set PARTYLINE_PORT to a free port. Otherwise restart it.";
      return [warning(`Something at ${url} does not take this folder's token. ${fix}`)];
    }
    const findings = [ok(`It is running at ${url}.`)];
    if (!store) findings.push(fault("It cannot write to its store. Its log has the cause."));
    for (const { platform, state, problem = "" } of adapters) {
      if (state === "up") findings.push(ok(`It is receiving from ${platform}.`));
      else if (state === "connecting") findings.push(warning(`It is connecting to ${platform}.`));
      else if (state === "down") findings.push(fault(`It keeps trying ${platform}: ${problem}`));
      else findings.push(fault(`It gave up on ${platform}: ${problem} Then restart the hub.`));
    }
    return findings;
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    if (error.code === "unreachable") return [ok(`None is running at ${url}.`)];
    if (error.code === "starting") return [warning(error.message)];
    return [fault(`${error.message} If another program has the port, set PARTYLINE_PORT.`)];
  }
}

/** Tries each model that an agent may come to use, alone, so that no fallback hides a fault. */
export async function checkModels(config: Config, surroundings: Surroundings): Promise<Finding[]> {
  const used = Object.values(config.agents).map(({ model = "default" }) => model);
  const names = new Set(used.flatMap((name) => [name, ...(config.models[name]?.fallbacks ?? [])]));
  const models = Object.fromEntries(
    Object.entries(config.models).map(([name, entry]) => [name, { ...entry, fallbacks: [] }]),
  );
  const model = createModel({ ...config, models }, surroundings);
  const signal = AbortSignal.timeout(MODEL_SECONDS * 1000);
  const failed = (name: string) => (error: unknown) =>
    fault(
      signal.aborted
        ? `The model "${name}" took over ${MODEL_SECONDS} seconds. Check its server, or choose a quicker one.`
        : reasonOf(error),
    );
  const checks = [...names].map((name) => tryToolCall(model, name, signal).catch(failed(name)));
  const { embeddingModel = "" } = config;
  const embedding = model.embed?.(["Partyline"], signal);
  if (embedding)
    checks.push(embedding.then(() => ok(`${embeddingModel} embeds text.`), failed(embeddingModel)));
  return Promise.all(checks);
}

/** A whole round, since some servers make a call and then refuse its result. */
async function tryToolCall(model: Model, name: string, signal: AbortSignal): Promise<Finding> {
  const tool = {
    name: "get_weather",
    description: "Today's weather in a city",
    parameters: { type: "object", properties: { city: { type: "string" } }, required: ["city"] },
  };
  const messages: PromptMessage[] = [
    { role: "user", content: "Call get_weather for Oslo, then tell me the result in a few words." },
  ];
  const request = { model: name, messages, tools: [tool], signal };
  const { model: id, text, calls, vendor } = await model.complete(request);
  if (!calls.some((call) => call.name === tool.name && /oslo/i.test(call.arguments))) {
    const fix = "Turn on tool calling in the server, or choose a model that has it.";
    return fault(`${id} answers, but did not call the tool that it was asked to. ${fix}`);
  }
  messages.push({ role: "assistant", content: text, calls, vendor });
  for (const call of calls) messages.push({ role: "tool", callId: call.id, content: "Sunny" });
  await model.complete(request);
  return ok(`${id} answers and calls tools.`);
}

/** Loads the tool modules, and connects to each MCP server. */
export function checkTools(config: Config, surroundings: Surroundings): Promise<Finding[]> {
  return rehearse(config, surroundings, async ({ toolbox }) => {
    await toolbox.settled();
    const counts = Object.keys(config.agents).map((it) => `${it} ${toolbox.toolsOf(it).length}`);
    return [ok(`Tools by agent: ${counts.join(", ")}.`), ...toolbox.status().findings];
  });
}

export async function checkPlatform(
  platform: Platform,
  config: Config,
  surroundings: Surroundings,
): Promise<Finding[]> {
  const adapters = await configuredAdapters(config, surroundings);
  return (await adapters.find((adapter) => adapter.platform === platform)?.check?.()) ?? [];
}
