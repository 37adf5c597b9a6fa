import type {
  ResponseCreateParamsStreaming,
  ResponseInputItem,
} from "openai/resources/responses/responses";
import { z } from "zod";
import type { ModelRequest, PromptMessage, ToolCall } from "../protocol/index.ts";
import type { Quirks } from "./quirks.ts";
import type { Target } from "./targets.ts";

const replaySchema = z.array(
  z.discriminatedUnion("type", [
    z.object({
      type: z.literal("reasoning"),
      id: z.string(),
      summary: z.array(z.object({ type: z.literal("summary_text"), text: z.string() })).default([]),
      encrypted_content: z.string(),
    }),
    z.object({
      type: z.literal("message"),
      id: z.string().optional(),
      phase: z.enum(["commentary", "final_answer"]).optional().catch(undefined),
      length: z.number(),
    }),
    z.object({ type: z.literal("function_call"), id: z.string().optional() }),
  ]),
);

/**
 * The vendor data of Responses: the output's items in order. Text and arguments are left out and
 * come from the history, so that what the hub has redacted or shortened stays so.
 */
export type ResponsesReplay = z.infer<typeof replaySchema>;

/** The body of a Responses request. Nothing is stored at the provider. */
export function responsesBody(
  { messages, tools, cacheKey }: ModelRequest,
  target: Target,
  quirks: Quirks,
): ResponseCreateParamsStreaming {
  const plain = quirks.has("no-encrypted-reasoning") || quirks.has("no-extras");
  return {
    model: target.model,
    input: messages.flatMap(encode),
    tools:
      tools.length > 0
        ? tools.map(({ name, description, parameters }) => ({
            type: "function",
            name,
            description,
            parameters,
            // Strict mode, the default here, has no optional properties.
            strict: false,
          }))
        : undefined,
    stream: true,
    store: false,
    include: plain ? undefined : ["reasoning.encrypted_content"],
    prompt_cache_key: cacheKey,
    max_output_tokens: target.outputTokens,
  };
}

function encode(message: PromptMessage): ResponseInputItem | ResponseInputItem[] {
  switch (message.role) {
    case "system":
      return { role: "system", content: message.content };
    case "tool":
      return { type: "function_call_output", call_id: message.callId, output: message.content };
    case "assistant": {
      const { content, calls = [], vendor } = message;
      const replay = vendor && replaySchema.safeParse(vendor.data).data;
      if (replay && fits(replay, content, calls)) return replayed(replay, content, calls);
      const items = calls.map((call) => encodeCall(call));
      return content ? [{ role: "assistant", content }, ...items] : items;
    }
    case "user":
      if (typeof message.content === "string") return { role: "user", content: message.content };
      return {
        role: "user",
        content: message.content.map((part) =>
          part.type === "text"
            ? { type: "input_text", text: part.text }
            : { type: "input_image", image_url: part.url, detail: "auto" },
        ),
      };
  }
}

function encodeCall(call: ToolCall, id?: string): ResponseInputItem {
  return {
    type: "function_call",
    id,
    call_id: call.id,
    name: call.name,
    arguments: call.arguments,
  };
}

/** Reasoning is refused without the items that followed it. */
function fits(replay: ResponsesReplay, content: string, calls: ToolCall[]): boolean {
  return (
    replay.at(-1)?.type !== "reasoning" &&
    replay.filter((item) => item.type === "function_call").length === calls.length &&
    (!content || replay.some((item) => item.type === "message"))
  );
}

function replayed(replay: ResponsesReplay, content: string, calls: ToolCall[]) {
  const lastMessage = replay.findLast((item) => item.type === "message");
  const waiting = [...calls];
  let rest = content;
  return replay.flatMap((item): ResponseInputItem | [] => {
    if (item.type === "reasoning") return item;
    if (item.type === "function_call") {
      const call = waiting.shift();
      return call ? encodeCall(call, item.id) : [];
    }
    const { id, phase } = item;
    const text = item === lastMessage ? rest : rest.slice(0, item.length);
    rest = rest.slice(text.length).trimStart();
    if (!id) return { role: "assistant", content: text, phase };
    const part = { type: "output_text" as const, text, annotations: [] };
    return { type: "message", id, role: "assistant", status: "completed", content: [part], phase };
  });
}
