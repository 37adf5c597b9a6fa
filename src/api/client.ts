import type { z } from "zod";
import type { Delta, Event } from "../protocol/index.ts";
import { type EventOptions, followEvents } from "./client-events.ts";
import {
  type ClientOptions,
  type Method,
  type RequestOptions,
  transport,
} from "./client-transport.ts";
import type { routes } from "./routes/index.ts";

export { ApiError } from "./client-transport.ts";
export type { ClientOptions, EventOptions, RequestOptions };

type Known<Match> = Extract<(typeof routes)[number], Match>;
type Schema<M, P, Part extends "body" | "answer"> = Exclude<
  Known<{ method: M; path: P }>[Part],
  string | undefined
>;

/** The paths that take a method, as the API's description writes them: `/v1/runs/{id}`. */
export type PathOf<M extends Method> = Known<{ method: M }>["path"];
export type BodyOf<M extends Method, P> = z.input<Schema<M, P, "body">>;
export type AnswerOf<M extends Method, P> = z.output<Schema<M, P, "answer">>;

const CONVERSATION = "/v1/agents/{agent}/conversations/{id}";

/** Names a conversation. `agent` is the one that it began with, also after a handoff. */
export type ConversationRef = { agent: string; id: string };
export type NewMessage = BodyOf<"POST", `${typeof CONVERSATION}/messages`>;
export type ConversationState = AnswerOf<"GET", `${typeof CONVERSATION}/state`>;
export type Approval = AnswerOf<"POST", "/v1/approvals/{id}">;
export type RunDetail = AnswerOf<"GET", "/v1/runs/{id}">;
export type Client = ReturnType<typeof createClient>;

type Waiting = Pick<RequestOptions, "signal" | "timeoutMs">;

/**
 * A client of a hub's HTTP API, for Node and for browsers. Every failure is an `ApiError`.
 *
 * ```ts
 * const hub = createClient({ url: "http://127.0.0.1:8787", token });
 * const conversation = await hub.start("assistant");
 * await hub.send(conversation, "Hello");
 * for await (const event of hub.events(conversation)) {
 *   if (event.type === "agent.run.finished") break;
 * }
 * ```
 */
export function createClient(options: ClientOptions) {
  const { url, open, json } = transport(options);

  /** Calls a route: `request("DELETE", "/v1/tokens/{id}", { params: { id } })`. */
  function request<M extends Method, P extends PathOf<M>>(
    method: M,
    path: P,
    options?: RequestOptions & { body?: BodyOf<M, P> },
  ): Promise<AnswerOf<M, P>>;
  /** Calls a path that is already filled in. The caller names the answer's type. */
  function request<Answer>(method: Method, path: string, options?: RequestOptions): Promise<Answer>;
  function request(method: Method, path: string, options?: RequestOptions) {
    return json(method, path, options);
  }

  return {
    /** The address that it was made with, without a slash at the end. */
    url,

    request,

    /** Calls a route that does not answer with JSON, such as a file's. */
    open,

    /** Whether messages can arrive. The details take an admin's token. */
    health: (waiting?: Waiting) => request("GET", "/healthz", { ...waiting, alsoAccept: 503 }),

    /** The agents that the token may talk to. The first is the default. */
    agents: async (waiting?: Waiting) => (await request("GET", "/v1/agents", waiting)).agents,

    /** Starts a conversation. `user` keeps apart the memory of a program's users. */
    async start(
      agent: string,
      { user, ...waiting }: Waiting & { user?: string } = {},
    ): Promise<ConversationRef> {
      const options = { ...waiting, params: { agent }, body: { user } };
      return { agent, ...(await request("POST", "/v1/agents/{agent}/conversations", options)) };
    },

    /** Sends a message. A command such as `/status` starts no run, and is answered in `reply`. */
    send: (
      params: ConversationRef,
      message: string | NewMessage,
      options?: Waiting & Pick<RequestOptions, "idempotencyKey">,
    ) =>
      request("POST", `${CONVERSATION}/messages`, {
        ...options,
        params,
        body: typeof message === "string" ? { content: message } : message,
      }),

    /** The latest messages, oldest first. Pass `next` as `before` for the earlier ones. */
    history: (params: ConversationRef, query?: { before?: number; limit?: number }) =>
      request("GET", `${CONVERSATION}/history`, { params, query }),

    /** The log, then new events and deltas as they come, without a gap across reconnections. */
    events: (params: ConversationRef, options?: EventOptions): AsyncGenerator<Event | Delta> =>
      followEvents((more) => open("GET", `${CONVERSATION}/events`, { ...more, params }), options),

    state: (params: ConversationRef, waiting?: Waiting) =>
      request("GET", `${CONVERSATION}/state`, { ...waiting, params }),

    /** Ends the running turn, and says whether there was one. */
    stop: (params: ConversationRef, waiting?: Waiting) =>
      request("POST", `${CONVERSATION}/stop`, { ...waiting, params }),

    /** The bytes of an image, a file or a long tool result. */
    async file(conversation: ConversationRef, blob: string, waiting?: Waiting) {
      const options = { ...waiting, params: { ...conversation, blob } };
      return (await open("GET", `${CONVERSATION}/files/{blob}`, options)).arrayBuffer();
    },

    decide: (id: string, decision: "approve" | "deny", reason?: string) =>
      request("POST", "/v1/approvals/{id}", { params: { id }, body: { decision, reason } }),

    run: (id: string, waiting?: Waiting) =>
      request("GET", "/v1/runs/{id}", { ...waiting, params: { id } }),
  };
}
