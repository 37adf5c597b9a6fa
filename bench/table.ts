import { execFileSync } from "node:child_process";
import { availableParallelism, cpus, loadavg, release, totalmem, type } from "node:os";
import { HEADINGS, mapFigures, percentile, type Row, type Settings } from "./scenario.ts";

/** Merges the rows that share a name, each figure into its median. */
export function medians(rows: Row[]): Row[] {
  const firsts = rows.filter((row) => row === rows.find(({ name }) => name === row.name));
  return firsts.map((first) => {
    const repeats = rows.filter(({ name }) => name === first.name);
    const figures = mapFigures((key) => {
      const samples = repeats.flatMap((row) => row.figures[key] ?? []);
      return samples.length > 0 ? percentile(samples, 0.5) : undefined;
    });
    return { ...first, figures };
  });
}

/** The rows as a Markdown table, without the columns that none of them fills. */
export function tableOf(rows: Row[]): string {
  const columns = HEADINGS.filter(([key]) => rows.some((row) => row.figures[key] !== undefined));
  const lines = [
    ["", ...columns.map(([, heading]) => heading)],
    ["---", ...columns.map(([key]) => (key === "other" ? "---" : "--:"))],
    ...rows.map((row) => [row.name, ...columns.map(([key]) => cellOf(row, key))]),
  ];
  return lines.map((cells) => `| ${cells.join(" | ")} |`).join("\n");
}

function cellOf({ figures, ratio, unit, targets }: Row, key: keyof Row["figures"]): string {
  const value = figures[key];
  if (value === undefined) return "";
  const sign = ratio ? "×" : "";
  const shown = `${rounded(value)}${sign}${key === "other" && unit ? ` ${unit}` : ""}`;
  const target = targets?.[key];
  if (!target) return shown;
  const [met, bound] =
    "atLeast" in target
      ? [value >= target.atLeast, `≥ ${rounded(target.atLeast)}`]
      : [value <= target.atMost, `≤ ${rounded(target.atMost)}`];
  return `${shown} (${bound}${sign}: ${met ? "met" : "**missed**"})`;
}

export function rounded(value: number): string {
  const maximumFractionDigits = value >= 100 ? 0 : value >= 10 ? 1 : 2;
  return value.toLocaleString("en-US", { maximumFractionDigits });
}

/** What the figures were measured on. Call it first, for the load that others put on the machine. */
export function conditionsOf({ node, quick, profiles }: Settings, repeats: number): string {
  return [
    `${availableParallelism()} cores of ${cpus()[0]?.model.trim()}`,
    `${Math.round(totalmem() / 2 ** 30)} GB`,
    `${type()} ${release()}`,
    `Node ${execFileSync(node, ["--version"], { encoding: "utf8" }).trim()}`,
    `load average ${loadavg()[0]?.toFixed(1)} at the start`,
    repeats > 1 ? `medians of ${repeats} runs` : "one run",
    ...(quick ? ["quick sizes, not for comparison"] : []),
    ...(profiles ? ["slowed by the profiler"] : []),
  ].join(", ");
}
