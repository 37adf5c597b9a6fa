import { once } from "node:events";
import { StreamableHTTPError } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { type Tool as ListedTool, McpError } from "@modelcontextprotocol/sdk/types.js";
import { z } from "zod";
import type { Config } from "../config/schema.ts";
import { redactor, secretsOf } from "../config/secrets.ts";
import { HubError, pause, reasonOf, type Surroundings } from "../protocol/index.ts";
import type { Tool } from "./define.ts";
import { resultText } from "./mcp-result.ts";
import { openSession, type Session } from "./mcp-session.ts";
import { Oversized } from "./mcp-transport.ts";

const FIRST_RETRY_MS = 1000;
const LONGEST_RETRY_MS = 60_000;

export interface McpServer {
  name: string;
  /** Resolves once the first attempt to connect has worked or failed. */
  tried: Promise<void>;
  /** Why its tools are missing, while they are. */
  problem(): string | undefined;
  /** What it offered last, which is remembered while it is down. */
  listed(): ListedTool[];
  /** One of those as a tool of ours, under this name and these rules. */
  tool(listed: ListedTool, name: string, rules: Config["tools"][string]): Tool;
  close(): Promise<void>;
}

/** Connects to each of the config's servers, and keeps doing so until it is closed. */
export function connectServers(
  config: Config,
  surroundings: Surroundings,
  onChange: () => void,
): McpServer[] {
  const { redact } = redactor(secretsOf(config));
  return Object.entries(config.mcp).map(([name, server]) =>
    keepConnected({ name, server, folder: config.folder, redact, onChange }, surroundings),
  );
}

interface ServerOptions {
  name: string;
  server: Config["mcp"][string];
  folder: string;
  redact(text: string): string;
  onChange(): void;
}

// The server checks the arguments against its own schema.
const anyObject = z.looseObject({});

function keepConnected(options: ServerOptions, { network, clock, log }: Surroundings): McpServer {
  const { name, server, folder, redact, onChange } = options;
  const closing = new AbortController();
  let session: Session | undefined;
  let problem: string | undefined = "it has not answered yet";
  let listed: ListedTool[] = [];
  let markTried = () => {};
  const tried = new Promise<void>((resolve) => {
    markTried = resolve;
  });

  function onTools(tools: ListedTool[]) {
    if (!problem && JSON.stringify(tools) === JSON.stringify(listed)) return;
    log.info({ server: name, tools: tools.length }, "An MCP server listed its tools");
    problem = undefined;
    listed = tools;
    onChange();
    markTried();
  }

  async function stayConnected() {
    let wait = FIRST_RETRY_MS;
    while (!closing.signal.aborted) {
      const began = clock.now();
      let stderr = "";
      const onStderr = (text: string) => {
        stderr = (stderr + text).slice(-8192);
      };
      session = openSession({ server, folder, network, clock, onTools, onStderr });
      await once(session.ended, "abort");
      // A server that crashes right after each start must not be restarted at full speed.
      if (!problem && clock.now() - began > LONGEST_RETRY_MS) wait = FIRST_RETRY_MS;
      const before = problem;
      problem =
        redact(diagnose(session.ended.reason, server)).slice(0, 300) + lastWords(redact(stderr));
      if (!before) onChange();
      if (problem !== before && !closing.signal.aborted)
        log.warn({ server: name, problem }, "An MCP server is down");
      markTried();
      await Promise.all([session.close(), pause(clock, wait, closing.signal)]);
      wait = Math.min(wait * 2, LONGEST_RETRY_MS);
    }
  }

  function tool(source: ListedTool, ourName: string, rules: Config["tools"][string]): Tool {
    const effect = rules.effect ?? (source.annotations?.readOnlyHint ? "read" : "write");
    const { $schema: _, ...schema } = source.inputSchema;
    return {
      ...rules,
      name: ourName,
      server: name,
      description: source.description ?? source.title ?? source.name,
      // OpenAI refuses an object schema that has no `properties`.
      parameters: { ...schema, properties: schema.properties ?? {} },
      input: anyObject,
      effect,
      async run(input, context) {
        if (problem || !session || session.ended.aborted) throw unavailable(name, "is down");
        const result = await session
          .call(source.name, anyObject.parse(input), context)
          .catch((error) => {
            throw context.signal.aborted ? context.signal.reason : failureOf(error, name, effect);
          });
        return resultText(result, source.name, context);
      },
    };
  }

  const running = stayConnected();

  async function close() {
    closing.abort();
    session?.end();
    await running;
  }

  return { name, tried, problem: () => problem, listed: () => listed, tool, close };
}

function unavailable(server: string, what: string) {
  return new HubError(
    "tool_unavailable",
    `The MCP server "${server}" ${what}. Nothing was changed. It may work later.`,
  );
}

/** What a failed call means to the model turns on whether the server may have acted. */
function failureOf(error: unknown, server: string, effect: Tool["effect"]): HubError {
  if (error instanceof McpError) return new HubError("tool_failed", error.message.slice(0, 4000));
  const status = statusOf(error);
  if (status >= 400 && status < 500)
    return unavailable(server, `refused with HTTP status ${status}`);
  if (codeOf(error) === "ECONNREFUSED") return unavailable(server, "is down");
  if (effect === "write") {
    const cause = error instanceof Oversized ? error.message : "its answer was lost";
    return new HubError(
      "unknown_outcome",
      `The call went to the MCP server "${server}", but ${cause}. It may or may not have happened: check before repeating it.`,
    );
  }
  if (error instanceof Oversized)
    return new HubError(
      "result_too_large",
      `The result was dropped: ${error.message}. Ask for less.`,
    );
  return unavailable(server, "broke off its answer");
}

function diagnose(error: unknown, server: ServerOptions["server"]): string {
  const status = statusOf(error);
  if (status === 401 || status === 403) return `it refused access (${status}); check its headers`;
  if (status > 0) return `it answered with HTTP status ${status}; check its url`;
  if (codeOf(error) === "ECONNREFUSED") return "nothing listens at its url; start the server";
  if (codeOf(error) === "ENOENT" && "command" in server) {
    return `the command "${server.command}" was not found; install it or give its full path`;
  }
  return reasonOf(error);
}

/** The line of a server's error output that most likely names the cause. */
function lastWords(stderr: string): string {
  const lines = stderr.trim().split("\n");
  const line = lines.findLast((line) => /error\b.*:/i.test(line)) ?? lines.at(-1);
  return line ? `; it last wrote: ${line.trim().slice(0, 300)}` : "";
}

function statusOf(error: unknown): number {
  return error instanceof StreamableHTTPError ? (error.code ?? 0) : 0;
}

function codeOf(error: unknown): unknown {
  return error instanceof Error && "code" in error ? error.code : undefined;
}
