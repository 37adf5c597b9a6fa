import type { ChatCompletionCreateParams } from "openai/resources/chat/completions";
import type { ResponseCreateParams } from "openai/resources/responses/responses";

export interface AskedMessage {
  role: "system" | "user" | "assistant" | "tool";
  text: string;
  calls?: { id: string; name: string; input: unknown }[];
  images: number;
}

/** A request to the model, in the same form for both APIs. */
export interface Asked {
  model: string;
  messages: AskedMessage[];
  /** The names of the tools on offer. */
  tools: string[];
  last: AskedMessage;
  /** The text of the last user message. */
  said: string;
  /** The texts of the tool results since the last user message. */
  results: string[];
  /** All texts, joined. */
  prompt: string;
  /** The request's JSON as it came, parsed. */
  body: Record<string, unknown>;
}

/** A request that OpenAI would answer with a 400. */
export class Refusal extends Error {}

type Content = string | { type: string; text?: string }[] | null | undefined;

export function askedOfChat(body: ChatCompletionCreateParams): Asked {
  const history = transcript();
  if (body.tools?.length === 0) throw new Refusal("Invalid 'tools': empty array.");
  if (body.stream_options && !body.stream) throw new Refusal("'stream_options' needs 'stream'.");
  for (const message of body.messages ?? []) {
    if (message.role === "function") throw new Refusal("The role 'function' is not supported.");
    if (message.role === "tool") {
      history.answer(message.tool_call_id, message.content);
      continue;
    }
    const calls = message.role === "assistant" ? message.tool_calls : undefined;
    if (calls?.length === 0) throw new Refusal("Invalid 'tool_calls': empty array.");
    if (message.content == null && !calls) throw new Refusal("Invalid 'content': got null.");
    history.say(message.role, message.content);
    for (const call of calls ?? []) {
      if (call.type === "function") history.call(call.id, call.function);
    }
  }
  const tools = body.tools?.map((tool) => (tool.type === "function" ? tool.function : tool.custom));
  return history.asked(body, tools?.map(({ name }) => name) ?? []);
}

export function askedOfResponses(body: ResponseCreateParams): Asked {
  const history = transcript();
  if (body.instructions) history.say("system", body.instructions);
  if (typeof body.input === "string") history.say("user", body.input);
  const items = Array.isArray(body.input) ? body.input : [];
  for (const [index, item] of items.entries()) {
    if (item.type === "function_call") history.call(item.call_id, item);
    else if (item.type === "function_call_output") history.answer(item.call_id, item.output);
    else if ("role" in item && "content" in item) history.say(item.role, item.content);
    else if (item.type === "reasoning") {
      const next = items[index + 1];
      if (body.store === false && !item.encrypted_content) {
        throw new Refusal(`Item '${item.id}' not found. Items are not kept when 'store' is false.`);
      }
      if (!next || ("role" in next && next.role !== "assistant")) {
        throw new Refusal(`Item '${item.id}' of type 'reasoning' lacks its following item.`);
      }
    }
  }
  const tools = body.tools?.flatMap((tool) => (tool.type === "function" ? [tool.name] : []));
  return history.asked(body, tools ?? []);
}

/** Collects messages, and checks that calls and results come in pairs. */
function transcript() {
  const messages: AskedMessage[] = [];
  const unanswered = new Set<string>();

  function add(role: AskedMessage["role"], content: Content) {
    const parts = typeof content === "string" ? [{ type: "text", text: content }] : (content ?? []);
    const message: AskedMessage = {
      role,
      text: parts.flatMap((part) => part.text ?? []).join("\n"),
      images: parts.filter((part) => part.type.includes("image")).length,
    };
    messages.push(message);
    return message;
  }

  function requireResults() {
    if (unanswered.size === 0) return;
    throw new Refusal(`No tool result was given for the call ${[...unanswered].join(", ")}.`);
  }

  return {
    say(role: AskedMessage["role"] | "developer", content: Content) {
      requireResults();
      add(role === "developer" ? "system" : role, content);
    },
    call(id: string, call: { name: string; arguments: string }) {
      if (!id || unanswered.has(id)) throw new Refusal(`The call id '${id}' is empty or repeated.`);
      if (typeof call.arguments !== "string") throw new Refusal("'arguments' must be a string.");
      checkName(call.name);
      const last = messages.at(-1);
      const message = last?.role === "assistant" ? last : add("assistant", "");
      message.calls = [...(message.calls ?? []), { id, name: call.name, input: inputOf(call) }];
      unanswered.add(id);
    },
    answer(id: string, content: Content) {
      if (!unanswered.delete(id)) throw new Refusal(`No tool call was found for the result ${id}.`);
      add("tool", content);
    },
    asked(body: { model?: string }, tools: string[]): Asked {
      requireResults();
      const last = messages.at(-1);
      if (!body.model) throw new Refusal("You must provide a model parameter.");
      if (!last) throw new Refusal("The request has no messages.");
      if (tools.length > 128) throw new Refusal("Invalid 'tools': at most 128 are allowed.");
      tools.forEach(checkName);
      const lastUser = messages.findLastIndex(({ role }) => role === "user");
      const results = messages.slice(lastUser + 1).filter(({ role }) => role === "tool");
      return {
        model: body.model,
        messages,
        tools,
        last,
        said: messages[lastUser]?.text ?? "",
        results: results.map(({ text }) => text),
        prompt: messages.map(({ text }) => text).join("\n"),
        body,
      };
    },
  };
}

function checkName(name: string) {
  if (/^[\w-]{1,64}$/.test(name ?? "")) return;
  throw new Refusal(`Invalid tool name '${name}': it must match ^[a-zA-Z0-9_-]{1,64}$.`);
}

function inputOf(call: { arguments: string }): unknown {
  try {
    return JSON.parse(call.arguments);
  } catch {
    return call.arguments;
  }
}
