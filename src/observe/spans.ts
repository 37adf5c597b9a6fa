import { type Span, SpanKind, SpanStatusCode, context as scope, trace } from "@opentelemetry/api";
import type { Outcome, RunContext } from "../agent/context.ts";
import { callsOf } from "../agent/progress.ts";
import type { Run } from "../hub/hub.ts";
import { HubError, type ModelReply, type Result } from "../protocol/index.ts";

// Names and attributes follow OpenTelemetry's conventions for generative AI. None holds any text.
const OPERATION = "gen_ai.operation.name";

const tracer = () => trace.getTracer("partyline");

/** Does a run's work inside a span, with a child for each tool call. */
export function traceRun(
  run: Run,
  context: RunContext,
  work: (context: RunContext) => Promise<Outcome>,
): Promise<Outcome> {
  const attributes = {
    [OPERATION]: "invoke_agent",
    "gen_ai.agent.name": run.agent,
    "gen_ai.conversation.id": run.conversation.id,
    "partyline.run.id": run.id,
    "partyline.run.parent": run.request.parent,
    "partyline.platform": run.request.address.platform,
  };
  // A run is woken by whichever commit came last, whose trace is not its own.
  const options = { attributes, root: true };
  return tracer().startActiveSpan(`invoke_agent ${run.agent}`, options, async (span) => {
    const calls = new Map<string, Span>();
    try {
      const outcome = await work(withToolSpans(context, calls));
      span.setAttribute("partyline.run.ending", outcome.ending);
      if (outcome.error || outcome.ending === "timed_out") {
        fail(span, outcome.error?.code ?? outcome.ending);
      }
      return outcome;
    } catch (error) {
      fail(span, "interrupted");
      throw error;
    } finally {
      for (const call of calls.values()) fail(call, "cancelled").end();
      span.end();
    }
  });
}

function withToolSpans(context: RunContext, open: Map<string, Span>): RunContext {
  function close(call: string, result: Result | undefined) {
    const span = open.get(call);
    open.delete(call);
    if (span && result?.status === "failed") fail(span, result.error.code);
    span?.setAttribute("partyline.tool.status", result?.status ?? "failed").end();
  }

  return {
    ...context,
    async begin(attempt) {
      const { call, tool } = attempt;
      const attributes = {
        [OPERATION]: "execute_tool",
        "gen_ai.tool.name": tool.name,
        "gen_ai.tool.call.id": call.id,
      };
      const span = tracer().startSpan(`execute_tool ${tool.name}`, { attributes });
      open.set(call.id, span);
      const told = await context.begin(attempt);
      if (!told) {
        const state = callsOf(context.log, context.id).find((it) => it.call.id === call.id);
        close(call.id, state?.result);
      }
      // Spans that the tool makes, such as those of its HTTP calls, become children of this one.
      const within = trace.setSpan(scope.active(), span);
      attempt.tool = { ...tool, run: (...args) => scope.with(within, () => tool.run(...args)) };
      return told;
    },
    end(call, outcome) {
      close(call.id, outcome.result);
      return context.end(call, outcome);
    },
  };
}

/** Makes a model call inside a span. */
export function traceModel(model: string, call: () => Promise<ModelReply>): Promise<ModelReply> {
  const attributes = { [OPERATION]: "chat", "gen_ai.request.model": model };
  const options = { kind: SpanKind.CLIENT, attributes };
  return tracer().startActiveSpan(`chat ${model}`, options, async (span) => {
    try {
      const reply = await call();
      span.setAttributes({
        "gen_ai.response.model": reply.model,
        "gen_ai.usage.input_tokens": reply.usage.input,
        "gen_ai.usage.output_tokens": reply.usage.output,
      });
      return reply;
    } catch (error) {
      fail(span, error instanceof HubError ? error.code : "interrupted");
      throw error;
    } finally {
      span.end();
    }
  });
}

/** By its code alone: an error's words may quote someone. */
function fail(span: Span, code: string): Span {
  return span.setAttribute("error.type", code).setStatus({ code: SpanStatusCode.ERROR });
}
