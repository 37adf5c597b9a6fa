import type {
  Response,
  ResponseOutputItem,
  ResponseStreamEvent,
} from "openai/resources/responses/responses";
import type { ToolCall } from "../protocol/index.ts";
import { addText, type Draft, noteTokens, type Reader } from "./dialect.ts";
import { failureOf } from "./failure.ts";
import type { ResponsesReplay } from "./responses-request.ts";

/** Reads a Responses reply. */
export function responsesReader(draft: Draft): Reader {
  const calls: ToolCall[] = [];
  const replay: ResponsesReplay = [];
  let itemsDone = 0;
  /** Characters of the current message, and whether an earlier one had any. */
  let written = 0;
  let spoke = false;

  function say(text: string) {
    if (!text) return;
    if (spoke && written === 0) addText(draft, "\n\n");
    addText(draft, text);
    written += text.length;
    spoke = true;
  }

  function readItem(item: ResponseOutputItem) {
    itemsDone++;
    if (item.type === "message") {
      const parts = item.content.map((part) =>
        part.type === "refusal" ? part.refusal : part.text,
      );
      say(parts.join("").slice(written));
      replay.push({
        type: "message",
        id: item.id,
        phase: item.phase ?? undefined,
        length: written,
      });
      written = 0;
    } else if (item.type === "function_call") {
      const { call_id = "", name, arguments: input = "" } = item;
      calls.push({ id: call_id, name, arguments: input });
      draft.size += input.length;
      replay.push({ type: "function_call", id: item.id });
    } else if (item.type === "reasoning" && item.encrypted_content) {
      // Without its content, the provider would look the id up, and it has stored nothing.
      const { id, summary, encrypted_content } = item;
      replay.push({ type: "reasoning", id, summary, encrypted_content });
    }
  }

  function end(response: Response, status = response.status) {
    if (response.error) throw failureOf(response.error);
    if (status !== "completed" && status !== "incomplete") {
      throw failureOf(`its answer ended as "${status}"`);
    }
    for (const item of response.output?.slice(itemsDone) ?? []) readItem(item);
    const { usage } = response;
    noteTokens(
      draft,
      usage?.input_tokens,
      usage?.input_tokens_details?.cached_tokens,
      usage?.output_tokens,
    );
    draft.ending =
      status === "completed" && response.status !== "incomplete" ? "complete" : "cut-off";
    draft.closed = true;
  }

  return {
    event(data) {
      if (data.startsWith("[DONE]")) {
        draft.closed = true;
        return;
      }
      const event: ResponseStreamEvent = JSON.parse(data);
      switch (event.type) {
        case "response.output_text.delta":
        case "response.refusal.delta":
          return say(event.delta);
        case "response.output_item.done":
          return readItem(event.item);
        case "response.completed":
          return end(event.response, "completed");
        case "response.incomplete":
          return end(event.response, "incomplete");
        case "response.failed":
          return end(event.response, "failed");
        default:
          if (event.type === "error" || "error" in event) throw failureOf(event);
      }
    },
    whole: (json) => end(JSON.parse(json)),
    result() {
      if (replay.some((item) => item.type === "reasoning")) return { calls, replay };
      // An item's id is refused without the reasoning that led to it.
      const phased = replay.some((item) => item.type === "message" && item.phase);
      return { calls, replay: phased ? replay.map(({ id: _, ...item }) => item) : undefined };
    },
  };
}
