import { HubError } from "../protocol/index.ts";
import type { Target } from "./targets.ts";

/** Why one request gave no answer. */
export class RequestFailure extends Error {
  /** `silent` and `temporary` may pass. `refused` and `overflow` would happen again. */
  readonly kind: "temporary" | "silent" | "refused" | "overflow";
  /** In the provider's words, which may quote the prompt and so stay out of the log. */
  readonly said: string;
  readonly status: number | undefined;
  readonly retryAfterMs: number | undefined;

  constructor(kind: RequestFailure["kind"], said: string, status?: number, retryAfterMs?: number) {
    super("The request to the model failed");
    this.kind = kind;
    this.said = said;
    this.status = status;
    this.retryAfterMs = retryAfterMs;
  }
}

export const unreadable = () => new RequestFailure("temporary", "its answer could not be read");

const OVERFLOW =
  /context[_ ](length|size|window)|input token count|prompt is too long|maximum prompt length/i;
const RATE_LIMIT = /rate[_ ]?limit|too many requests|tokens per min/i;
const NO_CREDIT = /insufficient[_ ](quota|balance|credits)/i;
const INVALID = /invalid_(request|prompt|image)|content_(policy|filter)|model_not_found/i;

/** Classifies an error body, which has no status when it came inside a 200. */
export function failureOf(body: unknown, httpStatus?: number, retryAfterMs?: number) {
  const { words, code } = readError(body);
  const status = httpStatus ?? code;
  const said = words.slice(0, 4000);
  return new RequestFailure(kindOf(said, status), said, status, retryAfterMs);
}

function kindOf(said: string, status: number | undefined): RequestFailure["kind"] {
  if (NO_CREDIT.test(said)) return "refused";
  if (status === 429 || RATE_LIMIT.test(said)) return "temporary";
  if (status === 413 || OVERFLOW.test(said)) return "overflow";
  if (status === undefined) return INVALID.test(said) ? "refused" : "temporary";
  return status >= 500 || status === 408 || status === 409 ? "temporary" : "refused";
}

/** Errors come as text, as objects with or without an `error` around them, and in arrays. */
function readError(body: unknown): { words: string; code?: number } {
  if (typeof body !== "object" || body === null) return { words: String(body ?? "") };
  if (Array.isArray(body)) return readError(body[0]);
  const { error, message, code, type, param, metadata }: Record<string, unknown> = { ...body };
  if (error && (typeof error === "object" || !message)) return readError(error);
  // OpenRouter keeps the words of the provider behind it in `metadata`.
  const labels = [code, type, param, metadata && JSON.stringify(metadata)].filter(
    (label) => label && typeof label === "string",
  );
  const text = typeof message === "string" ? message : JSON.stringify(message ?? body);
  return {
    words: labels.length > 0 ? `${text} [${labels.join(", ")}]` : text,
    code: typeof code === "number" && code >= 400 && code < 600 ? code : undefined,
  };
}

/** The failure as the hub reports it: what happened, and what to do. */
export function explain(failure: RequestFailure, target: Target): HubError {
  const { kind, status } = failure;
  const safe = target.apiKey ? failure.said.replaceAll(target.apiKey, "[key]") : failure.said;
  const words = safe.replace(/\s+/g, " ").trim().slice(0, 300).replace(/\.$/, "");
  const cause = [status && `HTTP ${status}`, words].filter(Boolean).join(": ");
  const model = `${target.model} at ${target.host}`;
  const fix = fixFor(failure, target);
  if (kind === "overflow") {
    return new HubError(
      "context_overflow",
      `The prompt is too long for ${model} (${cause}). ${fix}`,
    );
  }
  return kind === "refused"
    ? new HubError("model_refused", `${model} refused the request (${cause}). ${fix}`)
    : new HubError("model_unavailable", `${model} is unavailable (${cause}). ${fix}`);
}

function fixFor({ kind, status = 0, said }: RequestFailure, { settings }: Target): string {
  const { entry, model, baseUrl, apiKey } = settings;
  if (kind === "overflow") return `Lower ${entry}.promptTokens.`;
  if (kind === "silent") return "If the model is only slow, raise limits.modelIdleSeconds.";
  if (status === 402 || NO_CREDIT.test(said)) return "Add credit to the provider's account.";
  if (status === 401 || status === 403 || /api[_ ]key/i.test(said)) return `Check ${apiKey}.`;
  if (status === 404) return `Check ${model}, and ${baseUrl}, which usually ends in /v1.`;
  if (status >= 300 && status < 400) return `Set ${baseUrl} to the address that it redirects to.`;
  if (/\/responses|responses api/i.test(said)) return `Set ${entry}.api to "responses".`;
  if (/tool.choice|--jinja|support tools/i.test(said)) {
    return "Turn on tool calling in the server, or choose a model that has it.";
  }
  if (kind === "refused") return `Check ${model}, ${baseUrl} and the settings under ${entry}.`;
  if (status) return `Try again later, or name another model in ${entry}.fallbacks.`;
  return `Check that the server is running and that ${baseUrl} is right.`;
}
