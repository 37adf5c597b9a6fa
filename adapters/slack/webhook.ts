import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import {
  bufferIncomingMessage,
  parseHTTPRequestBody,
} from "@slack/bolt/dist/receivers/HTTPModuleFunctions.js";
import { isValidSlackRequest } from "@slack/bolt/dist/receivers/verify-request.js";
import { reasonOf } from "../../src/protocol/index.ts";
import type { Reception } from "./connect.ts";
import type { Parts } from "./index.ts";

const BODY_BYTES = 2 ** 20;

/** Serves events, commands and clicks on one path, with Bolt's own checks and parsing. */
export async function receiveOverWebhook(
  { clock, log }: Parts,
  signingSecret: string,
  { link, signal, store }: Reception,
): Promise<void> {
  async function answer(request: IncomingMessage): Promise<[status: number, body?: string]> {
    const buffered = await bufferIncomingMessage(request, BODY_BYTES).catch(() => undefined);
    if (!buffered) return [413, "The body is incomplete or over 1 MiB."];
    const body = buffered.rawBody.toString();
    // Slack tries a command URL's certificate with an unsigned request.
    if (/(^|&)ssl_check=1(&|$)/.test(body) && !request.headers["x-slack-signature"]) return [200];
    const headers = {
      "x-slack-signature": String(request.headers["x-slack-signature"]),
      "x-slack-request-timestamp": Number(request.headers["x-slack-request-timestamp"]),
    };
    if (!isValidSlackRequest({ signingSecret, body, headers, nowMilliseconds: clock.now() })) {
      return [401, "The signature is wrong or stale. Check SLACK_SIGNING_SECRET and the clock."];
    }
    let payload: { type?: unknown; challenge?: unknown; ssl_check?: unknown } | null;
    try {
      payload = parseHTTPRequestBody(buffered);
    } catch {
      return [400, "The body is neither JSON nor a form."];
    }
    if (payload?.type === "url_verification") return [200, String(payload.challenge)];
    if (!payload?.ssl_check) await store(payload);
    return [200];
  }

  link.serve(async (request, response) => {
    const [status, body] = await answer(request).catch((error): [number] => {
      log.warn({ reason: reasonOf(error) }, "A Slack event was not acknowledged");
      return [500];
    });
    const connection = status === 413 ? { connection: "close" } : {};
    response.writeHead(status, { "content-type": "text/plain", ...connection }).end(body);
  });
  link.ready();
  if (!signal.aborted) await once(signal, "abort");
}
