import { Agent, request } from "node:http";
import type { Socket } from "node:net";
import type { Opts, Update, WebhookInfo } from "grammy/types";
import { badRequest, Refusal } from "./request.ts";

const WEBHOOK_CONNECTIONS = 40;
/** Telegram backs off for up to two minutes, which no test wants to wait for. */
const WEBHOOK_RETRY_MS = 100;

interface Poll {
  /** Answers with what is queued, or with a refusal. */
  end(refusal?: Refusal): void;
  silence(): void;
}

export type Updates = ReturnType<typeof createUpdates>;

/** The bot's queue of updates. Each stays in it until a later poll or a webhook's 2xx confirms it. */
export function createUpdates() {
  const queue = new Map<number, { update: Update; chat: number }>();
  const sockets = new Set<Socket>();
  /** Chats with a webhook call under way. A chat's updates are delivered one at a time. */
  const busy = new Set<number>();
  const agent = new Agent({ keepAlive: true, timeout: 4000 });
  let nextId = 700_000_001;
  let allowed: readonly string[] = [];
  let waiting: Poll | undefined;
  let webhook: Opts<"setWebhook"> | undefined;
  let lastError: Pick<WebhookInfo, "last_error_date" | "last_error_message"> = {};
  let waking = false;

  function push(chat: number, content: Omit<Update, "update_id">) {
    const [kind = ""] = Object.keys(content);
    if (allowed.length === 0 || allowed.includes(kind)) force(chat, content);
  }

  /** Queues an update whether or not the bot asked for its kind. */
  function force(chat: number, content: object) {
    const update_id = nextId++;
    queue.set(update_id, { update: { update_id, ...content }, chat });
    wake();
  }

  function wake() {
    if (waking) return;
    waking = true;
    setImmediate(() => {
      waking = false;
      if (webhook) pump(webhook);
      else if (queue.size > 0) waiting?.end();
    });
  }

  function head(limit = 100) {
    const updates: Update[] = [];
    for (const { update } of queue.values()) {
      if (updates.push(update) >= Math.min(limit, 100)) break;
    }
    return updates;
  }

  function getUpdates(params: Opts<"getUpdates">, socket: Socket) {
    if (webhook) {
      const words = "can't use getUpdates method while webhook is active";
      throw new Refusal(409, `Conflict: ${words}; use deleteWebhook to delete the webhook first`);
    }
    const { offset = 0, limit, timeout = 0 } = params;
    allowed = params.allowed_updates ?? allowed;
    const words = "make sure that only one bot instance is running";
    waiting?.end(new Refusal(409, `Conflict: terminated by other getUpdates request; ${words}`));
    // An offset far ahead is ignored.
    for (const id of offset <= nextId + 10 ? queue.keys() : []) {
      if (id >= offset) break;
      queue.delete(id);
    }
    if (queue.size > 0 || timeout <= 0 || socket.destroyed) return head(limit);
    return new Promise<Update[]>((resolve, reject) => {
      const timer = setTimeout(() => poll.end(), timeout * 1000);
      const closed = () => poll.end();
      const poll: Poll = {
        silence() {
          clearTimeout(timer);
          if (waiting === poll) waiting = undefined;
        },
        end(refusal) {
          poll.silence();
          sockets.delete(socket.off("close", closed));
          if (refusal) reject(refusal);
          else resolve(head(limit));
        },
      };
      sockets.add(socket.on("close", closed));
      waiting = poll;
    });
  }

  function pump(to: Opts<"setWebhook">) {
    for (const { update, chat } of queue.values()) {
      if (busy.size >= (to.max_connections ?? WEBHOOK_CONNECTIONS)) return;
      if (busy.has(chat)) continue;
      busy.add(chat);
      deliver(to, update).then((fault) => {
        const release = () => {
          busy.delete(chat);
          wake();
        };
        if (fault) {
          lastError = { last_error_date: Math.ceil(Date.now() / 1000), last_error_message: fault };
          setTimeout(release, WEBHOOK_RETRY_MS).unref();
        } else {
          queue.delete(update.update_id);
          release();
        }
      });
    }
  }

  /** Gives Telegram's words for what went wrong, if anything did. */
  function deliver({ url, secret_token }: Opts<"setWebhook">, update: Update) {
    const secret = secret_token && { "x-telegram-bot-api-secret-token": secret_token };
    const headers = { "content-type": "application/json", ...secret };
    return new Promise<string | undefined>((resolve) => {
      const call = request(url, { method: "POST", headers, agent, timeout: 60_000 }, (response) => {
        const { statusCode = 0, statusMessage } = response.resume();
        const fault = `Wrong response from the webhook: ${statusCode} ${statusMessage}`;
        resolve(statusCode < 300 ? undefined : fault);
      });
      call.on("timeout", () => call.destroy());
      call.on("error", () => resolve("Connection refused")).end(JSON.stringify(update));
    }).catch(() => "Unsupported URL");
  }

  /** Like a local Bot API server, it takes plain HTTP and any port. No URL removes the webhook. */
  function setWebhook(params: Partial<Opts<"setWebhook">>) {
    const { url, secret_token = "" } = params;
    if (url && !URL.canParse(url)) throw badRequest("bad webhook: invalid webhook URL specified");
    if (!/^[\w-]{0,256}$/.test(secret_token)) {
      throw badRequest("secret token contains unallowed characters");
    }
    if (params.drop_pending_updates) queue.clear();
    if (url) waiting?.end(new Refusal(409, "Conflict: terminated by setWebhook request"));
    allowed = params.allowed_updates ?? allowed;
    webhook = url ? { ...params, url } : undefined;
    lastError = {};
    wake();
    return true;
  }

  return {
    push,
    force,
    getUpdates,
    setWebhook,
    getWebhookInfo: (): WebhookInfo => ({
      url: webhook?.url ?? "",
      has_custom_certificate: false,
      pending_update_count: queue.size,
      ...lastError,
    }),
    connections: () => sockets.size,
    unacknowledged: () => queue.size,
    stall: () => waiting?.silence(),
    disconnect() {
      for (const socket of sockets) socket.destroy();
      agent.destroy();
    },
    close() {
      webhook = undefined;
      waiting?.silence();
      agent.destroy();
    },
  };
}
