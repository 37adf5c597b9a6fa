import type { Registry } from "prom-client";
import type { Health } from "../hub/connections.ts";

const SECONDS = [0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 600];
/** Samples wait for the first scrape. At this many, the library is loaded to add them up. */
const MOST_WAITING = 5000;

/** The state of the process at a scrape. */
export interface Readings {
  adapters: Health[];
  running: number;
  queued: number;
}

type Library = typeof import("prom-client");
type Instruments = ReturnType<typeof instrumentsOf>;
type Labels = Record<string, string>;

export interface Metrics {
  count(name: keyof Instruments["counters"], labels: Labels, amount?: number): void;
  time(name: keyof Instruments["timers"], labels: Labels, ms: number): void;
  /** Everything since the start, in Prometheus's text format. */
  scrape(readings: Readings): Promise<string>;
}

/** One hub's metrics. Labels come from the config and from fixed sets, so their number is bounded. */
export function openMetrics(): Metrics {
  const waiting: ((instruments: Instruments) => void)[] = [];
  let instruments: Instruments | undefined;
  let loading: Promise<Instruments> | undefined;

  function load() {
    loading ??= import("prom-client").then((library) => {
      instruments = instrumentsOf(library, new library.Registry());
      for (const sample of waiting.splice(0)) sample(instruments);
      return instruments;
    });
    return loading;
  }

  function record(amount: number, sample: (instruments: Instruments) => void) {
    // The library throws at these, and token counts come from a provider.
    if (!Number.isFinite(amount) || amount < 0) return;
    if (instruments) sample(instruments);
    else if (waiting.push(sample) === MOST_WAITING) void load();
  }

  return {
    count: (name, labels, amount = 1) =>
      record(amount, (it) => it.counters[name].inc(labels, amount)),
    time: (name, labels, ms) => record(ms, (it) => it.timers[name].observe(labels, ms / 1000)),
    async scrape({ adapters, running, queued }) {
      const it = await load();
      for (const { platform, state } of adapters) it.up.set({ platform }, Number(state === "up"));
      it.running.set(running);
      it.queued.set(queued);
      // The library's own process metrics keep a timer running, which an idle hub would pay for.
      const { user, system } = process.cpuUsage();
      it.cpu.reset();
      it.cpu.inc((user + system) / 1e6);
      it.memory.set(process.memoryUsage.rss());
      it.started.set(Math.round(performance.timeOrigin / 1000));
      return it.registry.metrics();
    },
  };
}

function instrumentsOf({ Counter, Gauge, Histogram }: Library, registry: Registry) {
  const registers = [registry];
  const counter = (name: string, help: string, ...labelNames: string[]) =>
    new Counter({ name, help, labelNames, registers });
  const gauge = (name: string, help: string, ...labelNames: string[]) =>
    new Gauge({ name, help, labelNames, registers });
  const timer = (name: string, help: string, ...labelNames: string[]) =>
    new Histogram({ name, help, labelNames, registers, buckets: SECONDS });

  return {
    registry,
    counters: {
      runs: counter("partyline_runs_total", "Runs that ended", "platform", "agent", "ending"),
      modelCalls: counter("partyline_model_calls_total", "Model calls", "model", "outcome"),
      tokens: counter("partyline_model_tokens_total", "Input includes cached", "model", "kind"),
      cost: counter("partyline_model_cost_total", "At the config's prices", "model"),
      toolCalls: counter("partyline_tool_calls_total", "Tool calls", "tool", "status"),
      letters: counter("partyline_deliveries_total", "Replies and notices", "platform", "outcome"),
    },
    timers: {
      run: timer("partyline_run_duration_seconds", "From a run's start to its end", "agent"),
      model: timer("partyline_model_duration_seconds", "Model calls, with retries", "model"),
      tool: timer("partyline_tool_duration_seconds", "Tool calls that started", "tool"),
    },
    running: gauge("partyline_runs_in_progress", "Runs in progress on this node"),
    queued: gauge("partyline_conversations_queued", "Conversations that wait for a turn"),
    up: gauge("partyline_adapter_up", "Whether messages can arrive", "platform"),
    cpu: counter("process_cpu_seconds_total", "User and system CPU time"),
    memory: gauge("process_resident_memory_bytes", "Resident memory"),
    started: gauge("process_start_time_seconds", "Since 1970"),
  };
}
