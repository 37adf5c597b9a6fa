import type { ChatCompletion, ChatCompletionChunk } from "openai/resources/chat/completions";
import type {
  ResponseFunctionToolCall,
  ResponseOutputMessage,
  ResponseUsage,
} from "openai/resources/responses/responses";
import type { ToolCall } from "../../protocol/index.ts";
import type { Asked } from "./asked.ts";

/** An answer once all of its text is known. */
export interface Finished {
  text: string;
  calls: ToolCall[];
  usage: { input: number; output: number };
}

/** How one API writes an answer: as the events of a stream, or whole. */
export interface Format {
  start(): string;
  text(piece: string): string;
  end(answer: Finished): string;
  whole(answer: Finished): unknown;
}

/** Arguments come in fragments, as they do from a real model. */
function halves(text: string): string[] {
  const middle = text.length >> 1;
  return [text.slice(0, middle), text.slice(middle)];
}

export function chatFormat({ model, body }: Asked, serial: number): Format {
  const head = { id: `chatcmpl-${serial}`, created: Math.floor(Date.now() / 1000), model };
  const event = (rest: Pick<ChatCompletionChunk, "choices" | "usage">) =>
    `data: ${JSON.stringify({ ...head, object: "chat.completion.chunk", ...rest })}\n\n`;
  const delta = (
    delta: ChatCompletionChunk.Choice.Delta,
    finish_reason: ChatCompletionChunk.Choice["finish_reason"] = null,
  ) => event({ choices: [{ index: 0, delta, finish_reason }] });
  const reason = ({ calls }: Finished) => (calls.length > 0 ? "tool_calls" : "stop");
  const usage = ({ usage: { input, output } }: Finished) => ({
    prompt_tokens: input,
    completion_tokens: output,
    total_tokens: input + output,
  });

  return {
    start: () => delta({ role: "assistant", content: "" }),
    text: (content) => delta({ content }),
    end(answer) {
      const calls = answer.calls.flatMap(({ id, name, arguments: input }, index) => [
        delta({ tool_calls: [{ index, id, type: "function", function: { name, arguments: "" } }] }),
        ...halves(input).map((half) =>
          delta({ tool_calls: [{ index, function: { arguments: half } }] }),
        ),
      ]);
      const counts = Object(body.stream_options).include_usage
        ? event({ choices: [], usage: usage(answer) })
        : "";
      return `${calls.join("")}${delta({}, reason(answer))}${counts}data: [DONE]\n\n`;
    },
    whole(answer): ChatCompletion {
      const calls = answer.calls.map(({ id, ...call }) => ({
        id,
        type: "function" as const,
        function: call,
      }));
      const message = {
        role: "assistant" as const,
        content: answer.text || null,
        refusal: null,
        tool_calls: calls.length > 0 ? calls : undefined,
      };
      return {
        ...head,
        object: "chat.completion",
        choices: [{ index: 0, message, logprobs: null, finish_reason: reason(answer) }],
        usage: usage(answer),
      };
    },
  };
}

export function responsesFormat({ model }: Asked, serial: number): Format {
  const created_at = Math.floor(Date.now() / 1000);
  const head = { id: `resp_${serial}`, object: "response", created_at, model, error: null };
  const place = { item_id: `msg_${serial}`, output_index: 0, content_index: 0 };
  let sequence = 0;
  let speaking = false;
  const event = (type: string, fields: object) =>
    `event: response.${type}\ndata: ${JSON.stringify({ type: `response.${type}`, sequence_number: sequence++, ...fields })}\n\n`;
  const part = (text: string) => ({ type: "output_text" as const, text, annotations: [] });
  const message = (text: string): ResponseOutputMessage => ({
    type: "message",
    id: place.item_id,
    role: "assistant",
    status: "completed",
    content: [part(text)],
  });

  function whole({ text, calls, usage: { input, output } }: Finished) {
    const items = calls.map(
      ({ id, ...call }): ResponseFunctionToolCall => ({
        type: "function_call",
        id: `fc_${id}`,
        call_id: id,
        status: "completed",
        ...call,
      }),
    );
    const usage: ResponseUsage = {
      input_tokens: input,
      input_tokens_details: { cached_tokens: 0, cache_write_tokens: 0 },
      output_tokens: output,
      output_tokens_details: { reasoning_tokens: 0 },
      total_tokens: input + output,
    };
    return {
      ...head,
      status: "completed",
      output: text ? [message(text), ...items] : items,
      usage,
    };
  }

  function callEvents(item: ResponseFunctionToolCall, output_index: number) {
    const at = { item_id: item.id, output_index };
    return [
      event("output_item.added", {
        output_index,
        item: { ...item, status: "in_progress", arguments: "" },
      }),
      ...halves(item.arguments).map((delta) =>
        event("function_call_arguments.delta", { ...at, delta }),
      ),
      event("function_call_arguments.done", { ...at, name: item.name, arguments: item.arguments }),
    ];
  }

  return {
    start: () => event("created", { response: { ...head, status: "in_progress", output: [] } }),
    text(delta) {
      const opening = speaking
        ? ""
        : event("output_item.added", {
            output_index: 0,
            item: { ...message(""), status: "in_progress", content: [] },
          }) + event("content_part.added", { ...place, part: part("") });
      speaking = true;
      return opening + event("output_text.delta", { ...place, delta, logprobs: [] });
    },
    end(answer) {
      const response = whole(answer);
      const events = response.output.flatMap((item, output_index) => [
        ...(item.type === "function_call"
          ? callEvents(item, output_index)
          : [
              event("output_text.done", { ...place, text: answer.text, logprobs: [] }),
              event("content_part.done", { ...place, part: part(answer.text) }),
            ]),
        event("output_item.done", { output_index, item }),
      ]);
      return events.join("") + event("completed", { response });
    },
    whole,
  };
}
