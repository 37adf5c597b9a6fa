import { createHash, createHmac, timingSafeEqual } from "node:crypto";
import type { IncomingMessage } from "node:http";
import type { Update } from "grammy/types";
import { PlatformError, pause, reasonOf } from "../../src/protocol/index.ts";
import type { Reception } from "./connect.ts";
import { ALLOWED_UPDATES } from "./decode.ts";
import type { Parts } from "./index.ts";

const BODY_BYTES = 1024 * 1024;
const WATCH_MS = 60_000;

/** The webhook stays set after the signal aborts, so Telegram keeps trying through a restart. */
export async function receiveOverWebhook(
  { options, client, clock, log }: Parts,
  url: string,
  { link, signal, store }: Reception,
): Promise<void> {
  // Derived rather than random, so that every node of a cluster expects the same one.
  const secret_token =
    options.webhookSecret || createHmac("sha256", options.botToken).update("webhook").digest("hex");
  const expected = digest(secret_token);

  async function statusFor(request: IncomingMessage) {
    const given = digest(String(request.headers["x-telegram-bot-api-secret-token"] ?? ""));
    if (!timingSafeEqual(given, expected)) return 401;
    const update = await readUpdate(request);
    if (typeof update === "number") return update;
    await store([update]);
    return 200;
  }

  link.serve(async (request, response) => {
    const status = await statusFor(request).catch((error) => {
      log.warn({ reason: reasonOf(error) }, "A Telegram update was not stored and will come again");
      return 503;
    });
    response.writeHead(status, status === 200 ? {} : { connection: "close" }).end();
  });
  await client.api.setWebhook({ url, secret_token, allowed_updates: ALLOWED_UPDATES }, signal);
  link.ready();

  // A webhook that nothing reaches looks like a quiet one from here, so Telegram is asked.
  while (!signal.aborted) {
    const since = clock.now();
    await pause(clock, WATCH_MS, signal);
    const info = await client.api.getWebhookInfo(signal).catch(() => undefined);
    if (typeof info?.url !== "string") continue;
    if (info.url !== url) throw dead("another program has changed it. Stop that program.");
    if (info.pending_update_count > 0 && (info.last_error_date ?? 0) * 1000 > since) {
      throw dead(`${info.last_error_message}. Check that its URL leads to the webhook listener.`);
    }
  }
}

function dead(reason: string) {
  return new PlatformError(`Telegram's webhook is not working: ${reason}`, { kind: "temporary" });
}

function digest(text: string) {
  return createHash("sha256").update(text).digest();
}

/** The update in a request, or the status that refuses it. */
async function readUpdate(request: IncomingMessage): Promise<Update | 400 | 413> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of request.iterator({ destroyOnReturn: false })) {
    size += chunk.length;
    if (size > BODY_BYTES) return 413;
    chunks.push(chunk);
  }
  try {
    const update: Update = JSON.parse(Buffer.concat(chunks).toString());
    return Number.isInteger(update.update_id) ? update : 400;
  } catch {
    return 400;
  }
}
