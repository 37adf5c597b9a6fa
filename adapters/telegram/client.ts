import type { Readable } from "node:stream";
import type { ApiError, UserFromGetMe } from "grammy/types";
// The web build is the same SDK without node-fetch, and loads in a tenth of the time.
import { Api, HttpError, type RawApi } from "grammy/web";
import { PlatformError, reasonOf, type Surroundings } from "../../src/protocol/index.ts";

export interface TelegramOptions {
  /** From @BotFather. */
  botToken: string;
  /** Another Bot API server than `https://api.telegram.org`. */
  apiRoot?: string;
  /** The public URL that leads to `POST /telegram` on the webhook listener. Unset, the bot polls. */
  webhookUrl?: string;
  /** What Telegram must send with each webhook call. By default it is derived from the token. */
  webhookSecret?: string;
}

/** Node's own signal, in the looser shape that grammy's types ask for. */
export interface Signal extends AbortSignal {
  dispatchEvent(event: unknown): boolean;
}

/** The Bot API. Each call is made once, has a deadline and fails with a `PlatformError`. */
export interface Client {
  api: RawApi;
  /** Asks Telegram who the bot is, and remembers the answer for `account`. */
  identify(signal?: Signal): Promise<UserFromGetMe>;
  account(): Promise<string>;
  download(fileId: string, signal: AbortSignal): Promise<Readable>;
}

const CALL_MS = 20_000;
const TRANSFER_MS = 120_000;

export function createClient(options: TelegramOptions, { network, clock }: Surroundings): Client {
  const { botToken } = options;
  const apiRoot = (options.apiRoot ?? "https://api.telegram.org").replace(/\/+$/, "");
  const { raw: api, config } = new Api(botToken, { apiRoot, fetch: network.fetch });
  let account: string | undefined;

  /** A signal that aborts after `ms`, or with `outer`, until it is released. */
  function deadline(ms: number, outer?: Listenable) {
    const controller = new AbortController();
    const abort = () => controller.abort();
    const cancel = clock.after(ms, abort);
    if (outer?.aborted) abort();
    outer?.addEventListener("abort", abort);
    function release() {
      cancel();
      outer?.removeEventListener("abort", abort);
    }
    const signal: Signal = controller.signal;
    return { signal, release };
  }

  function unanswered(method: string, error: unknown, late: boolean) {
    const cause = error instanceof HttpError ? error.error : error;
    const reason = late
      ? "no answer came in time"
      : wordsFor(cause).replaceAll(botToken, "[token]");
    return new PlatformError(
      `Telegram's ${method} failed: ${reason}. If this goes on, check the network and the proxy.`,
      { kind: neverLeft(cause) ? "temporary" : kindOfSilence(method) },
    );
  }

  config.use(async (call, method, payload, outer) => {
    const held = "timeout" in payload ? Number(payload.timeout) * 1000 : 0;
    const uploads = method === "sendDocument" || method === "sendPhoto";
    const { signal, release } = deadline(uploads ? TRANSFER_MS : CALL_MS + held, outer);
    try {
      const answer = await call(method, payload, signal);
      if (answer.ok) return answer;
      throw refusal(method, answer, String(answer.description).replaceAll(botToken, "[token]"));
    } catch (error) {
      throw error instanceof PlatformError ? error : unanswered(method, error, signal.aborted);
    } finally {
      release();
    }
  });

  async function identify(signal?: Signal) {
    const me = await api.getMe(signal);
    account = String(me.id);
    return me;
  }

  async function download(file_id: string, outer: Signal) {
    const { file_path } = await api.getFile({ file_id }, outer);
    const { signal, release } = deadline(TRANSFER_MS, outer);
    const url = `${apiRoot}/file/bot${botToken}/${file_path}`;
    const { ok, status, stream } = await network.fetch(url, { signal }).catch((error) => {
      release();
      throw unanswered("download", error, signal.aborted);
    });
    stream.once("close", release);
    if (ok) return stream;
    stream.destroy();
    throw new PlatformError(`Telegram did not hand the file over (${status}). Send it again.`, {
      kind: status >= 500 ? "temporary" : "permanent",
    });
  }

  return { api, identify, download, account: async () => account ?? String((await identify()).id) };
}

/** What Node's signals and grammy's have in common. */
interface Listenable {
  aborted: boolean;
  addEventListener(type: "abort", listener: () => void): void;
  removeEventListener(type: "abort", listener: () => void): void;
}

/** Whether Telegram refused a call for good, as opposed to failing or asking for patience. */
export function isRefusal(error: unknown): error is PlatformError {
  return error instanceof PlatformError && error.failure.kind === "permanent";
}

/** Telegram has no error codes beyond HTTP's, so its words are matched. */
const FIXES: [RegExp, string][] = [
  [
    /^(Unauthorized|Not Found)/,
    "Check TELEGRAM_BOT_TOKEN against the token that @BotFather shows.",
  ],
  [/other getUpdates/, "Another program polls with this token. Stop it, or give it its own bot."],
  [/^Conflict.*webhook/i, "Another program set a webhook for this bot. Stop that program."],
  [/bad webhook/, "The webhook URL must be public HTTPS, on port 443, 80, 88 or 8443."],
  [/secret token/, "The webhook secret may hold up to 256 letters, digits, _ and -."],
  [/blocked by|initiate conversation/, "That person must open the bot's chat and press Start."],
  [/kicked|not a member|chat not found/, "Check the chat's id, and add the bot to that chat."],
  [/rights|WRITE_FORBIDDEN/, "Give the bot that right in the group's settings."],
  [/TOPIC_CLOSED/, "Reopen the topic."],
  [/file is too big/, "Bots can download 20 MB at most. Send a smaller file."],
];

function refusal(method: string, answer: ApiError, words: string): PlatformError {
  const fix = FIXES.find(([pattern]) => pattern.test(words))?.[1] ?? "";
  const message = `Telegram refused ${method}: ${words}. ${fix}`.trim();
  return new PlatformError(message, failureOf(method, answer, words));
}

function failureOf(method: string, answer: ApiError, words: string): PlatformError["failure"] {
  const { error_code: code, parameters } = answer;
  const channel = parameters?.migrate_to_chat_id;
  if (channel) return { kind: "moved", channel: String(channel) };
  if (code === 429) return { kind: "wait", ms: (parameters?.retry_after ?? 1) * 1000 };
  if (code === 409 || /resolve host/.test(words)) return { kind: "temporary" };
  if (!(code < 500)) return { kind: kindOfSilence(method) };
  if (/entit(y|ies)|HTTP URL/i.test(words)) return { kind: "permanent", because: "format" };
  if (/message to (edit|delete) not found|MESSAGE_ID_INVALID/.test(words)) {
    return { kind: "permanent", because: "gone" };
  }
  return { kind: "permanent" };
}

/** Only a call that shows something to people leaves any doubt when its answer is lost. */
function kindOfSilence(method: string) {
  return /^(send|edit|answer|create)/.test(method) ? "uncertain" : "temporary";
}

/** The look-up, the connection or its certificate failed, so no request was written. */
function neverLeft(error: unknown): boolean {
  if (error instanceof AggregateError) return error.errors.every(neverLeft);
  if (!(error instanceof Error)) return false;
  if ("syscall" in error && /^(connect|getaddrinfo)$/.test(String(error.syscall))) return true;
  return "code" in error && /CERT|SIGNATURE/.test(String(error.code));
}

function wordsFor(error: unknown): string {
  if (error instanceof SyntaxError) return "the answer was not the Bot API's JSON";
  return reasonOf(error instanceof AggregateError ? error.errors[0] : error);
}
