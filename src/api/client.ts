import type { z } from "zod";
import type { Health } from "../hub/connections.ts";
import type { approvalSchema, stateSchema } from "../hub/state.ts";
import type { Delta, Event, Message } from "../protocol/index.ts";
import {
  type ClientOptions,
  type EventOptions,
  followEvents,
  type RequestOptions,
  transport,
} from "./client-wire.ts";
import type { runSchema } from "./conversations.ts";
import type { newMessageSchema } from "./messages.ts";

export { ApiError } from "./client-wire.ts";
export type { ClientOptions, EventOptions, RequestOptions };

/** Names a conversation. `agent` is the one that it began with, also after a handoff. */
export interface ConversationRef {
  agent: string;
  id: string;
}

export type NewMessage = z.input<typeof newMessageSchema>;
export type ConversationState = z.infer<typeof stateSchema>;
export type Approval = z.infer<typeof approvalSchema>;
export type RunDetail = z.infer<typeof runSchema>;
export type Client = ReturnType<typeof createClient>;

type Agents = { agents: { name: string; description?: string }[] };
type History = { messages: (Message & { seq: number; at: number; run?: string })[]; next?: number };
type Vitals = { status: "ok" | "unhealthy"; store?: boolean; adapters?: Health[] };
type Waiting = Pick<RequestOptions, "signal" | "timeoutMs">;

const part = encodeURIComponent;
const conversations = (agent: string) => `/v1/agents/${part(agent)}/conversations`;
const pathOf = ({ agent, id }: ConversationRef) => `${conversations(agent)}/${part(id)}`;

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

  return {
    /** The address that it was made with, without a slash at the end. */
    url,

    /** Calls any route and gives its JSON answer. */
    request: json,

    /** Calls a route that does not answer with JSON, such as a file's. */
    open,

    /** Whether messages can arrive. The details take an admin's token. */
    health: (waiting?: Waiting) => json<Vitals>("GET", "/healthz", { ...waiting, alsoAccept: 503 }),

    /** The agents that the token may talk to. The first is the default. */
    agents: async (waiting?: Waiting) => (await json<Agents>("GET", "/v1/agents", waiting)).agents,

    /** Starts a conversation. `user` keeps apart the memory of a program's users. */
    async start(
      agent: string,
      { user, ...waiting }: Waiting & { user?: string } = {},
    ): Promise<ConversationRef> {
      const { id } = await json<{ id: string }>("POST", conversations(agent), {
        ...waiting,
        body: { user },
      });
      return { agent, id };
    },

    /** Sends a message. A command such as `/status` starts no run, and is answered in `reply`. */
    send: (
      conversation: ConversationRef,
      message: string | NewMessage,
      options?: Waiting & Pick<RequestOptions, "idempotencyKey">,
    ) =>
      json<{ id: string; reply?: string }>("POST", `${pathOf(conversation)}/messages`, {
        ...options,
        body: typeof message === "string" ? { content: message } : message,
      }),

    /** The latest messages, oldest first. Pass `next` as `before` for the earlier ones. */
    history: (conversation: ConversationRef, query?: { before?: number; limit?: number }) =>
      json<History>("GET", `${pathOf(conversation)}/history`, { query }),

    /** The log, then new events and deltas as they come, without a gap across reconnections. */
    events: (
      conversation: ConversationRef,
      options?: EventOptions,
    ): AsyncGenerator<Event | Delta> =>
      followEvents(open, `${pathOf(conversation)}/events`, options),

    state: (conversation: ConversationRef, waiting?: Waiting) =>
      json<ConversationState>("GET", `${pathOf(conversation)}/state`, waiting),

    /** Ends the running turn, and says whether there was one. */
    stop: (conversation: ConversationRef, waiting?: Waiting) =>
      json<{ stopped: boolean }>("POST", `${pathOf(conversation)}/stop`, waiting),

    /** The bytes of an image, a file or a long tool result. */
    file: async (conversation: ConversationRef, blob: string, waiting?: Waiting) =>
      (await open("GET", `${pathOf(conversation)}/files/${part(blob)}`, waiting)).arrayBuffer(),

    decide: (approval: string, decision: "approve" | "deny", reason?: string) =>
      json<Approval>("POST", `/v1/approvals/${part(approval)}`, { body: { decision, reason } }),

    run: (id: string, waiting?: Waiting) => json<RunDetail>("GET", `/v1/runs/${part(id)}`, waiting),
  };
}
