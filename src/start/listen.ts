import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import { HubError, reasonOf } from "../protocol/index.ts";

/** How long requests in flight get at shutdown. */
const GRACE_MS = 2000;

/** What listens on every address is reached on loopback. */
const LOOPBACK: Record<string, string> = { "0.0.0.0": "127.0.0.1", "::": "::1" };

export const listensEverywhere = (host: string) => host in LOOPBACK;

/** How this machine reaches what listens there. */
export function urlOf({ host, port }: { host: string; port: number }): string {
  const name = LOOPBACK[host] ?? host;
  return `http://${name.includes(":") ? `[${name}]` : name}:${port}`;
}

const notYet: RequestListener = (_, response) => {
  const error = { code: "starting", message: "The hub is starting. Try again in a moment." };
  response.writeHead(503, { "content-type": "application/json", "retry-after": "1" });
  response.end(JSON.stringify({ error }));
};

/**
 * Takes a port, which answers 503 until `serve` is called. The host and port were set by the
 * variables that begin with `prefix`.
 */
export async function listen(host: string, port: number, prefix: string) {
  let handle = notYet;
  const timeouts = { requestTimeout: 60_000, keepAliveTimeout: 65_000 };
  const server = createServer(timeouts, (request, response) => handle(request, response));
  await once(server.listen({ host, port, backlog: 4096 }), "listening").catch((error) => {
    const fix = ["EADDRINUSE", "EACCES"].includes(error.code)
      ? `${prefix}_PORT to a free port`
      : `${prefix}_HOST to an address of this machine`;
    throw new HubError("cannot_listen", `${reasonOf(error)}. Set ${fix}.`);
  });
  const bound = server.address();
  let endStreams = () => {};
  return {
    url: urlOf({ host, port: typeof bound === "object" && bound ? bound.port : port }),
    /** `onClose` ends the answers that would never end by themselves. */
    serve(handler: RequestListener, onClose = endStreams) {
      handle = handler;
      endStreams = onClose;
    },
    async close() {
      endStreams();
      const force = setTimeout(() => server.closeAllConnections(), GRACE_MS);
      await once(server.close(), "close");
      clearTimeout(force);
    },
  };
}
