import type { Config } from "../config/schema.ts";
import { HubError, type Usage } from "../protocol/index.ts";

type Models = Pick<Config, "models">;
type Entry = Config["models"][string];

const OPENAI = "https://api.openai.com/v1";

/** One model at one endpoint, with all that its entry left out filled in. */
export interface Target extends Entry {
  model: string;
  baseUrl: string;
  api: "responses" | "chat";
  host: string;
  /** Marks the vendor data that this model made, which no other may be sent. */
  provider: string;
  /** Where its settings are, in the words that an error uses. */
  settings: Record<"model" | "baseUrl" | "apiKey" | "entry", string>;
}

/** What to set before the model of that name can answer, or nothing when it is ready. */
export function whatToSet(config: Models, name = "default"): string | undefined {
  const found = resolve(config, name);
  return typeof found === "string" ? found : undefined;
}

/** The model of that name: an entry under `models`, or else an id at the default endpoint. */
export function targetOf(config: Models, name: string): Target {
  const found = resolve(config, name);
  if (typeof found === "string") throw new HubError("model_not_configured", found);
  return found;
}

function resolve({ models }: Models, name: string): Target | string {
  const shared = models.default ?? {};
  const entry = (Object.hasOwn(models, name) && models[name]) || {};
  const baseUrl = tidy(entry.baseUrl ?? shared.baseUrl);
  // The default key belongs to the default endpoint, and goes nowhere else.
  const inherited = baseUrl === tidy(shared.baseUrl) ? shared : {};
  const apiKey = (entry.apiKey || inherited.apiKey)?.trim();
  const model = entry.model || (name === "default" ? undefined : name);
  const { host, hostname, pathname } = new URL(baseUrl);
  const atOpenAi = /(^|\.)api\.openai\.com$/.test(hostname);
  const own = name !== "default";
  const settings = {
    entry: `models.${name}`,
    model: own ? `the model id "${model}" in the config` : "OPENAI_MODEL",
    baseUrl: own && entry.baseUrl ? `models.${name}.baseUrl` : "OPENAI_BASE_URL",
    apiKey:
      own && (entry.apiKey || inherited !== shared) ? `models.${name}.apiKey` : "OPENAI_API_KEY",
  };

  if (apiKey && /[^ -~]/.test(apiKey)) {
    return `${settings.apiKey} holds a character that no key has. Copy the key again.`;
  }
  const keyless = atOpenAi && !apiKey;
  if (keyless || !model) {
    const missing = [
      keyless && `${settings.apiKey} (or ${settings.baseUrl}, for a server that needs no key)`,
      !model && "OPENAI_MODEL (the provider's id for the model)",
    ];
    const subject = own ? `The model "${name}" is not configured` : "No model is configured";
    return `${subject}. Set ${missing.filter(Boolean).join(" and ")}, then restart. Variables can go in .env.`;
  }

  const api = entry.api ?? inherited.api ?? (atOpenAi ? "responses" : "chat");
  const outputTokensField =
    entry.outputTokensField ??
    inherited.outputTokensField ??
    (atOpenAi ? "max_completion_tokens" : "max_tokens");
  const provider = `${api} ${host}${pathname} ${model}`;
  return { ...entry, model, baseUrl, apiKey, api, outputTokensField, host, provider, settings };
}

function tidy(baseUrl = OPENAI): string {
  return baseUrl.replace(/\/+$/, "");
}

/** Token counts with what they cost at the target's price. */
export function priced({ price }: Target, { input, cached, output }: Omit<Usage, "cost">): Usage {
  const perMillion = price
    ? (input - cached) * price.input +
      cached * (price.cached ?? price.input) +
      output * price.output
    : 0;
  return { input, cached, output, cost: perMillion / 1e6 };
}
