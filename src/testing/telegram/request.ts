import type { IncomingMessage } from "node:http";
import type { ApiError } from "grammy/types";
import type { Answer } from "../wire.ts";

/** The Bot API's way of saying no. */
export class Refusal extends Error {
  readonly answer: Answer;

  constructor(error_code: number, description: string, parameters?: ApiError["parameters"]) {
    super(description);
    const body: ApiError = { ok: false, error_code, description, parameters };
    this.answer = { status: error_code, body };
  }
}

export function badRequest(words: string): Refusal {
  return new Refusal(400, `Bad Request: ${words}`);
}

export function tooManyRequests(retry_after: number): Refusal {
  return new Refusal(429, `Too Many Requests: retry after ${retry_after}`, { retry_after });
}

export interface Upload {
  name: string;
  bytes: Buffer;
}

/** In a form, these fields are text and every other one is JSON. */
const TEXT_FIELD = /^(text|caption|name|url|secret_token|callback_query_id|file_id|action)$/;

/** A call's parameters, from JSON, a form or the query string, and the file that came with them. */
export function readRequest<Params>(
  request: IncomingMessage,
  body: Buffer,
): { params: Params; upload?: Upload } {
  const type = request.headers["content-type"] ?? "";
  if (type.includes("json")) return { params: JSON.parse(body.toString() || "{}") };
  const boundary = /boundary="?([^";]+)/.exec(type)?.[1];
  const query = `${request.url?.split("?")[1] ?? ""}&${boundary ? "" : body}`;
  const fields = [...new URLSearchParams(query)];
  let upload: Upload | undefined;
  // Telegram takes unquoted file names, which `Response.formData` refuses.
  for (const part of boundary ? body.toString("latin1").split(`--${boundary}`).slice(1, -1) : []) {
    const gap = part.indexOf("\r\n\r\n");
    const head = Buffer.from(part.slice(0, gap), "latin1").toString();
    const bytes = Buffer.from(part.slice(gap + 4, -2), "latin1");
    const name = /filename="?([^";\r]*)/.exec(head)?.[1];
    if (name !== undefined) upload = { name, bytes };
    else fields.push([/name="([^"]*)/.exec(head)?.[1] ?? "", bytes.toString()]);
  }
  const json = fields.map(([name, value]) => {
    const isJson = !TEXT_FIELD.test(name) && /^([[{]|-?\d+$|true$|false$)/.test(value);
    return `${JSON.stringify(name)}:${isJson ? value : JSON.stringify(value)}`;
  });
  return { params: JSON.parse(`{${json.join()}}`), upload };
}
