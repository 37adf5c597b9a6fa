import type { IncomingMessage } from "node:http";
import { getRequestListener, type HttpBindings } from "@hono/node-server";
import { Hono } from "hono";
import type { ContentfulStatusCode } from "hono/utils/http-status";
import type { z } from "zod";
import type { Hub } from "../hub/hub.ts";
import { HubError, identityOf, reasonOf } from "../protocol/index.ts";
import { authenticator } from "./auth.ts";
import { serveConsole } from "./console.ts";
import { withOpenApi } from "./openapi.ts";
import { authorOf, type OpenCall, type Route, type Vitals } from "./route.ts";
import { routes } from "./routes/index.ts";
import { watchChanges } from "./streams/changes.ts";
import { openFeeds } from "./streams/feeds.ts";
import { openStreams } from "./streams/streams.ts";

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
const UTF8 = new TextDecoder("utf-8", { fatal: true });

/** The HTTP API. It is one more entry to the same core, and every client of the hub uses it. */
export function createApi(hub: Hub, vitals: Vitals) {
  const app = new Hono<{ Bindings: HttpBindings }>();
  const authenticate = authenticator(hub);
  const streams = openStreams(hub);
  const feeds = openFeeds(hub, streams);
  const changes = watchChanges(hub, streams);
  // Base64 makes a file a third larger.
  const bytesWithFiles = BODY_BYTES + Math.ceil((hub.config.limits.attachmentBytes * 4) / 3);

  async function checkAndHandle(route: Route, call: OpenCall) {
    const { req, env } = call.http;
    const token = await authenticate(env.incoming.headers.authorization);
    if (!route.access && token.role !== "admin")
      throw new HubError("forbidden", "This takes an admin's token.");
    const limit = route.takesFiles ? bytesWithFiles : BODY_BYTES;
    return route.handle({
      ...call,
      token,
      actor: identityOf(authorOf(token)),
      body: route.body && check(route.body, await readJson(env.incoming, limit)),
      query: route.query && check(route.query, req.query()),
      param: (name) => req.param(name) ?? "",
    });
  }

  for (const route of withOpenApi(routes)) {
    app.on(route.method, route.path.replace(/\{(\w+)\}/g, ":$1"), async (http) => {
      const call = { hub, vitals, streams, feeds, changes, http };
      const result = await ("handle" in route
        ? checkAndHandle(route, call)
        : route.handleOpenly(call));
      return result instanceof Response ? result : http.json(result, route.status ?? 200);
    });
  }
  serveConsole(app);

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
    close() {
      for (const part of [changes, feeds, streams]) part.close();
    },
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
    return size === 0 ? {} : JSON.parse(UTF8.decode(Buffer.concat(chunks)));
  } catch (error) {
    throw new HubError("invalid_json", `The body is not JSON in UTF-8: ${reasonOf(error)}`);
  }
}
