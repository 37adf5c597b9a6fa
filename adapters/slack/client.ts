import {
  type Logger,
  LogLevel,
  WebAPIHTTPError,
  WebAPIPlatformError,
  WebAPIRateLimitedError,
  WebAPIRequestError,
  WebClient,
  type WebClientOptions,
} from "@slack/web-api";
import {
  buffered,
  type Failure,
  PlatformError,
  PlatformRefusal,
  reasonOf,
  type Surroundings,
  unanswered,
  within,
} from "../../src/protocol/index.ts";

export interface SlackOptions {
  botToken: string;
  /** Receive through Socket Mode. It wins over `signingSecret`. */
  appToken?: string;
  /** Receive through the HTTP Events API. */
  signingSecret?: string;
  /** Another API host, such as `https://slack-gov.com/api/`. */
  apiUrl?: string;
}

export type Client = ReturnType<typeof createClient>;

const CALL_MS = 30_000;
/** A message waits on look-ups before it is stored, so they get little time. */
const LOOK_UP_MS = 5000;
const late = new Error("no answer came in time");

/** Every method of the SDK's client goes through `apiCall`. */
class TranslatingClient extends WebClient {
  override apiCall(method: string, args?: Record<string, unknown>) {
    return super.apiCall(method, args).catch((error) => {
      throw translate(method, error);
    });
  }
}

/** The Web API on our network. It tries once, with a deadline, and throws only `PlatformError`. */
export function createClient(options: SlackOptions, { network, clock }: Surroundings) {
  const slackApiUrl = options.apiUrl ?? "https://slack.com/api/";

  function fetch(
    url: string | URL,
    init: RequestInit = {},
    ms = String(url).endsWith(".info") ? LOOK_UP_MS : CALL_MS,
  ) {
    return within({ clock, ms, late, signal: init.signal ?? undefined }, (signal) =>
      network.fetch(url, { ...init, signal }).then(buffered),
    );
  }

  const settings = {
    slackApiUrl,
    fetch,
    logger: silent,
    retryConfig: { retries: 0 },
    rejectRateLimitedCalls: true,
    // The hub bounds its calls. A queue here would let hung ones hold up other chats.
    maxRequestConcurrency: Number.POSITIVE_INFINITY,
  } satisfies WebClientOptions;

  /** Whether a URL is Slack's own, or the configured host's. */
  function owns(address: string) {
    if (!URL.canParse(address)) return false;
    const { origin, protocol, hostname } = new URL(address);
    if (origin === new URL(slackApiUrl).origin) return true;
    return protocol === "https:" && /(^|\.)slack(-gov)?\.com$/.test(hostname);
  }

  /** Posts to a URL that Slack gave out, beside its API. `name` stands for it in errors. */
  async function post(name: string, url: string, init: RequestInit, ms?: number) {
    const response = await fetch(url, { ...init, method: "POST" }, ms).catch((error) => {
      throw translate(name, error);
    });
    if (!response.ok) throw httpFailure(name, response);
  }

  return { api: new TranslatingClient(options.botToken, settings), settings, owns, post };
}

const ignore = () => {};

/** The SDK logs message text, and whatever else it says reaches us as an error. */
export const silent: Logger = {
  debug: ignore,
  info: ignore,
  warn: ignore,
  error: ignore,
  setName: ignore,
  setLevel: ignore,
  getLevel: () => LogLevel.ERROR,
};

/** Calls that leave a mark, so that repeating them blindly could double it. */
const POSTS = /^(chat\.(post|\w+Stream)|files\.complete|response_url)/;
const OUTAGE = /^(internal_error|fatal_error|request_timeout|service_unavailable)$/;
const BAD_TOKEN = /_auth(ed)?$|^token_|^account_inactive$|_token_type$/;
const FORMAT = /^(invalid_(blocks|chunks)|msg_(blocks_)?too_long|no_text)/;
const OUTSIDE = /^(not_in_channel|channel_not_found)$/;

function kindOfSilence(method: string) {
  return POSTS.test(method) ? "uncertain" : "temporary";
}

export function translate(method: string, error: unknown): PlatformError {
  if (error instanceof WebAPIRateLimitedError) return wait(method, error.retryAfter);
  if (error instanceof WebAPIPlatformError) return refusal(method, error.data);
  if (error instanceof WebAPIHTTPError) return httpFailure(method, { status: error.statusCode });
  const cause = error instanceof WebAPIRequestError ? error.original : error;
  // This is how the SDK reports a 429 that names no wait.
  if (reasonOf(cause).startsWith("Retry header")) return wait(method, 1);
  return unanswered(`Slack's ${method}`, cause, kindOfSilence(method));
}

/** The error for an HTTP status that is no success. */
export function httpFailure(
  method: string,
  { status, headers }: { status: number; headers?: Headers },
): PlatformError {
  if (status === 429) return wait(method, Number(headers?.get("retry-after")) || 1);
  const message = `Slack answered ${method} with HTTP ${status}.`;
  if (status >= 500) return new PlatformError(message, { kind: kindOfSilence(method) });
  // The API's methods, whose names have a dot, refuse with a 200. So there, a status other than
  // "no such thing" is a proxy's or a glitch.
  const settled = status === 404 || status === 410 || !method.includes(".");
  return new PlatformError(message, { kind: settled ? "permanent" : "temporary" });
}

/** Posts are limited per channel, and every other method per workspace. */
function wait(method: string, seconds: number) {
  const scope = method === "chat.postMessage" ? undefined : method;
  const message = `Slack limits the rate of ${method}: wait ${seconds} s.`;
  return new PlatformError(message, { kind: "wait", ms: seconds * 1000, scope });
}

function refusal(method: string, data: WebAPIPlatformError["data"]) {
  const unsure: Failure = { kind: kindOfSilence(method) };
  const code = data.error ?? "unknown_error";
  // The SDK gives a body that is no JSON as the code.
  if (!/^\w+$/.test(code)) {
    return new PlatformError(`Slack's answer to ${method} was unreadable.`, unsure);
  }
  if (/^rate_?limited$/.test(code)) return wait(method, data.response_metadata?.retryAfter ?? 1);
  const because = FORMAT.test(code) ? "format" : code === "message_not_found" ? "gone" : undefined;
  const message = `Slack refused ${method}: ${code}. ${fixFor(method, code, data)}`.trim();
  const failure: Failure = OUTAGE.test(code) ? unsure : { kind: "permanent", because };
  return new PlatformRefusal(message, failure, code);
}

function fixFor(method: string, code: string, data: object) {
  if (method.startsWith("apps.") && (BAD_TOKEN.test(code) || code === "missing_scope")) {
    return "Set SLACK_APP_TOKEN to an app-level token (xapp-…) with connections:write.";
  }
  if (BAD_TOKEN.test(code)) return "Set SLACK_BOT_TOKEN to the Bot User OAuth Token (xoxb-…).";
  if (code === "missing_scope") {
    return `Add the scope ${"needed" in data ? data.needed : "it needs"}, then reinstall the app.`;
  }
  return OUTSIDE.test(code) ? "Check the channel's id, and invite the bot to it." : "";
}

/** A field that the answer to a method must have. */
export function given(field: string | undefined, method: string): string {
  if (field) return field;
  const message = `Slack's answer to ${method} was incomplete. Check SLACK_API_URL.`;
  throw new PlatformError(message, { kind: "permanent" });
}
