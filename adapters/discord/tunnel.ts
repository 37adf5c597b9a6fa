import { randomUUID } from "node:crypto";
import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import type { Duplex } from "node:stream";
import type { Network } from "../../src/protocol/index.ts";

/**
 * A loopback address that leads to one gateway through the proxy, once. The SDK opens its socket
 * itself and takes no agent, so this is the only way to send it there.
 */
export async function openTunnel(gateway: string, network: Network) {
  const path = `/${randomUUID()}`;
  const open = new Set<{ destroy(): void }>();
  const server = http.createServer((_, response) => response.writeHead(404).end());

  function close() {
    server.close();
    server.closeAllConnections();
    for (const end of open) end.destroy();
  }

  server.on("upgrade", (request, near: Duplex) => {
    if (!request.url?.startsWith(path)) return void near.destroy();
    server.close();
    const target = new URL(gateway.replace(/^ws/, "http"));
    target.search = request.url.slice(path.length);
    const onward = (target.protocol === "https:" ? https : http).get(target, {
      agent: network.agentFor(gateway),
      headers: { ...request.headers, host: target.host },
    });
    open.add(near).add(onward);
    near.on("error", close);
    onward.on("error", close).on("response", close);
    onward.on("upgrade", (response, far, head) => {
      open.add(far.on("error", close).setTimeout(0));
      const headers = Object.entries(response.headers).map(([name, is]) => `${name}: ${is}\r\n`);
      near.write(`HTTP/1.1 101 Switching Protocols\r\n${headers.join("")}\r\n`);
      near.write(head);
      near.pipe(far).pipe(near);
    });
  });

  await once(server.listen(0, "127.0.0.1"), "listening");
  const address = server.address();
  return { url: `ws://127.0.0.1:${typeof address === "object" && address?.port}${path}`, close };
}
