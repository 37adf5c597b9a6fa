import type { Outcome, RunContext } from "../agent/context.ts";
import type { Run } from "../hub/hub.ts";
import { type Clock, HubError, type Model, type Usage } from "../protocol/index.ts";
import { type Metrics, openMetrics } from "./metrics.ts";

/** Where every copy of `@opentelemetry/api` keeps what has been registered with it. */
const REGISTERED = Symbol.for("opentelemetry.js.api.1");
const KINDS = ["input", "cached", "output"] as const;

/** Watches work while it happens. */
export interface Observer {
  metrics: Metrics;
  /** The same model, with its calls counted and traced, whatever makes them. */
  model(model: Model): Model;
  run(
    run: Run,
    context: RunContext,
    work: (context: RunContext) => Promise<Outcome>,
  ): Promise<Outcome>;
}

export function createObserver(clock: Clock): Observer {
  const metrics = openMetrics();
  // Until someone registers a provider, OpenTelemetry is not even loaded.
  const spans = () => (REGISTERED in globalThis ? import("./spans.ts") : undefined);

  function count(model: string, outcome: string, since: number, usage?: Usage) {
    metrics.count("modelCalls", { model, outcome });
    metrics.time("model", { model }, clock.now() - since);
    if (!usage) return;
    for (const kind of KINDS) metrics.count("tokens", { model, kind }, usage[kind]);
    metrics.count("cost", { model }, usage.cost);
  }

  return {
    metrics,
    model: (model) => ({
      ...model,
      async complete(request) {
        const name = request.model ?? "default";
        const since = clock.now();
        const call = () => model.complete(request);
        try {
          const reply = await (spans()?.then((it) => it.traceModel(name, call)) ?? call());
          count(name, "ok", since, reply.usage);
          return reply;
        } catch (error) {
          count(name, error instanceof HubError ? error.code : "interrupted", since);
          throw error;
        }
      },
    }),
    run: (run, context, work) =>
      spans()?.then((it) => it.traceRun(run, context, work)) ?? work(context),
  };
}
