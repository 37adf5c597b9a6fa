import { HubError, type Result, reasonOf, type ToolCall } from "../protocol/index.ts";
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
      : await check(call, toolFor(context, call));
  if ("status" in attempt) return context.end(call, { result: attempt, files: [], ms: 0 });

  const told = await context.begin(attempt);
  if (told) await context.end(call, await execute(context, attempt, told));
}

async function check(call: ToolCall, tool: Tool | undefined): Promise<Attempt | Result> {
  if (!tool) {
    return failure("unknown_tool", `There is no tool "${call.name}". Use one that is offered.`);
  }
  const input = inputOf(call);
  if (input === undefined) return failure("invalid_input", "The arguments must be a JSON object.");
  try {
    const parsed = await tool.input.safeParseAsync(input);
    if (parsed.success) return { call, tool, input: parsed.data };
    const faults = parsed.error.issues.map(({ path, message }) =>
      `${path.join(".")} ${message}`.trim(),
    );
    return failure("invalid_input", faults.join("; "));
  } catch (error) {
    return failure("invalid_input", reasonOf(error));
  }
}

/** Runs the tool. It is left behind at its timeout, whether or not it heeds its signal. */
async function execute(
  context: RunContext,
  { tool, input }: Attempt,
  told: Omit<ToolContext, "signal" | "attach">,
): Promise<Yield> {
  const { clock } = context;
  const seconds = tool.timeoutSeconds ?? context.limits.toolSeconds;
  const controller = new AbortController();
  const files: Yield["files"] = [];
  const started = clock.now();
  let release = () => {};

  const givenUp = new Promise<never>((_, reject) => {
    const giveUp = (reason: unknown) => {
      reject(reason);
      controller.abort(reason);
    };
    const onStop = () => giveUp(context.signal.reason);
    const cancel = clock.after(seconds * 1000, () =>
      giveUp(new HubError("timeout", `The tool gave no result within ${seconds} s`)),
    );
    context.signal.addEventListener("abort", onStop);
    release = () => {
      cancel();
      context.signal.removeEventListener("abort", onStop);
    };
  });

  try {
    context.signal.throwIfAborted();
    const attach: ToolContext["attach"] = (file) => void files.push(file);
    const running = tool.run(input, { ...told, attach, signal: controller.signal });
    const value = await Promise.race([givenUp, running]);
    const output = typeof value === "string" ? value : (JSON.stringify(value) ?? "Done.");
    return { result: { status: "done", output }, files, ms: clock.now() - started };
  } catch (error) {
    context.signal.throwIfAborted();
    const result =
      controller.signal.aborted && tool.effect === "write"
        ? unknownOutcome(reasonOf(error))
        : failure(codeOf(error), reasonOf(error));
    return { result, files: [], ms: clock.now() - started };
  } finally {
    release();
  }
}

/** By its shape, since a tool module may hold a `HubError` class of its own. */
function codeOf(error: unknown): string {
  const code = error instanceof Error && "code" in error ? error.code : undefined;
  return typeof code === "string" ? code : "tool_failed";
}
