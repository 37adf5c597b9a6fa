import type { IncomingMessage } from "node:http";
import type { Opts } from "grammy/types";
import {
  type Answer,
  type Fault,
  type Handling,
  rateLimiter,
  serveFile,
  type WireCall,
} from "../wire.ts";
import { createMethods } from "./methods.ts";
import { badRequest, Refusal, readRequest, tooManyRequests, type Upload } from "./request.ts";
import type { Updates } from "./updates.ts";
import { BOT, type World } from "./world.ts";

export const TOKEN = `${BOT.id}:emulated-token-for-a-loopback-server`;

type Methods = ReturnType<typeof createMethods>;
/** Every method's parameters at once, since a request's are known only when it comes. */
type Params = Opts<"getUpdates"> &
  Opts<"setWebhook"> &
  (Methods[keyof Methods] extends (params: infer All) => unknown ? All : never);
type Method = (params: Params, upload: Upload | undefined, request: IncomingMessage) => unknown;

const KINDS: Record<string, WireCall["kind"]> = {
  sendMessage: "send",
  sendPhoto: "send",
  sendDocument: "send",
  editMessageText: "edit",
  editEphemeralMessageText: "edit",
  sendMessageDraft: "stream",
  sendChatAction: "typing",
};

/** Turns HTTP requests into calls of the Bot API, for `startWire`. */
export function botApi(world: World, updates: Updates, rateLimits: boolean) {
  const spend = rateLimiter();
  const table: Record<string, Method> = {
    ...createMethods(world),
    getUpdates: (params, _, request) => updates.getUpdates(params, request.socket),
    setWebhook: updates.setWebhook,
    deleteWebhook: ({ drop_pending_updates }) => updates.setWebhook({ drop_pending_updates }),
    getWebhookInfo: updates.getWebhookInfo,
  };
  const methods = new Map(Object.entries(table));

  async function download(token: string | undefined, path: string): Promise<Answer> {
    const file = token === TOKEN && world.files.get(path.replace("documents/", ""));
    return file
      ? serveFile(file, "application/octet-stream")
      : new Refusal(404, "Not Found").answer;
  }

  return (request: IncomingMessage, body: Buffer): Handling => {
    const [, file, token, method = ""] =
      /^(\/file)?\/bot([^/]*)\/([^?]*)/.exec(request.url ?? "") ?? [];
    if (file) {
      return { method: "download", kind: "other", refuse, perform: () => download(token, method) };
    }
    const { params, upload } = readRequest<Params>(request, body);
    const kind = KINDS[method] ?? "other";
    const channel = params.chat_id?.toString();

    async function perform(): Promise<Answer> {
      try {
        const run = methods.get(method);
        if (token !== TOKEN) throw new Refusal(401, "Unauthorized");
        if (!run) throw new Refusal(404, "Not Found");
        const wait = rateLimits && channel ? spend(...limitsOn(kind, channel)) : 0;
        if (wait > 0) throw tooManyRequests(Math.ceil(wait / 1000));
        return { status: 200, body: { ok: true, result: await run(params, upload, request) } };
      } catch (error) {
        if (error instanceof Refusal) return error.answer;
        throw error;
      }
    }
    return { method, kind, channel, perform, refuse };
  };
}

function limitsOn(kind: WireCall["kind"], chat: string) {
  if (kind === "other") return [];
  if (kind === "stream" || kind === "typing") {
    return [
      { scope: `action ${chat}`, calls: 20, ms: 5000 },
      { scope: `actions ${chat}`, calls: 40, ms: 30_000 },
    ];
  }
  return [
    { scope: "bot", calls: 30, ms: 1000 },
    // One a second, with the short bursts that Telegram lets through.
    { scope: `chat ${chat}`, calls: 3, ms: 3000 },
    ...(chat.startsWith("-") ? [{ scope: `group ${chat}`, calls: 20, ms: 60_000 }] : []),
  ];
}

function refuse(fault: Fault): Answer {
  switch (fault.how) {
    case "rate-limit":
      return tooManyRequests(fault.seconds).answer;
    case "bad-format":
      return badRequest("can't parse entities: Can't find end of the entity").answer;
    case "forbidden":
      return new Refusal(403, "Forbidden: bot was blocked by the user").answer;
    default:
      return new Refusal(500, "Internal Server Error").answer;
  }
}
