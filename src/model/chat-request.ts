import type {
  ChatCompletionCreateParamsStreaming,
  ChatCompletionMessageParam,
} from "openai/resources/chat/completions";
import { z } from "zod";
import type { ModelRequest, PromptMessage } from "../protocol/index.ts";
import { isJson } from "./chat-calls.ts";
import type { Quirks } from "./quirks.ts";
import type { Target } from "./targets.ts";

const replaySchema = z.object({
  reasoning_content: z.string().optional(),
  reasoning: z.string().optional(),
  reasoning_details: z.array(z.unknown()).optional(),
  extras: z.array(z.unknown()).optional().describe("The `extra_content` of each call, in order"),
});

/** The vendor data of Chat Completions. */
export type ChatReplay = z.infer<typeof replaySchema>;

/** Gemini signs a message's first call, and takes this instead for one that it did not make. */
const UNSIGNED = { google: { thought_signature: "skip_thought_signature_validator" } };

/** The body of a Chat Completions request. */
export function chatBody(
  { messages, tools, cacheKey }: ModelRequest,
  target: Target,
  quirks: Quirks,
): ChatCompletionCreateParamsStreaming {
  const counted = !quirks.has("no-stream-options") && !quirks.has("no-extras");
  const older = target.outputTokensField === "max_tokens" && !quirks.has("needs-completion-tokens");
  return {
    model: target.model,
    messages: messages.map((message) => encode(message, quirks)),
    tools:
      tools.length > 0
        ? tools.map(({ name, description, parameters }) => ({
            type: "function",
            function: { name, description, parameters },
          }))
        : undefined,
    stream: true,
    stream_options: counted ? { include_usage: true } : undefined,
    prompt_cache_key: cacheKey,
    max_tokens: older ? target.outputTokens : undefined,
    max_completion_tokens: older ? undefined : target.outputTokens,
  };
}

function encode(message: PromptMessage, quirks: Quirks): ChatCompletionMessageParam {
  switch (message.role) {
    case "system":
      return { role: "system", content: message.content };
    case "tool":
      return { role: "tool", tool_call_id: message.callId, content: message.content };
    case "assistant":
      return encodeAssistant(message, quirks);
    case "user":
      if (typeof message.content === "string") return { role: "user", content: message.content };
      return {
        role: "user",
        content: message.content.map((part) =>
          part.type === "text" ? part : { type: "image_url", image_url: { url: part.url } },
        ),
      };
  }
}

function encodeAssistant(
  { content, calls, vendor }: Extract<PromptMessage, { role: "assistant" }>,
  quirks: Quirks,
): ChatCompletionMessageParam {
  const { extras, ...reasoning }: ChatReplay =
    (vendor && replaySchema.safeParse(vendor.data).data) ?? {};
  if (quirks.has("needs-reasoning-content")) reasoning.reasoning_content ??= "";
  if (!calls?.length) return { role: "assistant", content, ...reasoning };
  const unsigned = quirks.has("needs-signatures") && !extras;
  return {
    role: "assistant",
    content: content || null,
    ...reasoning,
    tool_calls: calls.map((call, index) => ({
      id: call.id,
      type: "function",
      // Servers parse old arguments for their templates, and one bad call would fail every request.
      function: { name: call.name, arguments: isJson(call.arguments) ? call.arguments : "{}" },
      extra_content: extras?.[index] ?? (unsigned && index === 0 ? UNSIGNED : undefined),
    })),
  };
}
