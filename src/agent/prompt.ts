import {
  type Event,
  estimateTokens,
  type PromptMessage,
  type PromptPart,
  type ToolSpec,
} from "../protocol/index.ts";
import type { RunContext, Setting } from "./context.ts";
import { type Exchange, exchangesOf, type Line, shorten, tokensOf } from "./exchanges.ts";
import { localTime } from "./time.ts";

/** Summaries keep the window near 20 messages. This holds when they fall behind. */
const MOST_MESSAGES = 40;
/** An image stays in view for its own exchange and the next, for a follow-up question. */
const IMAGE_EXCHANGES = 2;
const CLOSING = "\n\n[This is your last step. Call no tool: answer with what you have.]";

/**
 * The instructions, the background, as many recent whole exchanges as fit, and the time. What
 * changes most comes last, so that providers can cache the rest. The same log and setting always
 * give the same prompt.
 */
export async function buildPrompt(
  log: readonly Event[],
  setting: Setting,
  image: RunContext["image"],
): Promise<{ messages: PromptMessage[]; from: number; tokens: number }> {
  const { aside = "" } = setting;
  const fixed = openingTokens(setting) + estimateTokens(aside);
  const exchanges = select(exchangesOf(log), setting.tokens - fixed);
  const lines = exchanges.flatMap((exchange, index) => {
    const inView = index >= exchanges.length - IMAGE_EXCHANGES;
    if (!inView) for (const line of exchange.lines) line.images = undefined;
    return exchange.lines;
  });
  const tokens = fixed + tokensOf(lines);

  // The time joins the last question: many chat templates refuse a system message there.
  const now = `[Now: ${localTime(setting.at, setting.timezone)}, ${setting.timezone}]`;
  const question = lines.findLast((line) => line.role === "user");
  if (question) question.content += `\n\n${aside && `${aside}\n\n`}${now}`;
  const last = lines.at(-1);
  if (last && setting.closing) last.content += CLOSING;

  const messages: PromptMessage[] = [];
  for (const line of withOpening(setting, lines)) {
    messages.push(line.images?.length ? await withImages(line, image) : line);
  }
  return { messages, from: exchanges[0]?.from ?? 0, tokens };
}

/** What stands ahead of the messages, and seldom changes. */
export type Opening = Pick<Setting, "instructions" | "tools" | "background">;

export function withOpening({ instructions, background }: Opening, lines: Line[]): Line[] {
  const data: Line[] = background ? [{ role: "user", content: background }] : [];
  return joinNeighbours([{ role: "system", content: instructions }, ...data, ...lines]);
}

const toolCosts = new WeakMap<ToolSpec["parameters"], number>();

export function openingTokens({ instructions, tools, background = "" }: Opening): number {
  let tokens = estimateTokens(instructions + background);
  for (const { description, parameters } of tools) {
    const cost = toolCosts.get(parameters) ?? estimateTokens(JSON.stringify(parameters));
    toolCosts.set(parameters, cost);
    tokens += cost + estimateTokens(description);
  }
  return tokens;
}

/** The current exchange, shortened if it must be, and as many before it as there is room for. */
function select(exchanges: Exchange[], room: number): Exchange[] {
  let first = exchanges.length;
  let messages = 0;
  for (const { lines } of exchanges.toReversed()) {
    const current = first === exchanges.length;
    if (current) shorten(lines, room);
    room -= tokensOf(lines);
    messages += lines.filter((line) => line.role !== "tool").length;
    if (!current && (room < 0 || messages > MOST_MESSAGES)) break;
    first--;
  }
  return exchanges.slice(first);
}

/** Some chat templates insist that the two sides take turns. */
function joinNeighbours(lines: Line[]): Line[] {
  const joined: Line[] = [];
  for (const line of lines) {
    const previous = joined.at(-1);
    if (previous?.role === "user" && line.role === "user") {
      previous.content += `\n\n${line.content}`;
      if (line.images) previous.images = [...(previous.images ?? []), ...line.images];
    } else if (previous?.role === "assistant" && line.role === "assistant") {
      const content = [previous.content, line.content].filter(Boolean).join("\n\n");
      joined.splice(-1, 1, { ...line, content });
    } else joined.push(line);
  }
  return joined;
}

async function withImages(line: Line, load: RunContext["image"]): Promise<PromptMessage> {
  const content: PromptPart[] = [];
  for (const { blob, mime } of line.images ?? []) {
    const bytes = await load(blob);
    if (bytes)
      content.push({ type: "image", url: `data:${mime};base64,${bytes.toString("base64")}` });
  }
  return { role: "user", content: [...content, { type: "text", text: line.content }] };
}
