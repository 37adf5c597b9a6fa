import type { Agent, AgentOptions } from "node:http";
import { HttpsProxyAgent } from "https-proxy-agent";

/** Tunnels with CONNECT, which serves requests and WebSockets alike. */
export function proxyAgent(proxy: string, options: AgentOptions): Agent {
  return new HttpsProxyAgent(proxy, options);
}
