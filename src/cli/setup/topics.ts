import type { Platform } from "./checks.ts";

export interface Question {
  variable: string;
  message: string;
  secret?: true;
  optional?: true;
}

/** One thing to set up. Its variables are those that start with `prefix`. */
interface Topic {
  prefix: string;
  steps: string[];
  questions: Question[];
}

export const TOPICS: Record<"model" | Platform, Topic> = {
  model: {
    prefix: "OPENAI_",
    steps: [
      "The model can be OpenAI's, or on any compatible server: http://localhost:11434/v1, say.",
    ],
    questions: [
      { variable: "OPENAI_BASE_URL", message: "Base URL (empty for OpenAI)", optional: true },
      { variable: "OPENAI_API_KEY", message: "API key, if any", secret: true, optional: true },
      { variable: "OPENAI_MODEL", message: "The model's id" },
    ],
  },
  slack: {
    prefix: "SLACK_",
    steps: [
      "1. At https://api.slack.com/apps, create an app from the manifest above.",
      "2. Under Basic Information, generate an app-level token with the scope connections:write.",
      "3. Install the app to the workspace, and copy the Bot User OAuth Token.",
    ],
    questions: [
      { variable: "SLACK_APP_TOKEN", message: "Slack app-level token (xapp-)", secret: true },
      { variable: "SLACK_BOT_TOKEN", message: "Slack bot token (xoxb-)", secret: true },
    ],
  },
  discord: {
    prefix: "DISCORD_",
    steps: [
      "1. Create an application at https://discord.com/developers/applications.",
      "2. Under Bot, turn on Message Content Intent, then reset the token and copy it.",
    ],
    questions: [{ variable: "DISCORD_BOT_TOKEN", message: "Discord bot token", secret: true }],
  },
  telegram: {
    prefix: "TELEGRAM_",
    steps: ["Send /newbot to https://t.me/BotFather, and copy the token."],
    questions: [{ variable: "TELEGRAM_BOT_TOKEN", message: "Telegram bot token", secret: true }],
  },
};
