import { randomUUID } from "node:crypto";
import type { ServerResponse } from "node:http";
import { estimateTokens } from "../../protocol/index.ts";
import type { Asked } from "./asked.ts";
import type { Format } from "./formats.ts";

export interface ScriptedAnswer {
  text?: string;
  /** An input that is a string is sent as it is, so it can be broken JSON. */
  calls?: { name: string; input: unknown }[];
  usage?: { input: number; output: number };
  /** The text in pieces, in place of `text`. Those of an async iterable are sent as they come. */
  chunks?: Iterable<string> | AsyncIterable<string>;
  /** The connection is cut after the text. */
  breakOff?: boolean;
}

/** What the model does: answers, fails with a status, or sends `raw` as the stream's whole body. */
export type Scripted =
  | string
  | ScriptedAnswer
  | { status: number; error?: string | Record<string, unknown>; headers?: Record<string, string> }
  | { raw: string };

const STREAM = { "content-type": "text/event-stream; charset=utf-8" };

export function sendJson(response: ServerResponse, status: number, body: unknown, headers = {}) {
  response.writeHead(status, { "content-type": "application/json", ...headers });
  response.end(JSON.stringify(body));
}

/** Answers with OpenAI's error shape. */
export function sendError(
  response: ServerResponse,
  { status, error = "Scripted failure", headers }: Extract<Scripted, { status: number }>,
) {
  const type = status >= 500 ? "server_error" : "invalid_request_error";
  const fields = typeof error === "string" ? { message: error } : error;
  const body = { error: { message: "Scripted failure", type, param: null, code: null, ...fields } };
  sendJson(response, status, body, headers);
}

/** Puts what the script said on the wire. */
export async function play(
  scripted: Scripted,
  asked: Asked,
  format: Format,
  response: ServerResponse,
) {
  const answer = typeof scripted === "string" ? { text: scripted } : scripted;
  if ("status" in answer) return sendError(response, answer);
  if ("raw" in answer) return void response.writeHead(200, STREAM).end(answer.raw);

  const streaming = asked.body.stream === true;
  const pieces = answer.chunks ?? answer.text?.match(/\s*\S+|\s+/g) ?? [];
  let text = "";
  let unsent = format.start();
  const add = (piece: string) => {
    text += piece;
    if (piece) unsent += format.text(piece);
  };
  const flush = (then?: () => void) => {
    if (streaming) response.write(unsent, then);
    else then?.();
    unsent = "";
  };

  if (streaming) response.writeHead(200, STREAM);
  if (typeof pieces === "string" || !(Symbol.asyncIterator in pieces)) {
    for (const piece of pieces) add(piece);
  } else {
    flush();
    for await (const piece of pieces) {
      if (response.destroyed) return;
      add(piece);
      flush();
    }
  }
  if (answer.breakOff) {
    unsent += ": breaking off\n\n";
    return flush(() => response.destroy());
  }

  const calls = (answer.calls ?? []).map(({ name, input }) => ({
    id: `call_${randomUUID().replaceAll("-", "").slice(0, 24)}`,
    name,
    arguments: typeof input === "string" ? input : JSON.stringify(input ?? {}),
  }));
  const usage = answer.usage ?? {
    input: estimateTokens(asked.prompt),
    output: estimateTokens(text + calls.map((call) => call.name + call.arguments).join("")),
  };
  if (streaming) response.end(unsent + format.end({ text, calls, usage }));
  else sendJson(response, 200, format.whole({ text, calls, usage }));
}
