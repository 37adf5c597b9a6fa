import { setMaxListeners } from "node:events";
import type { Readable } from "node:stream";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js";
import type { Config } from "../config/schema.ts";
import type { Network } from "../protocol/index.ts";
import { readUpTo } from "./bounds.ts";

const MAX_MESSAGE_BYTES = 10 * 1024 * 1024;

/** The reason that a connection is given up when one message passes the limit. */
export class Oversized extends Error {
  override message = `it sent more than ${MAX_MESSAGE_BYTES / 2 ** 20} MB at once`;
}

export interface TransportOptions {
  server: Config["mcp"][string];
  folder: string;
  network: Network;
  /** The connection is of no more use, in a way that the SDK would leave calls waiting on. */
  onBroken(error: unknown): void;
  onStderr(text: string): void;
}

export function openTransport(options: TransportOptions): Transport {
  const { server, folder, onBroken, onStderr } = options;
  if ("url" in server) {
    return new StreamableHTTPClientTransport(new URL(server.url), {
      requestInit: { headers: server.headers },
      fetch: (url, init) => boundedFetch(url, init, options),
    });
  }
  const transport = new StdioClientTransport({
    ...server,
    cwd: folder,
    stderr: "pipe",
    maxBufferSize: MAX_MESSAGE_BYTES,
  });
  transport.stderr?.on("data", (chunk) => onStderr(String(chunk)));
  transport.onerror = (error) => {
    if (error.message.includes("exceeded maximum size")) onBroken(new Oversized());
  };
  return transport;
}

async function boundedFetch(
  url: string | URL,
  init: RequestInit | undefined,
  { network, onBroken }: TransportOptions,
): Promise<Response> {
  // All of a connection's requests listen to one signal.
  if (init?.signal) setMaxListeners(0, init.signal);
  const { status, statusText, headers, stream } = await network.fetch(url, init);
  const head = { status, statusText, headers };
  if (status === 200 && headers.get("content-type")?.includes("text/event-stream")) {
    return new Response(events(stream, init?.method === "POST", onBroken), head);
  }
  const { bytes, whole } = await readUpTo(stream, MAX_MESSAGE_BYTES);
  if (!whole) throw new Oversized();
  return new Response(bytes.length > 0 ? bytes : null, head);
}

async function* events(
  stream: Readable,
  answersCall: boolean,
  onBroken: (error: unknown) => void,
): AsyncGenerator<Uint8Array> {
  let size = 0;
  try {
    for await (const chunk of stream) {
      size = chunk.includes("\n\n") || chunk.includes("\n\r\n") ? 0 : size + chunk.length;
      if (size > MAX_MESSAGE_BYTES) throw new Oversized();
      yield chunk;
    }
  } catch (error) {
    // Proxies cut the idle stream of notifications, and the SDK opens that one again.
    if (answersCall || error instanceof Oversized) onBroken(error);
    throw error;
  }
}
