import { OpenAI } from "openai/client";
import type { Exchange } from "./exchange.ts";
import type { Target } from "./targets.ts";

/** The openai package at one endpoint, on our transport and deaf to the process's environment. */
export class Sdk extends OpenAI {
  readonly #fetch: ReturnType<typeof bufferedFetch>;

  constructor({ baseUrl, apiKey }: Target, exchange: Exchange) {
    const fetch = bufferedFetch(exchange);
    super({
      baseURL: baseUrl,
      // The SDK insists on a key, even when its header is then left out.
      apiKey: apiKey || "none",
      adminAPIKey: null,
      organization: null,
      project: null,
      webhookSecret: null,
      logLevel: "off",
      maxRetries: 0,
      fetch,
    });
    this.#fetch = fetch;
    // No option keeps OPENAI_CUSTOM_HEADERS out, so what it gave is overwritten.
    this._options.defaultHeaders = apiKey ? {} : { authorization: null };
  }

  /** The transport has its own watchdog, and the SDK's leaves a listener on the caller's signal. */
  override fetchWithTimeout(url: string | URL | Request, init: RequestInit | undefined) {
    return this.#fetch(url, init);
  }

  /**
   * The address and headers of a streaming call. They never change, and building them and a web
   * stream for each request would cost more than all the rest of the call.
   */
  async prepare(path: string): Promise<{ url: string; headers: Record<string, string> }> {
    const { url, req } = await this.buildRequest({ method: "post", path, body: {} });
    const headers = [...req.headers].filter(([name]) => !name.startsWith("x-stainless-"));
    return { url, headers: Object.fromEntries(headers) };
  }
}

function bufferedFetch(exchange: Exchange) {
  async function fetch(url: string | URL | Request, init: RequestInit = {}) {
    let body = "";
    await exchange(String(url), init, (text) => {
      body += text;
      return "more";
    });
    const type = /^\s*\{/.test(body) ? "application/json" : "text/plain";
    return new Response(body, { headers: { "content-type": type } });
  }
  // Without `Response`, the SDK fetches a data: URL to find the class.
  return Object.assign(fetch, { Response });
}
