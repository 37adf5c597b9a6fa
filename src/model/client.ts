import type { ModelReply, ModelRequest } from "../protocol/index.ts";
import { chatReader } from "./chat-reply.ts";
import { chatBody } from "./chat-request.ts";
import type { Dialect } from "./dialect.ts";
import type { Exchange } from "./exchange.ts";
import { RequestFailure } from "./failure.ts";
import {
  adaptRequest,
  knownQuirks,
  lastingQuirks,
  type Quirks,
  suspectedQuirks,
} from "./quirks.ts";
import { readReply } from "./reply.ts";
import { responsesReader } from "./responses-reply.ts";
import { responsesBody } from "./responses-request.ts";
import type { Sdk } from "./sdk.ts";
import type { Target } from "./targets.ts";
import { thinkFilter } from "./think.ts";

const DIALECTS: Record<Target["api"], Dialect> = {
  chat: { path: "/chat/completions", body: chatBody, reader: chatReader },
  responses: { path: "/responses", body: responsesBody, reader: responsesReader },
};

/** The way to one model, with what has been learned about its server. */
export interface Client {
  target: Target;
  sdk: Sdk;
  /** One attempt, which is repeated at once in another form if the server names what it lacks. */
  ask(request: ModelRequest): Promise<ModelReply>;
}

export async function openClient(target: Target, exchange: Exchange): Promise<Client> {
  const { Sdk } = await import("./sdk.ts");
  const sdk = new Sdk(target, exchange);
  const dialect = DIALECTS[target.api];
  const { url, headers } = await sdk.prepare(dialect.path);
  let learned = knownQuirks(target);
  /** Its last answer began inside a `<think>` block, so the next is expected to as well. */
  let beginsInThought = false;

  function encode(request: ModelRequest, quirks: Quirks): string {
    const body = dialect.body(adaptRequest(request, target, quirks), target, quirks);
    const json = JSON.stringify(Object.assign(body, target.parameters));
    // Text that was cut may hold half a surrogate pair, for which servers refuse the whole body.
    return json.includes("\\ud") ? JSON.stringify(body, wellFormed) : json;
  }

  /** The quirks to try next: those so far, and a suspected one that changes the request. */
  function quirksToTry(request: ModelRequest, quirks: Quirks, sent: string, error: unknown) {
    if (!(error instanceof RequestFailure)) return undefined;
    return suspectedQuirks(error)
      .map((quirk) => new Set([...quirks, quirk]))
      .find((next) => encode(request, next) !== sent);
  }

  async function ask(request: ModelRequest, quirks = learned): Promise<ModelReply> {
    const body = encode(request, quirks);
    const init = { method: "POST", headers, body, signal: request.signal };
    const filter = thinkFilter(beginsInThought);
    try {
      const reply = await readReply({ request, target, dialect, filter }, (take) =>
        exchange(url, init, take),
      );
      if (quirks !== learned) learned = lastingQuirks(new Set([...learned, ...quirks]));
      if (reply.text || filter.beganInside) beginsInThought = filter.beganInside;
      return reply;
    } catch (error) {
      const next = quirksToTry(request, quirks, body, error);
      if (!next) throw error;
      request.onRestart?.();
      return ask(request, next);
    }
  }

  return { target, sdk, ask };
}

function wellFormed(_key: string, value: unknown): unknown {
  return typeof value === "string" ? value.toWellFormed() : value;
}
