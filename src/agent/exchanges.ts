import {
  clip,
  type Event,
  type EventOf,
  estimateTokens,
  type Message,
  type Part,
  type PromptMessage,
  textOf,
} from "../protocol/index.ts";

const SHORTENED = "\n[Shortened to fit the prompt.]";

type Image = Extract<Part, { type: "image" }>;

/** A prompt message whose content is still plain text, and whose images are not loaded yet. */
export type Line = PromptMessage & { content: string; images?: Image[] };

/** A question with all the calls, results and answers that it led to. It is kept or dropped whole. */
export interface Exchange {
  from: number;
  lines: Line[];
}

/** Reads the log as a model is to see it. Every call is followed by its result, whatever the log holds. */
export function exchangesOf(log: readonly Event[]): Exchange[] {
  const results = new Map<string, EventOf<"agent.tool.finished">>();
  for (const event of log) {
    if (event.type === "agent.tool.finished") results.set(`${event.run} ${event.call}`, event);
  }

  const exchanges: Exchange[] = [];
  let run: string | undefined;
  for (const event of log) {
    if (event.type !== "agent.message.created" || event.hidden) continue;
    const { message } = event;
    if (message.role === "user" && (!event.run || event.run !== run)) {
      exchanges.push({ from: event.seq, lines: [] });
      run = event.run;
    }
    // A log that was read from the midst of an exchange is skipped up to the next one.
    const lines = exchanges.at(-1)?.lines;
    if (message.role === "user") lines?.push(userLine(message));
    else if (message.calls || textOf(message)) {
      const { calls } = message;
      lines?.push({
        role: "assistant",
        content: textOf(message),
        calls,
        vendor: event.step?.vendor,
      });
      for (const call of calls ?? []) {
        const content = resultText(results.get(`${event.run} ${call.id}`));
        lines?.push({ role: "tool", callId: call.id, content });
      }
    }
  }
  return exchanges;
}

export function tokensOf(lines: Line[]): number {
  let tokens = 0;
  for (const line of lines) {
    tokens += 4 + estimateTokens(line.content);
    if (line.role !== "assistant") continue;
    for (const call of line.calls ?? []) tokens += 8 + estimateTokens(call.arguments);
  }
  return tokens;
}

/** Cuts the longest texts to an equal share of the room, so that short ones stay whole. */
export function shorten(lines: Line[], room: number): void {
  const excess = tokensOf(lines) - room;
  if (excess <= 0) return;
  const sized = lines.map((line) => ({ line, tokens: estimateTokens(line.content) }));
  let left = sized.reduce((sum, { tokens }) => sum + tokens, 0) - excess;
  for (const [index, { line, tokens }] of sized.sort((a, b) => a.tokens - b.tokens).entries()) {
    const share = Math.max(200, left / (sized.length - index));
    if (tokens > share) {
      const length = Math.floor((line.content.length * share) / tokens) - SHORTENED.length;
      line.content = headOf(line.content, length) + SHORTENED;
    }
    left -= Math.min(tokens, share);
  }
}

function userLine(message: Message): Line {
  const { author, quoted, content } = message;
  const name = author && author.platform !== "api" ? `${author.name}: ` : "";
  const quote = quoted?.text
    ? `[In reply to ${quoted.author.name}: ${JSON.stringify(quoted.text)}]\n`
    : "";
  const line: Line = { role: "user", content: quote + name + textOf(message) };
  if (typeof content === "string") return line;
  line.images = content.filter((part) => part.type === "image");
  for (const image of line.images) line.content += `\n[Image: ${image.name}]`;
  return line;
}

function resultText(event: EventOf<"agent.tool.finished"> | undefined): string {
  if (!event) return "[This call has no result.]";
  const { result } = event;
  const time = `${new Date(event.at).toISOString().slice(0, 19)}Z`;
  switch (result.status) {
    case "failed":
      return `[Failed at ${time}] ${result.error.code}: ${result.error.message}`;
    case "pending":
      return `[Pending since ${time}] ${result.output}`;
    case "done": {
      const rest =
        result.whole && moreIn(result.whole.blob, result.output.length, result.whole.length);
      return `[Result at ${time}]\n${result.output}${rest ?? ""}`;
    }
  }
}

/** Tells the model how to read on from the head of a long text. */
export function moreIn(id: string, offset: number, length: number): string {
  const next = JSON.stringify({ id, offset });
  return `\n[Cut at ${offset} of ${length} characters. For more, call read_more with ${next}.]`;
}

/** The start of a text, up to the end of a line if one is near, and never half a character. */
export function headOf(text: string, length: number): string {
  if (text.length <= length) return text;
  const head = clip(text, length);
  const lineEnd = head.lastIndexOf("\n") + 1;
  return lineEnd > length * 0.8 ? head.slice(0, lineEnd) : head;
}
