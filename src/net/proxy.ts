import type { AgentOptions } from "node:http";
import { HttpsProxyAgent } from "https-proxy-agent";

/** How long a proxy may take to answer CONNECT. A caller's own deadline can be shorter. */
const TUNNEL_MS = 30_000;

/** Tunnels with CONNECT, which serves requests and WebSockets alike. */
export class ProxyAgent extends HttpsProxyAgent<string> {
  constructor(proxy: string, pool: AgentOptions) {
    super(proxy, pool);
    // It would otherwise get the pool's short timeout, which is meant for idle sockets.
    this.connectOpts.timeout = TUNNEL_MS;
  }

  /** Without a tunnel nothing was sent, so each failure here is a failure to connect. */
  override async connect(...[request, options]: Parameters<HttpsProxyAgent<string>["connect"]>) {
    let status: number | undefined;
    request.once("proxyConnect", ({ statusCode }) => {
      status = statusCode;
    });
    try {
      const socket = await super.connect(request, options);
      if (status === 200) return socket;
      // The library would play the proxy's refusal back as if the server had answered.
      throw new Error(`the proxy answered ${status}`);
    } catch (error) {
      throw error instanceof Error ? Object.assign(error, { syscall: "connect" }) : error;
    }
  }
}
