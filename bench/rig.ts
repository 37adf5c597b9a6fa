import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { stringify } from "yaml";
import type { ConfigInput } from "../src/config/schema.ts";
import { fileIn } from "../src/store/sqlite.ts";
import { until } from "../src/testing/index.ts";
import { launch, type Program, usageOf } from "./processes.ts";
import type { Settings } from "./scenario.ts";
import { type Behaviour, startScript } from "./script.ts";

export const TOKEN = "benchmark-admin-token";
/** On the project's disk, since the system's temporary folder may be memory, where fsync is free. */
const SCRATCH = fileURLToPath(new URL("../.build/bench-runs", import.meta.url));
const PATIENCE_MS = 300_000;

export interface RigOptions {
  behaviour?: Behaviour;
  /** Only what the scenario is about, such as a tool. All else stays at its default. */
  config?: ConfigInput;
  env?: Record<string, string>;
}

export type Rig = Awaited<ReturnType<typeof openRig>>;
export type RunningHub = Program & { url: string };

/** Gives `work` an empty folder and a model, and afterwards ends all that it started. */
export async function withRig<T>(
  settings: Settings,
  options: RigOptions,
  work: (rig: Rig) => Promise<T>,
): Promise<T> {
  const rig = await openRig(settings, options);
  try {
    return await work(rig);
  } finally {
    await rig.close();
  }
}

async function openRig(settings: Settings, { behaviour, config, env: extra }: RigOptions) {
  mkdirSync(SCRATCH, { recursive: true });
  const folder = mkdtempSync(join(SCRATCH, "run-"));
  if (config) writeFileSync(join(folder, "partyline.yaml"), stringify(config));
  const dataDir = join(folder, "data");
  const script = await startScript(behaviour);
  const env = { PARTYLINE_PORT: "0", PARTYLINE_TOKEN: TOKEN, ...script.env, ...extra };
  const programs: Program[] = [];
  const remove = () => rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
  process.on("exit", remove);
  const closers: (() => unknown)[] = [remove, script.close];
  /** Each says what is still awaited, for the message when time runs out. */
  const witnesses: (() => string)[] = [];

  /** Starts a program whose CPU and memory count. */
  function run(command: string[], more?: Record<string, string>): Program {
    const program = launch(command, { cwd: folder, env: { ...env, ...more } });
    programs.push(program);
    closers.push(program.stop);
    return program;
  }

  /** Fails if a program ends or the work takes too long, so that no wait inside needs a timer. */
  async function watch<T>(work: Promise<T>): Promise<T> {
    let timer: NodeJS.Timeout | undefined;
    const late = new Promise<never>((_, reject) => {
      timer = setTimeout(() => {
        const evidence = [...witnesses, ...programs.map(({ output }) => output)];
        const lines = [`Not done in ${PATIENCE_MS} ms.`, ...evidence.map((tell) => tell())];
        reject(new Error(lines.join("\n")));
      }, PATIENCE_MS);
    });
    try {
      return await Promise.race([work, late, script.failed, ...programs.map(({ died }) => died)]);
    } finally {
      clearTimeout(timer);
    }
  }

  return {
    settings,
    folder,
    /** It and its SQLite file may be written to only while no hub runs. */
    dataDir,
    store: fileIn(dataDir),
    script,
    env,
    witnesses,
    run,
    watch,
    defer: (close: () => unknown) => void closers.push(close),
    usage: () => usageOf(programs.map(({ pid }) => pid)),
    async startHub(more?: Record<string, string>): Promise<RunningHub> {
      const { node, cli, profiles } = settings;
      const flags = profiles ? ["--cpu-prof", `--cpu-prof-dir=${profiles}`] : [];
      const program = run([node, ...flags, cli, "start"], more);
      return { ...program, url: await watch(program.prints(/listening on (\S+)\s/)) };
    },
    /** Waits until every platform is connected. */
    healthy: ({ url }: RunningHub) => watch(until(async () => (await fetch(`${url}/healthz`)).ok)),
    async close() {
      for (const close of closers.toReversed()) await close();
      process.off("exit", remove);
    },
  };
}
