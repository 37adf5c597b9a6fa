import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import { HubError, reasonOf } from "../protocol/index.ts";

/** How long requests in flight get at shutdown. */
const GRACE_MS = 2000;

/** Serves HTTP. `variable` is what to set if the port cannot be had. */
export async function listen(
  handler: RequestListener,
  at: { host: string; port: number; variable: string },
) {
  const { host, port, variable } = at;
  const server = createServer({ requestTimeout: 60_000, keepAliveTimeout: 65_000 }, handler);
  try {
    await once(server.listen({ host, port, backlog: 4096 }), "listening");
  } catch (error) {
    throw new HubError("cannot_listen", `${reasonOf(error)}. Set ${variable} to a free port.`);
  }
  const bound = server.address();
  const name = host.includes(":") ? `[${host}]` : host;
  return {
    url: `http://${name}:${typeof bound === "object" && bound ? bound.port : port}`,
    async close() {
      const force = setTimeout(() => server.closeAllConnections(), GRACE_MS);
      await once(server.close(), "close");
      clearTimeout(force);
    },
  };
}
