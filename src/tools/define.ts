import { z } from "zod";
import type { Address, Author, Role, ToolSpec } from "../protocol/index.ts";

/** What a tool is told about the call, and what it can do besides returning a result. */
export interface ToolContext {
  /** Aborts at the tool's timeout, on Stop and at shutdown. */
  signal: AbortSignal;
  /** The same whenever this one call is tried again. Pass it to the service that is written to. */
  idempotencyKey: string;
  requester: Author & { role: Role };
  address: Address;
  conversation: string;
  run: string;
  agent: string;
  /** Tells the people who are waiting how far the work is. */
  progress(text: string): void;
  /** Sends a file to the conversation once the call has succeeded. */
  attach(file: { name: string; mime: string; bytes: Uint8Array }): void;
}

/** Who decides on a call: nobody, an admin, the requester, or these identities (`slack:U0123`). */
export type Approvers = "none" | "admin" | "requester" | string[];

interface ToolRules {
  /** Reads in one step run in parallel and are safe to repeat. Writes run one at a time. */
  effect: "read" | "write";
  /** Who may use it. By default admins and members, and for a `read` guests too. */
  roles?: Role[];
  /** By default `admin` for a write and `none` for a read. */
  approval?: Approvers;
  /** A write that does no harm when it is repeated with the same `idempotencyKey`. */
  idempotent?: boolean;
  /** By default the config's `limits.toolSeconds`. */
  timeoutSeconds?: number;
}

export interface ToolDefinition<Input extends z.ZodType> extends ToolRules {
  name: string;
  /** Tells the model when to use the tool. */
  description: string;
  /** An object schema. Its error messages go to the model, so word them as instructions. */
  input: Input;
  /** Returns text, or anything that JSON can hold. Throw a `HubError` to give a failure a code. */
  run(input: z.output<Input>, context: ToolContext): unknown;
}

export interface Tool extends ToolSpec, ToolRules {
  /** The MCP server that it came from. An agent's `tools` can name it to get them all. */
  server?: string;
  input: z.ZodType;
  run(input: unknown, context: ToolContext): unknown;
}

/**
 * Makes a tool that agents can call.
 *
 * ```ts
 * export const weather = defineTool({
 *   name: "weather",
 *   description: "Today's weather in a city",
 *   input: z.object({ city: z.string() }),
 *   effect: "read",
 *   run: ({ city }, { signal }) => forecast(city, signal),
 * });
 * ```
 */
export function defineTool<Input extends z.ZodType>(definition: ToolDefinition<Input>): Tool {
  const { $schema: _, ...parameters } = z.toJSONSchema(definition.input, { io: "input" });
  return { ...definition, parameters };
}
