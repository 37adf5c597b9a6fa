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
  type Failure,
  PlatformError,
  reasonOf,
  type Surroundings,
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

/** A call that Slack answered with one of its error codes. */
export class Refusal extends PlatformError {
  readonly code: string;

  constructor(code: string, message: string, failure: Failure) {
    super(message, failure);
    this.code = code;
  }
}

export const refused = (error: unknown, ...codes: string[]) =>
  error instanceof Refusal && codes.includes(error.code);

export const failedAs = (error: unknown, kind: Failure["kind"]) =>
  error instanceof PlatformError && error.failure.kind === kind;

export type Client = ReturnType<typeof createClient>;

/** Slack's Web API on our network, with deadlines, no retries and errors that name the fix. */
export function createClient(options: SlackOptions, { network, clock }: Surroundings) {
  const slackApiUrl = options.apiUrl ?? "https://slack.com/api/";

  /** The deadline runs until the body has been read. */
  async function fetch(url: string | URL, init: RequestInit = {}, ms = deadlineFor(String(url))) {
    const deadline = new AbortController();
    const cancel = clock.after(ms, () => deadline.abort(new Error(`no answer in ${ms / 1000} s`)));
    const signal = init.signal ? AbortSignal.any([init.signal, deadline.signal]) : deadline.signal;
    try {
      const response = await network.fetch(url, { ...init, signal });
      response.stream.once("close", cancel);
      // The SDK leaves this body unread, which would cost the connection.
      if (response.status === 429) response.stream.resume();
      return response;
    } catch (error) {
      cancel();
      throw error;
    }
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
  const web = new WebClient(options.botToken, settings);

  /** `method` names the call in errors and rate limits. */
  async function call<T>(method: string, work: (web: WebClient) => Promise<T>): Promise<T> {
    try {
      return await work(web);
    } catch (error) {
      throw translate(method, error);
    }
  }

  /** Whether a URL is Slack's own, or the configured host's. */
  function owns(address: string) {
    if (!URL.canParse(address)) return false;
    const { origin, protocol, hostname } = new URL(address);
    if (origin === new URL(slackApiUrl).origin) return true;
    return protocol === "https:" && /(^|\.)slack(-gov)?\.com$/.test(hostname);
  }

  /** A request to a URL that Slack gave out, beside its API. */
  function request(name: string, url: string, init: RequestInit, ms?: number) {
    return call(name, async () => {
      const response = await fetch(url, init, ms).catch((error) => {
        throw new WebAPIRequestError(error);
      });
      const { status, statusText } = response;
      if (status < 400) return response;
      response.stream.resume();
      if (status !== 429) throw new WebAPIHTTPError(status, statusText, {}, "");
      throw new WebAPIRateLimitedError(Number(response.headers.get("retry-after")) || 1);
    });
  }

  return { settings, call, owns, request };
}

/** A message waits on look-ups before it is stored, so they get little time. */
function deadlineFor(url: string) {
  return url.endsWith(".info") ? 5000 : 30_000;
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
const NEVER_LEFT = /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|E(HOST|NET)UNREACH)$|CERT/;
const OUTAGE = /^(internal_error|fatal_error|request_timeout|service_unavailable)$/;
const BAD_TOKEN = /_auth(ed)?$|^token_|^account_inactive$|_token_type$/;
const FORMAT = /^(invalid_(blocks|chunks)|msg_(blocks_)?too_long|no_text)/;
const OUTSIDE = /^(not_in_channel|channel_not_found)$/;

export function translate(method: string, error: unknown): PlatformError {
  if (error instanceof PlatformError) return error;
  const unsure: Failure = { kind: POSTS.test(method) ? "uncertain" : "temporary" };
  if (error instanceof WebAPIRateLimitedError) return wait(method, error.retryAfter);
  if (error instanceof WebAPIPlatformError) return refusal(method, error.data, unsure);
  if (error instanceof WebAPIHTTPError) {
    const { statusCode } = error;
    // Slack's API refuses with a 200, so a 4xx other than "no such thing" is a proxy's or a glitch.
    const settled = statusCode === 404 || statusCode === 410 || !method.includes(".");
    const failure: Failure =
      statusCode >= 500 ? unsure : { kind: settled ? "permanent" : "temporary" };
    return new PlatformError(`Slack answered ${method} with HTTP ${statusCode}.`, failure);
  }
  const cause = error instanceof WebAPIRequestError ? error.original : error;
  if (reasonOf(cause).startsWith("Retry header")) return wait(method, 1);
  const code = cause instanceof Error && "code" in cause ? String(cause.code) : "";
  return new PlatformError(
    `Could not reach Slack for ${method}: ${reasonOf(cause) || code}. Check the network and proxy.`,
    NEVER_LEFT.test(code) ? { kind: "temporary" } : unsure,
  );
}

/** Posts are limited per channel, and every other method per workspace. */
function wait(method: string, seconds: number) {
  const scope = method === "chat.postMessage" ? undefined : method;
  const message = `Slack limits the rate of ${method}: wait ${seconds} s.`;
  return new PlatformError(message, { kind: "wait", ms: seconds * 1000, scope });
}

function refusal(method: string, data: WebAPIPlatformError["data"], unsure: Failure) {
  const code = data.error ?? "unknown_error";
  // The SDK gives a body that is no JSON as the code.
  if (!/^\w+$/.test(code))
    return new PlatformError(`Slack's answer to ${method} was unreadable.`, unsure);
  if (/^rate_?limited$/.test(code)) return wait(method, data.response_metadata?.retryAfter ?? 1);
  const because = FORMAT.test(code) ? "format" : code === "message_not_found" ? "gone" : undefined;
  const message = `Slack refused ${method}: ${code}. ${fixFor(method, code, data)}`.trim();
  return new Refusal(code, message, OUTAGE.test(code) ? unsure : { kind: "permanent", because });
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
