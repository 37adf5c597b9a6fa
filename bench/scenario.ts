/** What the command line asks of every scenario. */
export interface Settings {
  /** The built program. */
  cli: string;
  /** The Node binary that runs the hub and the peer. */
  node: string;
  /** Inputs just large enough to show that a scenario works. */
  quick: boolean;
  /** Where each hub leaves a CPU profile. */
  profiles?: string;
}

/** What a row can hold. Times are in milliseconds and memory in megabytes. */
export interface Figures {
  rate?: number;
  cpu?: number;
  p50?: number;
  p99?: number;
  idle?: number;
  peak?: number;
  start?: number;
  calls?: number;
  tokens?: number;
  /** The CPU per turn of this process, which plays the platform, the people and the model. */
  driver?: number;
  /** A figure that has no column. The row's `unit` says what it is. */
  other?: number;
}

export type Target = { atLeast: number } | { atMost: number };

export interface Row {
  name: string;
  figures: Figures;
  unit?: string;
  /** The figures are multiples of another row's. */
  ratio?: boolean;
  targets?: Partial<Record<keyof Figures, Target>>;
}

/** Measures one thing, and throws if an answer was wrong. */
export type Scenario = (settings: Settings) => AsyncIterable<Row>;

/** This machine lacks something that the scenario needs. The message says what. */
export class Skipped extends Error {}

/** One row's figures over another's, for each figure that has a target. */
export function ratioOf(name: string, row: Figures, base: Figures, targets: Row["targets"]): Row {
  const figures = mapFigures((key) => {
    const [over, under] = [row[key], base[key]];
    return targets?.[key] && over !== undefined && under ? over / under : undefined;
  });
  return { name, figures, ratio: true, targets };
}

export const HEADINGS: [keyof Figures, string][] = [
  ["rate", "Turns/s"],
  ["cpu", "CPU ms/turn"],
  ["p50", "Reply p50 ms"],
  ["p99", "Reply p99 ms"],
  ["idle", "Idle MB"],
  ["peak", "Peak MB"],
  ["start", "Start to first reply ms"],
  ["calls", "Model calls"],
  ["tokens", "Prompt tokens"],
  ["driver", "Driver CPU ms/turn"],
  ["other", "Other"],
];

export function mapFigures(figure: (key: keyof Figures) => number | undefined): Figures {
  return Object.fromEntries(HEADINGS.map(([key]) => [key, figure(key)]));
}

/** The value that a share of the samples is at or below, interpolated between neighbours. */
export function percentile(samples: number[], share: number): number {
  const sorted = samples.toSorted((a, b) => a - b);
  const at = (sorted.length - 1) * share;
  const [below, above] = [sorted[Math.floor(at)], sorted[Math.ceil(at)]];
  if (below === undefined || above === undefined) throw new Error("Nothing was measured.");
  return below + (above - below) * (at % 1);
}
