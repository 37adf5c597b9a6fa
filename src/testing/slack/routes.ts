import type { IncomingMessage } from "node:http";
import type { Place } from "../emulator.ts";
import { type Answer, type Fault, type Handling, rateLimiter, serveFile } from "../wire.ts";
import { type Args, contentOf, Refusal } from "./content.ts";
import type { Methods, Settings } from "./methods.ts";
import type { Workspace } from "./workspace.ts";

export const TOKENS = {
  bot: "xoxb-0000-emulated-bot-token",
  app: "xapp-1-emulated-app-token",
  signing: "emulated-signing-secret",
};

/** What a `response_url` stands for. It takes five answers. */
export interface Responder {
  place: Place;
  user: string;
  uses: number;
}

/** Each method's kind, the scope that it needs, and its calls a minute. */
const TRAITS: Record<string, [Handling["kind"], string, number]> = {
  "chat.postMessage": ["send", "chat:write", 600],
  "chat.postEphemeral": ["send", "chat:write", 100],
  "chat.update": ["edit", "chat:write", 50],
  "chat.delete": ["other", "chat:write", 50],
  "chat.startStream": ["stream", "chat:write", 20],
  "chat.appendStream": ["stream", "chat:write", 100],
  "chat.stopStream": ["stream", "chat:write", 20],
  "agents.sessions.setStatus": ["typing", "chat:write", 50],
  "assistant.threads.setStatus": ["typing", "chat:write", 600],
  "files.getUploadURLExternal": ["other", "files:write", 100],
  "files.completeUploadExternal": ["send", "files:write", 100],
  "users.info": ["other", "users:read", 100],
  "conversations.info": ["other", "channels:read", 50],
  "conversations.open": ["other", "im:write", 50],
  "conversations.history": ["other", "channels:history", 50],
  "conversations.replies": ["other", "channels:history", 50],
};

interface Parts {
  workspace: Workspace;
  methods: Methods;
  settings: Settings;
  responders: Map<string, Responder>;
  rateLimits: boolean;
}

/** Slack's HTTP side: the Web API, response URLs, uploads and downloads. */
export function routes({ workspace, methods, settings, responders, rateLimits }: Parts) {
  const limit = rateLimiter();

  function call(method: string, args: Args, token: string | undefined): Answer {
    const [, scope, calls = 100] = TRAITS[method] ?? [];
    const perform = Object.hasOwn(methods, method) && methods[method];
    if (!perform) return failure("unknown_method");
    if (!token) return failure("not_authed");
    if (token !== TOKENS.app && token !== TOKENS.bot) return failure("invalid_auth");
    if ((token === TOKENS.app) !== method.startsWith("apps.")) {
      return failure("not_allowed_token_type");
    }
    if (scope && !settings.scopes.includes(scope)) return failure("missing_scope", scope);
    if (rateLimits) {
      // A channel takes about one post a second, and tolerates a short burst.
      const burst = method === "chat.postMessage" && { scope: `${args.channel}`, calls: 3 };
      const ms = limit(
        { scope: method, calls, ms: 60_000 },
        ...(burst ? [{ ...burst, ms: 3000 }] : []),
      );
      if (ms > 0) return answerFault({ how: "rate-limit", seconds: ms / 1000 });
    }
    const headers = { "x-oauth-scopes": settings.scopes.join(",") };
    return attempt(() => ({ status: 200, body: { ok: true, ...perform(args) }, headers }));
  }

  function respond(responder: Responder | undefined, body: Buffer): Answer {
    const channel = responder && workspace.channels.get(responder.place.channel);
    if (!channel) return { ...failure("expired_url"), status: 404 };
    if (++responder.uses > 5) return { ...failure("used_url"), status: 404 };
    const { text, blocks, thread_ts, response_type } = JSON.parse(body.toString());
    const privateTo = response_type === "in_channel" ? undefined : responder.user;
    return attempt(() => {
      const content = contentOf({ text, blocks: JSON.stringify(blocks) });
      workspace.publish(channel, { thread_ts }, content, { privateTo });
      return { status: 200, body: { ok: true } };
    });
  }

  async function download(id: string, token: string | undefined): Promise<Answer> {
    const file = workspace.files.get(id);
    if (!file) return { status: 404 };
    // Without the right, Slack answers with its sign-in page and a 200.
    if (token !== TOKENS.bot || !settings.scopes.includes("files:read")) {
      const body = Buffer.from("<!DOCTYPE html><html><title>Sign in | Slack</title></html>");
      return { status: 200, body, headers: { "content-type": "text/html" } };
    }
    return serveFile(file, file.mime);
  }

  function upload(id: string, bytes: Buffer): Answer {
    const file = workspace.files.get(id);
    if (file) file.bytes = bytes;
    return { status: file ? 200 : 404, body: Buffer.from(`OK - ${bytes.length}`) };
  }

  return (request: IncomingMessage, body: Buffer): Handling => {
    const [, area, name = ""] = (request.url ?? "").split(/[/?]/);
    const token = request.headers.authorization?.replace("Bearer ", "");
    const other = { kind: "other", refuse: answerFault } as const;
    if (area === "files") {
      return { ...other, method: "download", perform: () => download(name, token) };
    }
    if (area === "upload") return { ...other, method: "upload", perform: () => upload(name, body) };
    if (area === "respond") {
      const responder = responders.get(name);
      const perform = () => respond(responder, body);
      const channel = responder?.place.channel;
      return { ...other, method: "response_url", kind: "send", channel, perform };
    }
    const args: Args = Object.fromEntries(new URLSearchParams(body.toString()));
    return {
      method: name,
      kind: TRAITS[name]?.[0] ?? "other",
      channel: args.channel ?? args.channel_id,
      perform: () => call(name, args, token ?? args.token),
      refuse: answerFault,
    };
  };
}

function attempt(work: () => Answer): Answer {
  try {
    return work();
  } catch (error) {
    if (error instanceof Refusal) return failure(error.message);
    throw error;
  }
}

function failure(error: string, needed?: string): Answer {
  return { status: 200, body: { ok: false, error, needed } };
}

function answerFault(fault: Fault): Answer {
  if (fault.how === "bad-format") return failure("invalid_blocks");
  if (fault.how === "forbidden") return failure("not_in_channel");
  if (fault.how !== "rate-limit") return { ...failure("internal_error"), status: 500 };
  const headers = { "retry-after": String(Math.ceil(fault.seconds)) };
  return { ...failure("ratelimited"), status: 429, headers };
}
