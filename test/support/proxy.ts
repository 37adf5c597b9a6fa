import { createServer } from "node:http";
import { connect } from "node:net";
import { onTestFinished, vi } from "vitest";
import { listenOnLoopback } from "../../src/testing/wire.ts";

/**
 * A proxy to loopback ports, which networks opened later in this test use. `decide` gives the status
 * with which it answers a CONNECT.
 */
export async function useProxy(decide = async () => 200) {
  const proxy = {
    /** The CONNECTs that it has had, as sockets. */
    asked: [],
    /** The ports from which it has connected onward. */
    ports: new Set(),
    /** The first line of whatever it has carried. */
    lines: [],
  };
  const server = createServer().on("connect", async ({ url }, near) => {
    proxy.asked.push(near.on("error", () => {}));
    const status = await decide();
    if (status !== 200) return near.end(`HTTP/1.1 ${status} Refused\r\n\r\n`);
    const far = connect(Number(url.split(":")[1]), "127.0.0.1", () => {
      proxy.ports.add(far.localPort);
      near.write("HTTP/1.1 200 OK\r\n\r\n");
      near.on("data", (data) => proxy.lines.push(String(data).split("\r\n")[0]));
      near.on("close", () => far.destroy());
      near.pipe(far).pipe(near);
    });
    far.on("error", () => near.destroy());
  });
  const { url, close } = await listenOnLoopback(server);
  for (const name of ["http_proxy", "HTTP_PROXY"]) vi.stubEnv(name, url);
  for (const name of ["no_proxy", "NO_PROXY"]) vi.stubEnv(name, "");
  onTestFinished(() => {
    vi.unstubAllEnvs();
    for (const socket of proxy.asked) socket.destroy();
    return close();
  });
  return proxy;
}
