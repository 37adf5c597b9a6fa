import { setMaxListeners } from "node:events";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import {
  type CallToolResult,
  CallToolResultSchema,
  type Tool as ListedTool,
  ListToolsResultSchema,
  ToolListChangedNotificationSchema,
} from "@modelcontextprotocol/sdk/types.js";
import { type Clock, waitAtMost, within } from "../protocol/index.ts";
import type { ToolContext } from "./define.ts";
import { openTransport, type TransportOptions } from "./mcp-transport.ts";

/** Long enough for `npx` to install a server. */
const CONNECT_MS = 60_000;
const LIST_MS = 15_000;
const CHECK_EVERY_MS = 60_000;
const GOODBYE_MS = 1000;
const MAX_TOOLS = 1000;
/** The SDK's timers are put out of reach: deadlines are ours, on our clock. */
const NEVER = 2 ** 31 - 1;

interface SessionOptions extends Omit<TransportOptions, "onBroken"> {
  clock: Clock;
  onTools(tools: ListedTool[]): void;
}

/** One connection to a server, from its first word to its end. */
export interface Session {
  /** Aborts with the cause, once the connection is lost or closed. */
  ended: AbortSignal;
  call(name: string, input: Record<string, unknown>, context: ToolContext): Promise<CallToolResult>;
  end(): void;
  /** Frees the process or the sockets of a session that has ended. */
  close(): Promise<void>;
}

export function openSession(options: SessionOptions): Session {
  const { clock, onTools } = options;
  const life = new AbortController();
  setMaxListeners(0, life.signal);
  const end = (cause: unknown) => life.abort(cause);
  const transport = openTransport({ ...options, onBroken: end });
  const client = new Client({ name: "partyline", version: "1" });
  let calls = 0;
  /** Also while connecting, so that `refresh` waits for that. */
  let listing = true;
  /** The tools may have changed since the latest listing began. */
  let stale = false;
  let cancelCheck = () => {};

  function inTime<T>(ms: number, work: (signal: AbortSignal) => Promise<T>) {
    const late = new Error(`it did not answer within ${ms / 1000} seconds`);
    return within({ clock, ms, late, signal: life.signal }, work);
  }

  async function list(): Promise<ListedTool[]> {
    const tools: ListedTool[] = [];
    if (!client.getServerCapabilities()?.tools) return tools;
    let cursor: string | undefined;
    do {
      const request = { method: "tools/list", params: { cursor } };
      const page = await client.request(request, ListToolsResultSchema, { timeout: NEVER });
      tools.push(...page.tools);
      if (tools.length > MAX_TOOLS) throw new Error(`it lists more than ${MAX_TOOLS} tools`);
      cursor = page.nextCursor;
    } while (cursor);
    return tools.filter((tool) => tool.execution?.taskSupport !== "required");
  }

  /** Asking for the tools also shows that the server lives, and finds changes it did not announce. */
  async function refresh() {
    stale = true;
    if (listing) return;
    listing = true;
    while (stale && !life.signal.aborted) {
      stale = false;
      try {
        onTools(await inTime(LIST_MS, list));
      } catch (error) {
        // A server that does one thing at a time is silent while it works on a call.
        if (calls === 0) end(error);
      }
    }
    listing = false;
    cancelCheck();
    if (!life.signal.aborted) cancelCheck = clock.after(CHECK_EVERY_MS, refresh);
  }

  async function call(name: string, input: Record<string, unknown>, context: ToolContext) {
    const { signal, progress, idempotencyKey } = context;
    signal.throwIfAborted();
    // The SDK never stops listening to a signal, and would cancel a call that has long finished.
    const own = new AbortController();
    const stop = () => own.abort(signal.aborted ? signal.reason : life.signal.reason);
    for (const source of [signal, life.signal]) source.addEventListener("abort", stop);
    calls++;
    try {
      const params = { name, arguments: input, _meta: { idempotencyKey } };
      return await client.request({ method: "tools/call", params }, CallToolResultSchema, {
        signal: own.signal,
        timeout: NEVER,
        onprogress: ({ message, progress: done, total }) =>
          progress(message?.slice(0, 200) ?? (total ? `${done} of ${total}` : `${done} done`)),
      });
    } catch (error) {
      queueMicrotask(refresh);
      throw own.signal.aborted ? own.signal.reason : error;
    } finally {
      calls--;
      for (const source of [signal, life.signal]) source.removeEventListener("abort", stop);
    }
  }

  async function close() {
    cancelCheck();
    if (transport instanceof StreamableHTTPClientTransport) {
      await waitAtMost(clock, GOODBYE_MS, transport.terminateSession()).catch(() => {});
    }
    await client.close();
  }

  let lastError: Error | undefined;
  // The SDK closes by itself when the first request fails, before it rejects with the cause.
  client.onclose = () => {
    const overHttp = transport instanceof StreamableHTTPClientTransport;
    end((overHttp && lastError) || new Error("it closed the connection"));
  };
  client.onerror = (error) => {
    lastError = error;
    if (error.message.startsWith("SSE stream disconnected")) void refresh();
  };
  client.setNotificationHandler(ToolListChangedNotificationSchema, refresh);
  inTime(CONNECT_MS, () => client.connect(transport, { timeout: NEVER })).then(() => {
    listing = false;
    return refresh();
  }, end);

  return { ended: life.signal, call, end: () => end(new Error("the hub has stopped")), close };
}
