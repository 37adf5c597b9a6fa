import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { launch, type Program } from "../../bench/processes.ts";
import { until } from "../../src/testing/index.ts";

export type Nodes = ReturnType<typeof createNodes>;

/** The hub's processes. All that they print goes to `hub.log` in their folder. */
export function createNodes(cli: string, folder: string, env: Record<string, string>) {
  const all: (Program & { url?: string })[] = [];
  const { promise: died, reject } = withReject();
  const log = join(folder, "hub.log");

  const isHealthy = async ({ url }: (typeof all)[number]) => (await fetch(`${url}/healthz`)).ok;

  return {
    all,
    log,
    /** Rejects when a node ends that was not told to. */
    died,
    async start(slot: number) {
      const node = launch([process.execPath, cli, "start"], { cwd: folder, env });
      all[slot] = node;
      node.died.catch(reject);
      node.child.stderr.on("data", (text) => appendFileSync(log, text));
      all[slot].url = await node.prints(/listening on (\S+)\s/);
    },
    healthy: (ms: number) =>
      until(async () => (await Promise.all(all.map(isHealthy))).every(Boolean), ms),
    stop: (signal: NodeJS.Signals) => Promise.all(all.map((node) => node.stop(signal))),
  };
}

function withReject() {
  let reject: (error: unknown) => void;
  const promise = new Promise<never>((_, fail) => {
    reject = fail;
  });
  promise.catch(() => {});
  return { promise, reject };
}
