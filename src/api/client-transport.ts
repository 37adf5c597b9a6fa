import type { ErrorShape } from "../protocol/index.ts";

const TIMEOUT_MS = 30_000;

export type Method = "GET" | "POST" | "PUT" | "PATCH" | "DELETE";

export interface ClientOptions {
  /** Where the hub listens, such as `http://127.0.0.1:8787`. In the hub's own pages, `""`. */
  url: string;
  token: string;
  /** In place of the global one: to go through a proxy, say. */
  fetch?: (url: string, init: RequestInit) => Promise<Response>;
}

export interface RequestOptions {
  /** The values of the names that the path has in braces. */
  params?: Record<string, string>;
  query?: Record<string, string | number | boolean | undefined>;
  body?: unknown;
  /** A message that is sent again with the same key counts once. */
  idempotencyKey?: string;
  lastEventId?: number;
  signal?: AbortSignal;
  /** How long the hub may take to answer. By default, 30 seconds. */
  timeoutMs?: number;
  /** A status that is an answer and not an error, as 503 is from `/healthz`. */
  alsoAccept?: number;
}

/** The API's own error, or one with the code `unreachable`, `timed_out` or `bad_answer`. */
export class ApiError extends Error implements ErrorShape {
  readonly code: string;
  /** The HTTP status, or 0 if no answer came. */
  readonly status: number;

  constructor({ code, message }: ErrorShape, status: number, cause?: unknown) {
    super(message, { cause });
    this.code = code;
    this.status = status;
  }
}

export function transport({ url, token, fetch = globalThis.fetch }: ClientOptions) {
  const base = url.replace(/\/+$/, "");
  const hub = base ? `The hub at ${base}` : "The hub";

  function badAnswer(status: number) {
    const message = `${hub} gave an answer that is not Partyline's (HTTP ${status}).`;
    return new ApiError({ code: "bad_answer", message }, status);
  }

  /** The deadline lasts until `read` is done. `signal` also ends a body that is read later. */
  async function exchange<T>(
    method: Method,
    path: string,
    { params = {}, query = {}, body, signal, timeoutMs = TIMEOUT_MS, ...more }: RequestOptions,
    read: (response: Response) => Promise<T>,
  ): Promise<T> {
    const filled = path.replace(/\{(\w+)\}/g, (_, name) => encodeURIComponent(params[name] ?? ""));
    const search = new URLSearchParams();
    for (const [name, value] of Object.entries(query))
      if (value !== undefined) search.set(name, String(value));
    const headers: Record<string, string> = { authorization: `Bearer ${token}` };
    if (body !== undefined) headers["content-type"] = "application/json";
    if (more.idempotencyKey) headers["idempotency-key"] = more.idempotencyKey;
    if (more.lastEventId) headers["last-event-id"] = String(more.lastEventId);

    const deadline = new AbortController();
    const timer = setTimeout(() => deadline.abort(), timeoutMs);
    try {
      const response = await fetch(`${base}${filled}${search.size > 0 ? `?${search}` : ""}`, {
        method,
        headers,
        body: JSON.stringify(body),
        signal: signal ? AbortSignal.any([signal, deadline.signal]) : deadline.signal,
      });
      // An error that may pass says when to try again, and the accepted answer does not.
      const accepted = response.status === more.alsoAccept && !response.headers.has("retry-after");
      if (response.ok || accepted) return await read(response);
      const { error } = await parse<{ error?: Partial<ErrorShape> }>(response);
      if (!error?.code || !error.message) throw badAnswer(response.status);
      throw new ApiError({ code: error.code, message: error.message }, response.status);
    } catch (error) {
      if (error instanceof ApiError || signal?.aborted) throw error;
      const failure = deadline.signal.aborted
        ? { code: "timed_out", message: `${hub} gave no answer in ${timeoutMs / 1000} seconds.` }
        : { code: "unreachable", message: `${hub} cannot be reached.` };
      throw new ApiError(failure, 0, error);
    } finally {
      clearTimeout(timer);
    }
  }

  async function parse<Answer>(response: Response): Promise<Answer> {
    const text = await response.text();
    try {
      const answer = JSON.parse(text);
      if (answer && typeof answer === "object") return answer;
    } catch {
      // A proxy's error page, or another program on the hub's port.
    }
    throw badAnswer(response.status);
  }

  return {
    url: base,
    open: (method: Method, path: string, options: RequestOptions = {}) =>
      exchange(method, path, options, async (response) => response),
    json: <Answer>(method: Method, path: string, options: RequestOptions = {}) =>
      exchange(method, path, options, parse<Answer>),
  };
}
