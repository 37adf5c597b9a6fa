import {
  DiscordAPIError,
  HTTPError,
  RateLimitError,
  REST,
  type RequestData,
  RequestMethod,
  type ResponseLike,
  type RouteLike,
} from "discord.js";
import { RESTJSONErrorCodes as Code } from "discord-api-types/v10";
import { type Failure, PlatformError, type Surroundings } from "../../src/protocol/index.ts";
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

const NEVER_LEFT = /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|E(NET|HOST)UNREACH|EADDRNOTAVAIL)$|CERT/;

const FIXES: Record<string, string> = {
  [Code.UnknownChannel]: "Check the channel's id, and that the bot is in its server.",
  [Code.MissingAccess]: "Give the bot View Channel and Read Message History there.",
  [Code.MissingPermissions]: "Give the bot's role the permissions of its invite link there.",
  [Code.CannotSendMessagesToThisUser]: "They must share a server with the bot and allow its DMs.",
};

/** A call that Discord understood and turned down, with Discord's code for why. */
export class Refusal extends PlatformError {
  readonly code: number;

  constructor(message: string, failure: Failure, code: number) {
    super(message, failure);
    this.code = code;
  }
}

export function refusedWith(error: unknown, ...codes: Code[]): boolean {
  return error instanceof Refusal && codes.includes(error.code);
}

export function isPermanent(error: unknown): boolean {
  return error instanceof PlatformError && error.failure.kind === "permanent";
}

/** The SDK's REST client on our network. It tries once, and throws only `PlatformError`. */
export function createClient(options: DiscordOptions, { network, clock }: Surroundings) {
  const rest = new REST({
    ...(options.apiUrl && { api: options.apiUrl.replace(/\/+$/, "") }),
    retries: 0,
    rejectOnRateLimit: () => true,
    // The hub does the pacing, and `call` keeps the deadline.
    globalRequestsPerSecond: Number.POSITIVE_INFINITY,
    timeout: 120_000,
    handlerSweepInterval: 60_000,
    async makeRequest(url, { method, headers, body, signal }): Promise<ResponseLike> {
      const response = await network.fetch(url, { method, headers, body, signal });
      // The SDK leaves the body of a 429 or 5xx unread, which would hold its socket for ever.
      const text = await response.text();
      return {
        ok: response.ok,
        status: response.status,
        statusText: response.statusText,
        headers: response.headers,
        body: null,
        bodyUsed: true,
        text: async () => text,
        json: async () => JSON.parse(text || "{}"),
        arrayBuffer: async () => new ArrayBuffer(0),
      };
    },
  });

  const call =
    (method: RequestMethod) =>
    async (fullRoute: RouteLike, data?: RequestData): Promise<unknown> => {
      const deadline = new AbortController();
      const ms = data?.files ? 60_000 : method === RequestMethod.Get ? 5000 : 15_000;
      const cancel = clock.after(ms, () => deadline.abort());
      try {
        // The SDK forgets the token after any 401.
        rest.setToken(options.botToken);
        return await rest.request({ ...data, method, fullRoute, signal: deadline.signal });
      } catch (error) {
        throw translate(error, method === RequestMethod.Post ? "uncertain" : "temporary");
      } finally {
        cancel();
      }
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

/** Only codes and Discord's own words are passed on, since URLs can hold an interaction's token. */
export function translate(error: unknown, unanswered: "temporary" | "uncertain"): PlatformError {
  if (error instanceof RateLimitError) {
    const ms = Math.ceil(error.retryAfter || Math.max(error.timeToReset, 1000));
    const failure: Failure = { kind: "wait", ms, ...(error.global && { scope: EVERYWHERE }) };
    return new PlatformError(`Discord asks for a pause of ${ms} ms.`, failure);
  }
  if (error instanceof DiscordAPIError) {
    const code = Number(error.code);
    const message =
      error.status === 401 && code !== Code.InvalidWebhookToken
        ? WRONG_TOKEN
        : `Discord refused the call (${error.status}): ${error.message}. ${FIXES[code] ?? ""}`;
    return new Refusal(message.trim(), { kind: "permanent", because: causeOf(code) }, code);
  }
  if (error instanceof HTTPError) {
    return new PlatformError(`Discord failed with status ${error.status}.`, { kind: unanswered });
  }
  const code = error instanceof Error && "code" in error ? error.code : undefined;
  const reason = typeof code === "string" ? code : "no answer in time";
  return new PlatformError(
    `Discord could not be reached (${reason}). Check the network or proxy.`,
    {
      kind: NEVER_LEFT.test(reason) ? "temporary" : unanswered,
    },
  );
}

function causeOf(code: number) {
  // Nothing in an archived thread can be edited, but a new post opens it again.
  if (code === Code.UnknownMessage || code === Code.InvalidActionOnArchivedThread) return "gone";
  return code === Code.InvalidFormBodyOrContentType ? "format" : undefined;
}
