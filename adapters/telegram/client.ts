import type { ApiError } from "grammy/types";
// The web build is the same SDK without node-fetch, and loads in a tenth of the time.
import { Api, HttpError } from "grammy/web";
import {
  type Failure,
  PlatformError,
  type Surroundings,
  unanswered,
  within,
} from "../../src/protocol/index.ts";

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

export type Client = ReturnType<typeof createClient>;

const CALL_MS = 20_000;
const UPLOAD_MS = 120_000;
const late = new Error("no answer came in time");

/** The Bot API on our network. It tries once, with a deadline, and throws only `PlatformError`. */
export function createClient(options: TelegramOptions, { network, clock }: Surroundings) {
  const { botToken } = options;
  const apiRoot = (options.apiRoot ?? "https://api.telegram.org").replace(/\/+$/, "");
  const { raw: api, config } = new Api(botToken, { apiRoot, fetch: network.fetch });
  let account: string | undefined;

  config.use(async (call, method, payload, outer) => {
    const held = "timeout" in payload ? Number(payload.timeout) * 1000 : 0;
    const ms = method === "sendDocument" || method === "sendPhoto" ? UPLOAD_MS : CALL_MS + held;
    const signal = outer instanceof AbortSignal ? outer : undefined;
    const answer = await within({ clock, ms, late, signal }, (limited: Signal) =>
      call(method, payload, limited),
    ).catch((error) => {
      throw unanswered(`Telegram's ${method}`, causeOf(error), kindOfSilence(method));
    });
    if (answer.ok) return answer;
    throw refusal(method, answer, String(answer.description).replaceAll(botToken, "[token]"));
  });

  /** Asks Telegram who the bot is, and remembers the answer for `account`. */
  async function identify(signal?: Signal) {
    const me = await api.getMe(signal);
    account = String(me.id);
    return me;
  }

  return {
    api,
    identify,
    /** The bot's user id. */
    account: async () => account ?? String((await identify()).id),
    /** It holds the token, so it belongs in no error. */
    fileUrl: (path: string | undefined) => `${apiRoot}/file/bot${botToken}/${path}`,
  };
}

/** The parser's own words quote the answer, and an error page can quote the token in the URL. */
function causeOf(error: unknown): unknown {
  const cause = error instanceof HttpError ? error.error : error;
  return cause instanceof SyntaxError ? "the answer was not the Bot API's JSON" : cause;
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

function failureOf(method: string, answer: ApiError, words: string): Failure {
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
