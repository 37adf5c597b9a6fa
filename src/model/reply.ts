import { randomBytes } from "node:crypto";
import { createParser } from "eventsource-parser";
import {
  estimateTokens,
  type ModelReply,
  type ModelRequest,
  type ToolCall,
} from "../protocol/index.ts";
import type { Dialect, Draft } from "./dialect.ts";
import type { Take } from "./exchange.ts";
import { RequestFailure, unreadable } from "./failure.ts";
import { priced, type Target } from "./targets.ts";
import type { ThinkFilter } from "./think.ts";

/** Of text, reasoning and arguments together. A model that goes on is cut off. */
const REPLY_CHARACTERS = 1_000_000;
const IMAGE_TOKENS = 1000;

interface Reading {
  request: ModelRequest;
  target: Target;
  dialect: Dialect;
  filter: ThinkFilter;
}

/** Turns the body that `send` fetches into a reply, passing on its text as it comes. */
export async function readReply(
  { request, target, dialect, filter }: Reading,
  send: (take: Take) => Promise<void>,
): Promise<ModelReply> {
  const draft: Draft = { fresh: "", size: 0, closed: false };
  const reader = dialect.reader(draft);
  const parser = createParser({
    onEvent: ({ data }) => data && !draft.closed && reader.event(data),
  });
  /** The body's first character. Content types are too often wrong to go by. */
  let opening = "";
  let json = "";
  let text = "";

  function show(visible: string) {
    text += visible;
    if (visible) request.onText?.(visible);
  }

  /** Runs a step of parsing, and shows the text that it added to the draft. */
  function read(parse: () => void) {
    try {
      parse();
    } catch (error) {
      // An error event overrules the ending that came before it. A torn last event does not.
      if (!(error instanceof SyntaxError)) draft.ending = undefined;
      throw error instanceof RequestFailure ? error : unreadable();
    }
    const knewOfBlock = filter.beganInside;
    const visible = filter.push(draft.fresh);
    draft.fresh = "";
    // A lone closing tag has come, so what was shown so far was reasoning.
    if (filter.beganInside && !knewOfBlock && text) {
      text = "";
      request.onRestart?.();
    }
    show(visible);
  }

  try {
    await send((piece) => {
      opening ||= piece.trimStart().charAt(0);
      if (opening === "{" || opening === "[") json += piece;
      else read(() => parser.feed(piece));
      if (draft.size <= REPLY_CHARACTERS) return draft.closed ? "done" : "more";
      draft.ending = "cut-off";
      draft.closed = true;
      return "hang-up";
    });
    if (!draft.closed) read(() => (json ? reader.whole(json) : parser.feed("\n\n")));
  } catch (error) {
    // Once the ending is known, a lost connection costs only the token counts.
    if (!draft.ending || !(error instanceof RequestFailure)) throw error;
    read(() => {});
  }
  if (!draft.ending) throw new RequestFailure("temporary", "its answer broke off before the end");

  const cutOff = draft.ending === "cut-off";
  show(filter.end(cutOff));
  const { calls, replay } = cutOff ? { calls: [], replay: undefined } : reader.result();
  const output = () => estimateTokens(text) + Math.ceil(Math.max(0, draft.size - text.length) / 4);
  return {
    model: target.model,
    text,
    calls: calls.length > 0 ? withUniqueIds(calls, request) : calls,
    cutOff,
    usage: priced(
      target,
      draft.tokens ?? { input: estimatePrompt(request), cached: 0, output: output() },
    ),
    vendor: replay ? { provider: target.provider, data: replay } : undefined,
  };
}

/** Some servers give no ids, and some count from `call_0` in every reply. */
function withUniqueIds(calls: ToolCall[], { messages }: ModelRequest): ToolCall[] {
  const taken = new Set(messages.map((message) => (message.role === "tool" ? message.callId : "")));
  return calls.map((call) => {
    const id = call.id && !taken.has(call.id) ? call.id : `call_${randomBytes(12).toString("hex")}`;
    taken.add(id);
    return { id, name: call.name, arguments: call.arguments.trim() ? call.arguments : "{}" };
  });
}

function estimatePrompt({ messages, tools }: ModelRequest): number {
  let tokens = tools.length > 0 ? estimateTokens(JSON.stringify(tools)) : 0;
  for (const message of messages) {
    const { content } = message;
    for (const part of typeof content === "string" ? [{ text: content }] : content) {
      tokens += "text" in part ? estimateTokens(part.text) : IMAGE_TOKENS;
    }
    if (message.role === "assistant" && message.calls) {
      tokens += estimateTokens(JSON.stringify(message.calls));
    }
  }
  return tokens;
}
