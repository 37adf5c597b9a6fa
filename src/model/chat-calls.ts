import type { ToolCall } from "../protocol/index.ts";
import { RequestFailure } from "./failure.ts";

const MOST_CALLS = 128;

/** A piece of a tool call. Every field is missing at some server. */
export interface CallDelta {
  index?: number | null;
  id?: string | null;
  function?: { name?: string | null; arguments?: unknown } | null;
  extra_content?: unknown;
}

export interface GrowingCall extends ToolCall {
  index: number | undefined;
  /** Gemini's thought signature. */
  extra?: unknown;
}

/** Adds a piece to the call that it belongs to, or starts a call. Gives the characters added. */
export function addDelta(calls: GrowingCall[], delta: CallDelta): number {
  const given = delta.function?.arguments ?? "";
  const piece = {
    index: delta.index ?? undefined,
    id: String(delta.id ?? ""),
    name: String(delta.function?.name ?? ""),
    // Some builds of llama.cpp give an object.
    arguments: typeof given === "string" ? given : JSON.stringify(given),
  };
  let call = owner(calls, piece);
  if (call) {
    call.id ||= piece.id;
    call.name ||= piece.name;
    call.arguments += piece.arguments;
  } else {
    if (calls.length === MOST_CALLS) {
      throw new RequestFailure("refused", `it made over ${MOST_CALLS} tool calls at once`);
    }
    call = piece;
    calls.push(call);
  }
  call.extra ??= delta.extra_content;
  return piece.arguments.length;
}

function owner(calls: GrowingCall[], piece: GrowingCall): GrowingCall | undefined {
  const { index, id, name } = piece;
  const placed = index === undefined ? calls : calls.filter((call) => call.index === index);
  const call = (id && placed.findLast((call) => call.id === id)) || placed.at(-1);
  if (!call) return id || name ? undefined : calls.at(-1);
  if (id && call.id && id !== call.id) return undefined;
  // Whole calls may come with nothing to tell them apart, except that the last one is finished.
  const repeated = name && call.name && (name !== call.name || piece.arguments.startsWith("{"));
  return repeated && isJson(call.arguments) ? undefined : call;
}

export function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}
