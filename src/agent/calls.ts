import { HubError, type Result, reasonOf, type ToolCall, within } from "../protocol/index.ts";
import type { Tool, ToolContext } from "../tools/define.ts";
import type { Attempt, RunContext, Yield } from "./context.ts";
import { inputOf } from "./guards.ts";
import type { CallState } from "./progress.ts";

export function failure(code: string, message: string): Result {
  return { status: "failed", error: { code, message } };
}

/** The result of a write that did not report back. */
export function unknownOutcome(cause: string): Result {
  return failure(
    "unknown_outcome",
    `${cause}, so it may or may not have taken effect. Check before you repeat it, and say so.`,
  );
}

/** Makes a step's calls in order. Reads that follow each other run at the same time. */
export async function runCalls(context: RunContext, calls: CallState[]): Promise<void> {
  let reads: CallState[] = [];
  async function runReads() {
    const running = reads.map((state) => runCall(context, state));
    // Also when one fails, so that no result is committed after the run has ended.
    await Promise.allSettled(running);
    await Promise.all(running);
  }
  for (const state of calls) {
    if (toolFor(context, state.call)?.effect === "write" || context.inFlow?.(state.call.name)) {
      await runReads();
      reads = [];
      await runCall(context, state);
    } else reads.push(state);
  }
  await runReads();
}

function toolFor(context: RunContext, call: ToolCall) {
  return context.tools().find((tool) => tool.name === call.name);
}

async function runCall(context: RunContext, { call, started }: CallState): Promise<void> {
  context.signal.throwIfAborted();
  const attempt =
    started?.effect === "write"
      ? unknownOutcome("The hub restarted during this call")
      : await check(context, call);
  if ("status" in attempt) return context.end(call, { result: attempt, files: [], ms: 0 });

  const told = await context.begin(attempt);
  if (told) await context.end(call, await execute(context, attempt, told));
}

async function check(context: RunContext, call: ToolCall): Promise<Attempt | Result> {
  const tool = toolFor(context, call);
  if (!tool) {
    return failure("unknown_tool", `There is no tool "${call.name}". Use one that is offered.`);
  }
  const input = inputOf(call);
  if (input === undefined) return failure("invalid_input", "The arguments must be a JSON object.");
  try {
    const parsed = await inTime(context, tool, () => tool.input.safeParseAsync(input));
    if (parsed.success) return { call, tool, input: parsed.data };
    const faults = parsed.error.issues.map(({ path, message }) =>
      `${path.join(".")} ${message}`.trim(),
    );
    return failure("invalid_input", faults.join("; "));
  } catch (error) {
    context.signal.throwIfAborted();
    return failure(error instanceof Late ? error.code : "invalid_input", reasonOf(error));
  }
}

async function execute(
  context: RunContext,
  { tool, input }: Attempt,
  told: Omit<ToolContext, "signal" | "attach">,
): Promise<Yield> {
  const { clock } = context;
  const files: Yield["files"] = [];
  const attach: ToolContext["attach"] = (file) => {
    // Tools may be plain JavaScript, and a bad file would fail the commit of their result.
    if (typeof file.name !== "string" || !(file.bytes instanceof Uint8Array)) {
      throw new TypeError("attach needs { name, mime, bytes }, with the bytes in a Buffer");
    }
    files.push(file);
  };
  const started = clock.now();
  try {
    const value = await inTime(context, tool, (signal) =>
      tool.run(input, { ...told, attach, signal }),
    );
    const result: Result = { status: "done", output: outputOf(value) };
    return { result, files, ms: clock.now() - started };
  } catch (error) {
    context.signal.throwIfAborted();
    const result =
      error instanceof Late && tool.effect === "write"
        ? unknownOutcome(error.message)
        : failure(codeOf(error), reasonOf(error));
    return { result, files: [], ms: clock.now() - started };
  }
}

class Late extends HubError {}

/** Runs a tool's own code. It is left behind at its timeout, whether or not it heeds its signal. */
function inTime<T>(
  { clock, limits, signal }: RunContext,
  tool: Tool,
  work: (signal: AbortSignal) => T | Promise<T>,
): Promise<T> {
  const seconds = tool.timeoutSeconds ?? limits.toolSeconds;
  const late = new Late("timeout", `The tool gave no result within ${seconds} s`);
  return within({ clock, ms: seconds * 1000, late, signal }, async (own) => work(own));
}

/** The tool has done its work by now. To report a failure would invite a second write. */
function outputOf(value: unknown): string {
  if (typeof value === "string") return value;
  try {
    return JSON.stringify(value) ?? "Done.";
  } catch (error) {
    return `Done, but the result cannot be shown: ${reasonOf(error)}`;
  }
}

/** By its shape, since a tool module may hold a `HubError` class of its own. */
function codeOf(error: unknown): string {
  const code = error instanceof Error && "code" in error ? error.code : undefined;
  return typeof code === "string" ? code : "tool_failed";
}
