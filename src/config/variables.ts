export type Env = Record<string, string | undefined>;

interface Variable {
  /** Where its value goes in the config. */
  path: string[];
  read?(text: string): unknown;
}

const list = (text: string) => text.split(/[\s,;]+/).filter(Boolean);
const number = (text: string) => (/^\d+$/.test(text) ? Number(text) : text);

/** Every variable that sets something, which is all but `PARTYLINE_CONFIG`. */
export const VARIABLES: Record<string, Variable> = {
  OPENAI_API_KEY: { path: ["models", "default", "apiKey"] },
  OPENAI_BASE_URL: { path: ["models", "default", "baseUrl"] },
  OPENAI_MODEL: { path: ["models", "default", "model"] },
  OPENAI_EMBEDDING_MODEL: { path: ["embeddingModel"] },
  OPENAI_TRANSCRIPTION_MODEL: { path: ["transcriptionModel"] },
  SLACK_BOT_TOKEN: { path: ["slack", "botToken"] },
  SLACK_APP_TOKEN: { path: ["slack", "appToken"] },
  SLACK_SIGNING_SECRET: { path: ["slack", "signingSecret"] },
  SLACK_API_URL: { path: ["slack", "apiUrl"] },
  DISCORD_BOT_TOKEN: { path: ["discord", "botToken"] },
  DISCORD_API_URL: { path: ["discord", "apiUrl"] },
  TELEGRAM_BOT_TOKEN: { path: ["telegram", "botToken"] },
  TELEGRAM_API_ROOT: { path: ["telegram", "apiRoot"] },
  TELEGRAM_WEBHOOK_URL: { path: ["telegram", "webhookUrl"] },
  TELEGRAM_WEBHOOK_SECRET: { path: ["telegram", "webhookSecret"] },
  PARTYLINE_ADMINS: { path: ["admins"], read: list },
  PARTYLINE_ALLOW: { path: ["allow"], read: list },
  PARTYLINE_HOST: { path: ["host"] },
  PARTYLINE_PORT: { path: ["port"], read: number },
  PARTYLINE_TOKEN: { path: ["token"] },
  PARTYLINE_WEBHOOK_HOST: { path: ["webhookHost"] },
  PARTYLINE_WEBHOOK_PORT: { path: ["webhookPort"], read: number },
  PARTYLINE_LOG_LEVEL: { path: ["logLevel"], read: (text) => text.toLowerCase() },
  PARTYLINE_DATA_DIR: { path: ["dataDir"] },
  DATABASE_URL: { path: ["databaseUrl"] },
};

/** A variable's value. An empty one counts as unset. */
export function valueIn(env: Env, name: string): string | undefined {
  return env[name]?.trim() || undefined;
}
