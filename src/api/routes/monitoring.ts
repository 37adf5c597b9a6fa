import { z } from "zod";
import { fileSchema } from "../../config/schema.ts";
import { isWritable } from "../../store/db.ts";
import { identify } from "../auth.ts";
import { openRoute, route } from "../route.ts";

export const adapterHealthSchema = z.object({
  platform: z.string(),
  state: z.enum(["connecting", "up", "down", "failed"]),
  since: z.number(),
  problem: z.string().optional(),
  standby: z.literal(true).optional().describe("Another node holds the connection"),
});

const healthSchema = z.object({
  status: z.enum(["ok", "unhealthy"]),
  store: z.boolean().optional(),
  adapters: z.array(adapterHealthSchema).optional(),
  tools: z.array(z.unknown()).optional().describe("The MCP servers"),
});

/** The same for every hub, and made on first use. */
let configJsonSchema: object | undefined;

/** What the hub tells of itself. */
export const monitoringRoutes = [
  openRoute({
    method: "GET",
    path: "/healthz",
    summary:
      "Whether messages can arrive and be stored; 503 if not. An admin's token gives details",
    access: "no token",
    answer: healthSchema,
    async handleOpenly({ hub, vitals, http }) {
      const adapters = vitals.health();
      const store = await isWritable(hub.db);
      const ok = store && adapters.every(({ state }) => state === "up");
      const token = await identify(hub, http.req.header("authorization")).catch(() => undefined);
      const details = token?.role === "admin" && {
        store,
        adapters,
        tools: hub.toolbox.status().servers,
      };
      return http.json({ status: ok ? "ok" : "unhealthy", ...details }, ok ? 200 : 503);
    },
  }),

  route({
    method: "GET",
    path: "/metrics",
    summary: "This node's metrics, for Prometheus",
    answer: "text/plain",
    async handle({ hub, vitals }) {
      const readings = { adapters: vitals.health(), ...vitals.load() };
      const headers = { "content-type": "text/plain; version=0.0.4; charset=utf-8" };
      return new Response(await hub.observer.metrics.scrape(readings), { headers });
    },
  }),

  // An editor sends no token, and knows this draft of JSON Schema best.
  openRoute({
    method: "GET",
    path: "/config.schema.json",
    summary: "The JSON Schema of partyline.yaml",
    access: "no token",
    answer: z.looseObject({}),
    async handleOpenly() {
      configJsonSchema ??= z.toJSONSchema(fileSchema, { io: "input", target: "draft-7" });
      return { title: "partyline.yaml", ...configJsonSchema };
    },
  }),
];
