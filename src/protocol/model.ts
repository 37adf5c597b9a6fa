import { z } from "zod";
import type { ToolCall } from "./message.ts";

export const usageSchema = z.object({
  input: z.number().describe("Prompt tokens, the cached ones included"),
  cached: z.number(),
  output: z.number(),
  cost: z.number().describe("In the currency of the config's prices; 0 without them"),
});
export type Usage = z.infer<typeof usageSchema>;

export const NO_USAGE: Usage = { input: 0, cached: 0, output: 0, cost: 0 };

export function addUsage(a: Usage, b: Usage): Usage {
  return {
    input: a.input + b.input,
    cached: a.cached + b.cached,
    output: a.output + b.output,
    cost: a.cost + b.cost,
  };
}

/** What a provider wants back in later requests, such as reasoning items. Never shown to people. */
export const vendorSchema = z.object({ provider: z.string(), data: z.unknown() });
export type Vendor = z.infer<typeof vendorSchema>;

export type PromptPart = { type: "text"; text: string } | { type: "image"; url: string };

export type PromptMessage =
  | { role: "system"; content: string }
  | { role: "user"; content: string | PromptPart[] }
  | { role: "assistant"; content: string; calls?: ToolCall[]; vendor?: Vendor }
  | { role: "tool"; callId: string; content: string };

export interface ToolSpec {
  name: string;
  description: string;
  /** A JSON Schema. */
  parameters: Record<string, unknown>;
}

export interface ModelRequest {
  /** A name under `models` in the config, or a model id at the default endpoint. */
  model?: string;
  messages: PromptMessage[];
  tools: ToolSpec[];
  /** Requests with the same key share a prefix. */
  cacheKey?: string;
  signal: AbortSignal;
  /** Visible text as it arrives. Reasoning never comes this way. */
  onText?(text: string): void;
  /** The answer broke off and starts again, so the text so far is void. */
  onRestart?(): void;
}

export interface ModelReply {
  /** The model id that answered, which may be a fallback's. */
  model: string;
  text: string;
  /** Ids are unique and never empty. There are no calls in a reply that was cut off. */
  calls: ToolCall[];
  /** The provider ended the answer early, at its output limit or by a filter. */
  cutOff: boolean;
  /** Estimated when the provider gives none. */
  usage: Usage;
  vendor?: Vendor;
}

/**
 * Calls fail with a `HubError` whose code is `model_not_configured`, `context_overflow`,
 * `model_refused` or `model_unavailable`, or with the signal's reason once it aborts.
 */
export interface Model {
  complete(request: ModelRequest): Promise<ModelReply>;
  /** Present when the config names an embedding model. */
  embed?(texts: string[], signal: AbortSignal): Promise<{ vectors: Float32Array[]; usage: Usage }>;
  transcribe(audio: { name: string; bytes: Buffer }, signal: AbortSignal): Promise<string>;
}

/** A cautious count that needs no tokenizer: four ASCII bytes a token, and more for the rest. */
export function estimateTokens(text: string): number {
  const bytes = Buffer.byteLength(text);
  return Math.ceil(text.length / 4 + (bytes - text.length) * 0.4);
}
