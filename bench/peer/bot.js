// Vercel's Chat SDK at its fastest: no queue, one copy of the history, and the reply posted once
// as plain text, with no preview and no Markdown to convert.
import { createOpenAI } from "@ai-sdk/openai";
import { createRedisState } from "@chat-adapter/state-redis";
import { createTelegramAdapter } from "@chat-adapter/telegram";
import { streamText } from "ai";
import { Chat } from "chat";

const model = createOpenAI().chat(process.env.OPENAI_MODEL);
const telegram = createTelegramAdapter({
  mode: "polling",
  apiUrl: process.env.TELEGRAM_API_ROOT,
  persistThreadHistory: false,
});
const bot = new Chat({
  userName: "peer",
  adapters: { telegram },
  state: createRedisState(),
  concurrency: "drop",
  history: { user: { identity: ({ author }) => author.userId } },
  logger: "warn",
});

bot.onDirectMessage(async (thread, message) => {
  const { userKey } = message;
  await bot.history.user.append(thread, message);
  const past = await bot.history.user.list({ userKey, limit: 20 });
  const { text } = streamText({
    model,
    system: "You are a helpful assistant.",
    messages: past.map(({ role, text }) => ({ role, content: text })),
  });
  const answer = await text;
  await thread.post(answer);
  await bot.history.user.append(thread, { role: "assistant", text: answer }, { userKey });
});

await bot.initialize();
