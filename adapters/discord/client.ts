import {
  DiscordAPIError,
  HTTPError,
  RateLimitError,
  REST,
  type RequestData,
  RequestMethod,
  type RouteLike,
} from "discord.js";
import { RESTJSONErrorCodes as Code } from "discord-api-types/v10";
import {
  buffered,
  type Failure,
  PlatformError,
  PlatformRefusal,
  type Surroundings,
  unanswered,
  within,
} from "../../src/protocol/index.ts";
import { identifiedSchema } from "./payloads.ts";

export interface DiscordOptions {
  botToken: string;
  /** Another API host, without the version: `https://discord.com/api`. */
  apiUrl?: string;
}

export type Client = ReturnType<typeof createClient>;

/** The scope of the allowance that all calls share. */
export const EVERYWHERE = "global";

export const WRONG_TOKEN =
  "Discord refused the bot token. Reset it under Bot in the developer portal, and set DISCORD_BOT_TOKEN.";

const late = new Error("no answer came in time");

const FIXES: Record<string, string> = {
  [Code.UnknownChannel]: "Check the channel's id, and that the bot is in its server.",
  [Code.MissingAccess]: "Give the bot View Channel and Read Message History there.",
  [Code.MissingPermissions]: "Give the bot's role the permissions of its invite link there.",
  [Code.CannotSendMessagesToThisUser]: "They must share a server with the bot and allow its DMs.",
};

/** The HTTP API on our network. It tries once, with a deadline, and throws only `PlatformError`. */
export function createClient(options: DiscordOptions, { network, clock }: Surroundings) {
  const rest = new REST({
    ...(options.apiUrl && { api: options.apiUrl.replace(/\/+$/, "") }),
    retries: 0,
    rejectOnRateLimit: () => true,
    // The hub does the pacing, and `call` keeps the deadline.
    globalRequestsPerSecond: Number.POSITIVE_INFINITY,
    timeout: 120_000,
    handlerSweepInterval: 60_000,
    makeRequest: (url, { method, headers, body, signal }) =>
      network.fetch(url, { method, headers, body, signal }).then(buffered),
  });

  const call =
    (method: RequestMethod) =>
    async (fullRoute: RouteLike, data?: RequestData): Promise<unknown> => {
      const ms = data?.files ? 60_000 : method === RequestMethod.Get ? 5000 : 15_000;
      // The SDK forgets the token after any 401.
      rest.setToken(options.botToken);
      return within({ clock, ms, late }, (signal) =>
        rest.request({ ...data, method, fullRoute, signal }),
      ).catch((error) => {
        throw translate(error, method === RequestMethod.Post ? "uncertain" : "temporary");
      });
    };

  const get = call(RequestMethod.Get);

  // A bot token begins with the bot's id.
  const spelled = Buffer.from(options.botToken.split(".")[0] ?? "", "base64").toString();
  let self = /^\d{17,20}$/.test(spelled) ? spelled : undefined;

  return {
    get,
    post: call(RequestMethod.Post),
    patch: call(RequestMethod.Patch),
    put: call(RequestMethod.Put),
    delete: call(RequestMethod.Delete),
    /** The bot's user id. */
    async account(): Promise<string> {
      self ??= idOf(await get("/users/@me"), "temporary");
      return self;
    },
    signedInAs(id: string) {
      self = id;
    },
  };
}

/** The id of what a call made or found. */
export function idOf(answer: unknown, otherwise: "temporary" | "uncertain"): string {
  const id = identifiedSchema.safeParse(answer).data?.id;
  if (id) return id;
  throw new PlatformError("Discord's answer held no id. Check DISCORD_API_URL.", {
    kind: otherwise,
  });
}

/** No URL is passed on, since one can hold an interaction's token. */
function translate(error: unknown, unsure: "temporary" | "uncertain"): PlatformError {
  if (error instanceof RateLimitError) {
    const ms = Math.ceil(error.retryAfter || Math.max(error.timeToReset, 1000));
    const failure: Failure = { kind: "wait", ms, ...(error.global && { scope: EVERYWHERE }) };
    return new PlatformError(`Discord asks for a pause of ${ms} ms.`, failure);
  }
  if (error instanceof DiscordAPIError) return refusal(error);
  if (error instanceof HTTPError) {
    return new PlatformError(`Discord failed with status ${error.status}.`, { kind: unsure });
  }
  return unanswered("The call to Discord", error, unsure);
}

function refusal({ code, status, message: words }: DiscordAPIError): PlatformError {
  // Discord's own refusals have a code. These come from a firewall in front of it, and can pass.
  if (code === undefined && [403, 407, 408].includes(status)) {
    return unanswered("The call to Discord", `a proxy or firewall answered ${status}`, "temporary");
  }
  const message =
    status === 401 && code !== Code.InvalidWebhookToken
      ? WRONG_TOKEN
      : `Discord refused the call (${status}): ${words}. ${FIXES[code] ?? ""}`;
  return new PlatformRefusal(message.trim(), { kind: "permanent", because: causeOf(code) }, code);
}

function causeOf(code: number | string) {
  // Nothing in an archived thread can be edited, but a new post opens it again.
  if (code === Code.UnknownMessage || code === Code.InvalidActionOnArchivedThread) return "gone";
  return code === Code.InvalidFormBodyOrContentType ? "format" : undefined;
}
