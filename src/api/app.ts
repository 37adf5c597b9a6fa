import type { IncomingMessage } from "node:http";
import { getRequestListener, type HttpBindings } from "@hono/node-server";
import { Hono } from "hono";
import type { ContentfulStatusCode } from "hono/utils/http-status";
import type { z } from "zod";
import type { Hub } from "../hub/hub.ts";
import { HubError, reasonOf } from "../protocol/index.ts";
import { authenticator } from "./auth.ts";
import { serveConsole } from "./console.ts";
import { openFeeds } from "./feeds.ts";
import { healthOf, withMonitoring } from "./monitoring.ts";
import { configJsonSchema } from "./openapi.ts";
import type { Call, Route, Vitals } from "./route.ts";
import { routes } from "./routes.ts";

/** Any other `HubError` is a 400. */
const STATUS: Record<string, ContentfulStatusCode> = {
  unauthorized: 401,
  forbidden: 403,
  not_found: 404,
  unknown_agent: 404,
  conflict: 409,
  already_decided: 409,
  expired: 410,
  too_large: 413,
  rate_limited: 429,
  queue_full: 429,
  over_budget: 429,
  internal_error: 500,
  model_refused: 502,
  model_unavailable: 502,
  model_not_configured: 503,
  store_unavailable: 503,
  too_many_readers: 503,
  timed_out: 504,
};

const BODY_BYTES = 1024 * 1024;

/** The HTTP API. It is one more entry to the same core, and every client of the hub uses it. */
export function createApi(hub: Hub, vitals: Vitals) {
  const app = new Hono<{ Bindings: HttpBindings }>();
  const authenticate = authenticator(hub);
  const feeds = openFeeds(hub);

  async function answer(route: Route, http: Call["http"]) {
    const { incoming } = http.env;
    const token = await authenticate(incoming.headers.authorization);
    if (!token)
      throw new HubError("unauthorized", "Send a valid token as Authorization: Bearer TOKEN.");
    if (!route.access && token.role !== "admin")
      throw new HubError("forbidden", "This takes an admin's token.");
    // Only a message can hold files, which base64 makes a third larger.
    const files = route.path.endsWith("/messages")
      ? (hub.config.limits.attachmentBytes * 4) / 3
      : 0;
    const body =
      route.body && check(route.body, await readJson(incoming, Math.ceil(BODY_BYTES + files)));
    const query = route.query && check(route.query, http.req.query());
    const param = (name: string) => http.req.param(name) ?? "";
    const result = await route.handle({ hub, vitals, feeds, token, body, query, param, http });
    return result instanceof Response ? result : http.json(result, route.status ?? 200);
  }

  for (const route of withMonitoring(routes)) {
    app.on(route.method, route.path.replace(/\{(\w+)\}/g, ":$1"), (http) => answer(route, http));
  }

  app.get("/healthz", async (http) => {
    const { status, ...details } = await healthOf(hub, vitals);
    const token = await authenticate(http.req.header("authorization")).catch(() => undefined);
    const shown = token?.role === "admin" ? { status, ...details } : { status };
    return http.json(shown, status === "ok" ? 200 : 503);
  });

  // An editor sends no token, and the schema is the same for every hub.
  let configSchema: ReturnType<typeof configJsonSchema> | undefined;
  app.get("/config.schema.json", (http) => {
    configSchema ??= configJsonSchema();
    return http.json(configSchema);
  });

  serveConsole(app, hub);

  app.notFound((http) => {
    throw new HubError("not_found", `There is no route ${http.req.method} ${http.req.path}.`);
  });

  app.onError((error, http) => {
    if (!(error instanceof HubError))
      hub.log.error({ error, route: http.req.routePath }, "A request failed");
    const { code, message } =
      error instanceof HubError
        ? error
        : { code: "internal_error", message: "The hub's log has the cause." };
    const status = STATUS[code] ?? 400;
    if (status === 429 || status === 503)
      http.header("retry-after", code === "rate_limited" ? "60" : "5");
    return http.json({ error: { code, message: hub.redactor.redact(message) } }, status);
  });

  return {
    handler: getRequestListener(app.fetch, { overrideGlobalObjects: false }),
    close: feeds.close,
  };
}

function check<T>(schema: z.ZodType<T>, input: unknown): T {
  const parsed = schema.safeParse(input);
  if (parsed.success) return parsed.data;
  const faults = parsed.error.issues
    .slice(0, 5)
    .map(({ path, message }) => `${path.join(".") || "body"}: ${message}`);
  throw new HubError("invalid_request", faults.join("; "));
}

async function readJson(incoming: IncomingMessage, limit: number): Promise<unknown> {
  const tooLarge = () => new HubError("too_large", `The body is over ${limit} bytes.`);
  if (Number(incoming.headers["content-length"]) > limit) throw tooLarge();
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of incoming.iterator({ destroyOnReturn: false })) {
    size += chunk.length;
    if (size > limit) throw tooLarge();
    chunks.push(chunk);
  }
  try {
    return size === 0 ? {} : JSON.parse(Buffer.concat(chunks).toString());
  } catch (error) {
    throw new HubError("invalid_json", `The body is not JSON: ${reasonOf(error)}`);
  }
}
