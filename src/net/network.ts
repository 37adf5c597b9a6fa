import http from "node:http";
import https from "node:https";
import { getProxyForUrl } from "proxy-from-env";
import type { Network, NetworkResponse } from "../protocol/index.ts";
import { NodeResponse } from "./response.ts";

// An idle socket is closed before the usual five seconds at which servers close theirs.
const POOL = { keepAlive: true, timeout: 4000, maxFreeSockets: 1024, noDelay: true };

/**
 * All outgoing traffic, on `node:http`, which costs half the CPU of the global `fetch`.
 * `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` are read from the process's environment.
 */
export async function openNetwork(): Promise<Network & { close(): void }> {
  const proxied = Object.keys(process.env).some((name) => /^(https?|all)_proxy$/i.test(name));
  const proxies = proxied ? await import("./proxy.ts") : undefined;
  const agents = new Map<string, http.Agent>();

  function proxyFor(url: string) {
    return (proxies && getProxyForUrl(url.replace(/^ws/, "http"))) || undefined;
  }

  function agentFor(url: string) {
    const secure = /^(https|wss):/.test(url);
    const proxy = proxyFor(url);
    const key = `${secure} ${proxy}`;
    let agent = agents.get(key);
    if (!agent) {
      if (proxies && proxy) agent = new proxies.ProxyAgent(proxy, POOL);
      else agent = secure ? new https.Agent(POOL) : new http.Agent(POOL);
      agents.set(key, agent);
    }
    return agent;
  }

  async function fetch(input: string | URL | Request, init: RequestInit = {}) {
    const url = typeof input === "object" && "url" in input ? input.url : String(input);
    const headers = plainHeaders(init.headers);
    const body =
      init.body == null || typeof init.body === "string" || init.body instanceof Uint8Array
        ? init.body
        : await encode(init.body, headers);
    const { signal, method } = init;
    signal?.throwIfAborted();
    return new Promise<NetworkResponse>((resolve, reject) => {
      const transport = url.startsWith("https:") ? https : http;
      const request = transport.request(url, { method, headers, agent: agentFor(url) });
      let open: { destroy(error: Error): void } = request;
      request.on("response", (response) => {
        open = response;
        resolve(new NodeResponse(url, response));
      });
      // With several addresses to try, Node's own error has no message.
      request.on("error", (error) =>
        reject(error instanceof AggregateError ? error.errors[0] : error),
      );
      if (signal) {
        const abort = () => {
          open.destroy(signal.reason);
          // A request that still waits for a proxy's tunnel reports nothing by itself.
          reject(signal.reason);
        };
        signal.addEventListener("abort", abort);
        request.on("close", () => signal.removeEventListener("abort", abort));
      }
      request.end(body);
    });
  }

  function close() {
    for (const agent of agents.values()) agent.destroy();
  }

  return { fetch, agentFor, proxyFor, close };
}

function plainHeaders(headers: RequestInit["headers"] = {}): http.OutgoingHttpHeaders {
  return Object.fromEntries(Symbol.iterator in headers ? headers : Object.entries(headers));
}

/** Forms and streams, as `fetch` would send them. */
async function encode(body: RequestInit["body"], headers: http.OutgoingHttpHeaders) {
  const encoded = new Response(body);
  const type = encoded.headers.get("content-type");
  if (type) headers["content-type"] ??= type;
  return Buffer.from(await encoded.arrayBuffer());
}
