import type { CompletionUsage } from "openai/resources/completions";
import { addDelta, type CallDelta, type GrowingCall, isJson } from "./chat-calls.ts";
import type { ChatReplay } from "./chat-request.ts";
import { addText, type Draft, noteTokens, type Reader } from "./dialect.ts";
import { failureOf, RequestFailure } from "./failure.ts";

/** One of OpenRouter's reasoning blocks, or a fragment of one. */
interface Detail {
  type?: string;
  index?: number;
  text?: string;
  summary?: string;
  signature?: string;
}

interface Delta {
  content?: string | { type: string; text?: string }[] | null;
  refusal?: string | null;
  tool_calls?: CallDelta[] | null;
  reasoning_content?: string | null;
  reasoning?: string | null;
  reasoning_details?: Detail[] | null;
}

/** A chunk or a whole completion, with the fields that compatible servers add. */
interface Chunk {
  choices?: { delta?: Delta; message?: Delta; finish_reason?: string | null; error?: unknown }[];
  usage?: (CompletionUsage & { prompt_cache_hit_tokens?: number }) | null;
  error?: unknown;
  object?: string;
}

const CUT_OFF = /length|max_tokens|content_filter|safety|recitation/i;
const BROKEN = /error|abort|insufficient_system_resource|malformed/i;

/** Reads a Chat Completions reply. */
export function chatReader(draft: Draft): Reader {
  const calls: GrowingCall[] = [];
  const details: Detail[] = [];
  const replay: ChatReplay = {};

  function readChunk(chunk: Chunk) {
    const choice = chunk.choices?.[0];
    if (chunk.error || chunk.object === "error" || Array.isArray(chunk)) throw failureOf(chunk);
    if (choice?.error) throw failureOf(choice);
    if (choice?.delta) readDelta(choice.delta);
    else if (choice?.message && draft.size === 0) {
      const listed = choice.message.tool_calls?.map((call, index) => ({ ...call, index }));
      readDelta({ ...choice.message, tool_calls: listed });
    }
    const reason = choice?.finish_reason;
    if (reason) {
      if (BROKEN.test(reason)) throw new RequestFailure("temporary", `it stopped with "${reason}"`);
      if (draft.ending !== "cut-off") draft.ending = CUT_OFF.test(reason) ? "cut-off" : "complete";
    }
    const { usage } = chunk;
    if (!usage) return;
    const cached = usage.prompt_tokens_details?.cached_tokens ?? usage.prompt_cache_hit_tokens;
    // Gemini counts its reasoning in the total only.
    const output = Math.max(
      usage.completion_tokens || 0,
      usage.total_tokens - usage.prompt_tokens || 0,
    );
    noteTokens(draft, usage.prompt_tokens, cached, output);
  }

  function readDelta(delta: Delta) {
    if (!Array.isArray(delta.content)) addText(draft, delta.content);
    else for (const part of delta.content) if (part.type === "text") addText(draft, part.text);
    addText(draft, delta.refusal);
    addReasoning(delta);
    for (const detail of delta.reasoning_details ?? []) addDetail(details, detail);
    for (const piece of delta.tool_calls ?? []) draft.size += addDelta(calls, piece);
  }

  function addReasoning(delta: Delta) {
    const field = typeof delta.reasoning_content === "string" ? "reasoning_content" : "reasoning";
    const text = delta[field];
    if (typeof text !== "string") return;
    replay[field] = (replay[field] ?? "") + text;
    draft.size += text.length;
  }

  /** Without a finish reason, the end marker vouches for an answer that looks whole. */
  function close() {
    draft.closed = true;
    const whole = calls.every((call) => isJson(call.arguments || "{}"));
    if (whole && draft.size + calls.length > 0) draft.ending ??= "complete";
  }

  return {
    event(data) {
      if (data.startsWith("[DONE]")) close();
      else readChunk(JSON.parse(data));
    },
    whole(json) {
      const completion: Chunk = JSON.parse(json);
      if (!completion.choices) throw failureOf(completion);
      readChunk(completion);
      close();
    },
    result() {
      const named = calls.filter((call) => call.name);
      if (named.some((call) => call.extra)) replay.extras = named.map((call) => call.extra ?? null);
      if (details.length > 0) replay.reasoning_details = details;
      if (details.length > 0 || !replay.reasoning) delete replay.reasoning;
      return { calls: named, replay: Object.keys(replay).length > 0 ? replay : undefined };
    },
  };
}

/** A signature covers a whole block, so a block's fragments are joined again. */
function addDetail(details: Detail[], detail: Detail) {
  const last = details.at(-1);
  const field = detail.type === "reasoning.summary" ? "summary" : "text";
  const continues =
    last && last.type === detail.type && last.index === detail.index && !last.signature;
  if (!continues || detail.type === "reasoning.encrypted") details.push(detail);
  else Object.assign(last, detail, { [field]: (last[field] ?? "") + (detail[field] ?? "") });
}
