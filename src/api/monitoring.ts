import { z } from "zod";
import type { Hub } from "../hub/hub.ts";
import { isWritable } from "../store/db.ts";
import { type Operation, openApiOf } from "./openapi.ts";
import { type Route, route, type Vitals } from "./route.ts";

const healthSchema = z.object({
  status: z.enum(["ok", "unhealthy"]),
  store: z.boolean().optional(),
  adapters: z
    .array(
      z.object({
        platform: z.string(),
        state: z.enum(["connecting", "up", "down", "failed"]),
        since: z.number(),
        problem: z.string().optional(),
      }),
    )
    .optional(),
  tools: z.array(z.unknown()).optional().describe("The MCP servers"),
});

/** The operations that need no API token, which the app serves itself. */
const OPEN: Operation[] = [
  {
    method: "GET",
    path: "/healthz",
    summary:
      "Whether messages can arrive and be stored; 503 if not. An admin's token gives details",
    access: "no token",
    answer: healthSchema,
  },
  {
    method: "GET",
    path: "/config.schema.json",
    summary: "The JSON Schema of partyline.yaml",
    access: "no token",
    answer: z.looseObject({}),
  },
  {
    method: "POST",
    path: "/v1/sessions",
    summary: "Exchange a sign-in link for a console session",
    access: "a sign-in link's code",
    answer: z.object({ secret: z.string(), expiresAt: z.number() }),
    status: 201,
  },
];

/** Healthy means that a message sent now, on any platform, would arrive and be stored. */
export async function healthOf(hub: Hub, vitals: Vitals): Promise<z.infer<typeof healthSchema>> {
  const adapters = vitals.health();
  const store = await isWritable(hub.db);
  const ok = store && adapters.every(({ state }) => state === "up");
  return { status: ok ? "ok" : "unhealthy", store, adapters, tools: hub.toolbox.status().servers };
}

/** These routes, and two that tell of the hub itself: its metrics, and the description of them all. */
export function withMonitoring(routes: Route[]): Route[] {
  let description: Record<string, unknown> | undefined;
  const all: Route[] = [
    ...routes,
    route({
      method: "GET",
      path: "/metrics",
      summary: "This node's metrics, for Prometheus",
      answer: "text/plain",
      async handle({ hub, vitals }) {
        const readings = { adapters: vitals.health(), running: 0, queued: 0, ...vitals.load() };
        const headers = { "content-type": "text/plain; version=0.0.4; charset=utf-8" };
        return new Response(await hub.observer.metrics.scrape(readings), { headers });
      },
    }),
    route({
      method: "GET",
      path: "/openapi.json",
      summary: "This description",
      access: "any token",
      answer: z.looseObject({}),
      handle: async () => (description ??= openApiOf([...all, ...OPEN])),
    }),
  ];
  return all;
}
