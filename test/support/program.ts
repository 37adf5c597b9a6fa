import { spawn } from "node:child_process";
import { once } from "node:events";
import { inject, onTestFinished } from "vitest";
import { until } from "../../src/testing/index.ts";
import { apiAt } from "./api.ts";

/** Runs the built command line in a folder, with only these variables. */
export function cli({ folder, env }, ...args) {
  const child = spawn(process.execPath, [inject("cli"), ...args], {
    cwd: folder,
    env: { PATH: process.env.PATH, ...env },
  });
  const run = {
    child,
    stdout: "",
    stderr: "",
    /** Resolves to the exit code. */
    exited: once(child, "close").then(([code]) => code),
    kill(signal = "SIGKILL") {
      child.kill(signal);
      return run.exited;
    },
  };
  for (const stream of ["stdout", "stderr"]) {
    child[stream].setEncoding("utf8").on("data", (text) => {
      run[stream] += text;
    });
  }
  onTestFinished(() => run.kill());
  return run;
}

/** Starts the built hub in some `surroundings`, and waits until every platform is up. */
export async function program(around) {
  const run = cli(around, "start");
  const [, url] = await until(() => {
    if (run.child.exitCode !== null) throw new Error(`The hub ended: ${run.stderr}`);
    return /listening on (\S+)/.exec(run.stdout);
  });
  const api = apiAt(url, around.env.PARTYLINE_TOKEN);
  await until(async () => (await api.call("GET", "/healthz")).status === 200);
  return Object.assign(run, { url, api });
}
