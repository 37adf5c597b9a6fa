import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";

/** Linux reports CPU time in hundredths of a second. */
const TICK_MS = 10;
const KEPT_OUTPUT = 8000;
const STOP_MS = 15_000;

export interface Program {
  pid: number;
  child: ChildProcessWithoutNullStreams;
  /** Rejects, with its last words, if it ends without being told to. */
  died: Promise<never>;
  /** The end of what it has printed. */
  output(): string;
  /** Waits for it to print something, and gives the pattern's first group. */
  prints(pattern: RegExp): Promise<string>;
  stop(signal?: NodeJS.Signals): Promise<void>;
}

/** Starts a program with only these variables. It does not outlive the benchmark. */
export function launch(
  [command = "", ...args]: string[],
  { cwd, env }: { cwd: string; env?: Record<string, string> },
): Program {
  const child = spawn(command, args, { cwd, env: { PATH: process.env.PATH, ...env } });
  const kill = () => child.kill("SIGKILL");
  process.prependListener("exit", kill);
  let output = "";
  let stopping = false;
  for (const stream of [child.stdout, child.stderr]) {
    stream.setEncoding("utf8").on("data", (text) => {
      output = (output + text).slice(-KEPT_OUTPUT);
      child.emit("output");
    });
  }
  const ended = once(child, "close").finally(() => process.off("exit", kill));
  const died = ended.then(([code, signal]) => {
    if (stopping) return new Promise<never>(() => {});
    throw new Error(`${[command, ...args].join(" ")} ended with ${signal ?? code}:\n${output}`);
  });
  died.catch(() => {});

  return {
    pid: child.pid ?? 0,
    child,
    died,
    output: () => output,
    async prints(pattern) {
      while (!pattern.test(output)) await Promise.race([once(child, "output"), died]);
      return pattern.exec(output)?.[1] ?? "";
    },
    async stop(signal = "SIGTERM") {
      stopping = true;
      child.kill(signal);
      const force = setTimeout(kill, STOP_MS);
      await ended.catch(() => {});
      clearTimeout(force);
    },
  };
}

/** The CPU milliseconds and the megabytes of these processes and all that descend from them. */
export function usageOf(roots: number[]): { cpu: number; memory: number; peak: number } {
  const all = readdirSync("/proc").flatMap((name) => (/^\d+$/.test(name) ? statOf(name) : []));
  const tree = all.filter(({ pid }) => roots.includes(pid));
  for (const { pid } of tree) tree.push(...all.filter(({ parent }) => parent === pid));
  const usage = { cpu: 0, memory: 0, peak: 0 };
  for (const { pid, ticks } of tree) {
    const status = readProc(pid, "status");
    const megabytes = (field: string) =>
      Number(status.match(`${field}:\\s*(\\d+)`)?.[1] ?? 0) / 1024;
    usage.cpu += ticks * TICK_MS;
    usage.memory += megabytes("VmRSS");
    usage.peak += megabytes("VmHWM");
  }
  return usage;
}

function statOf(pid: string) {
  const stat = readProc(pid, "stat");
  // The fields after the name. 11 to 14 are its own time and that of children that have ended.
  const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  const ticks = fields.slice(11, 15).reduce((sum, field) => sum + Number(field), 0);
  return { pid: Number(pid), parent: Number(fields[1]), ticks };
}

/** Empty for a process that has just ended. */
function readProc(pid: number | string, file: string): string {
  try {
    return readFileSync(`/proc/${pid}/${file}`, "utf8");
  } catch {
    return "";
  }
}

/** The CPU milliseconds of this process. */
export function ownCpu(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}
