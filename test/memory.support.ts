import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import Database from "better-sqlite3";
import { until } from "../src/testing/index.ts";
import { delta, sse } from "./model.support.ts";
import { sql } from "./support/postgres.ts";
import { world } from "./support/world.ts";

export const isSummary = (asked) => asked.said.includes("[Summarise this chat");
export const turnsOf = (model) => model.requests.filter((asked) => !isSummary(asked));
export const summariesOf = (model) => model.requests.filter(isSummary);
export const lastPrompt = (model) => turnsOf(model).at(-1).prompt;

/** A model that makes the call which a message spells out, as `!tool {"key": 1}`, and repeats nothing. */
export function obedient(asked) {
  if (isSummary(asked)) return "They talked.";
  const [, name, input] = /!(\w+) (\{(?:".*)?\})\n\n/.exec(asked.said) ?? [];
  if (!name || asked.results.length > 0) return "Noted.";
  return { calls: [{ name, input: JSON.parse(input) }] };
}

export const calling = (tool, input) => `!${tool} ${JSON.stringify(input)}`;

/** A hub with that model. A `say` speaks in one place and gives the answer; its `call` gives the result. */
export async function memoryWorld({ config, script = obedient, ...options } = {}) {
  const budgets = { messagesPerMinute: 10_000, ...config?.budgets };
  const it = await world({ script, config: { ...config, budgets }, ...options });

  function speaker(say) {
    async function call(tool, input) {
      await say(calling(tool, input));
      return turnsOf(it.model).at(-1).results.at(-1);
    }
    return Object.assign(say, { call, recall: (query) => call("recall", { query }) });
  }

  return Object.assign(it, {
    /** Someone in a chat, by default in their DM. */
    as(user, place, chat = it.chat) {
      const saying = place && { mention: true };
      const say = async (text) => (await chat.ask(user, place ?? chat.dm(user), text, saying)).text;
      return speaker(say);
    },
    /** A new conversation through the API. */
    async open(user = "ada", agent = "assistant") {
      const conversation = await it.api.open(agent, { user });
      const say = async (text) => (await conversation.ask(text)).content;
      return Object.assign(speaker(say), conversation);
    },
    facts: async (query = "") => (await it.api.get(`/v1/facts?${query}`)).facts,
    /** Moves the clock on until something holds, for the background's sake. */
    inTime: (ms, condition) =>
      until(() => {
        it.clock.advance(ms);
        return condition();
      }),
  });
}

/** Says `count` things, numbered from `from`. */
export async function chatter(say, count, from = 1) {
  for (let n = from; n < from + count; n++) await say(`Report number ${n}.`);
}

/** Every byte that the store holds: SQLite's files, or the rows of PostgreSQL's tables. */
export async function storedText({ folder, env }) {
  if (!env.DATABASE_URL) {
    const data = join(folder, "data");
    const files = readdirSync(data).filter((name) => !name.endsWith(".lock"));
    return files.map((name) => readFileSync(join(data, name), "latin1")).join("\n");
  }
  const tables = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()";
  let text = "";
  for (const { tablename } of await sql(env.DATABASE_URL, tables)) {
    const rows = await sql(env.DATABASE_URL, `SELECT * FROM ${tablename}`);
    text += rows.flatMap(Object.values).join("\n");
  }
  return text;
}

export async function rowsOf({ folder, env }, query) {
  if (env.DATABASE_URL) return sql(env.DATABASE_URL, query);
  const file = new Database(join(folder, "data", "partyline.db"), { readonly: true });
  const rows = file.prepare(query).all();
  file.close();
  return rows;
}

export const erase = (w, identity) =>
  w.api.call("DELETE", `/v1/people/${encodeURIComponent(identity)}`);

/** Wherever the store still holds Zelda's name, or her code word. */
export const leaks = async (w) => (await storedText(w)).match(/.{0,80}(heron|zelda).{0,40}/gi);

const BUSY = `SELECT 1 FROM conversations WHERE run IS NOT NULL
  UNION SELECT 1 FROM inbox WHERE state = 'waiting'
  UNION SELECT 1 FROM outbox WHERE state = 'pending'`;
export const settled = (w) => until(async () => (await rowsOf(w, BUSY)).length === 0);

/** Talks until one more summary has been stored. */
export async function untilSummarised(w, say) {
  const stored = async () =>
    (await rowsOf(w, `SELECT 1 FROM events WHERE body LIKE '%"summarised"%'`)).length;
  const before = await stored();
  for (let n = 1; (await stored()) === before; n++) {
    w.clock.advance(5000);
    await say(`Report number ${n}.`);
  }
}

/** An answer with reasoning that the provider wants back. */
export const reasoned = (reasoning_content, content) => ({
  raw: sse(delta({ reasoning_content }), delta({ content }), delta({}, "stop"), "[DONE]"),
});

/** An answer that ends at the model's output limit. */
export const cutOff = (content) => ({
  raw: sse(delta({ content }), delta({}, "length"), "[DONE]"),
});

/** A model that notes this many facts in one run, a hundred at each step. */
export const noting =
  (count) =>
  ({ results: { length: done } }) => {
    const calls = Array.from({ length: Math.min(100, count - done) }, (_, n) => ({
      name: "remember",
      input: { key: `locker ${(done + n) % 200}`, value: `${done + n}` },
    }));
    return calls.length > 0 ? { calls } : "Done.";
  };
