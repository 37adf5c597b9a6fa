import { once } from "node:events";
import { createRequire } from "node:module";
import { Worker } from "node:worker_threads";

/**
 * Runs long work on a thread that can be ended, such as parsing a stranger's file, which if crafted
 * can take minutes. Calls take turns. `task` and `helpers` travel as source text, so they may use
 * nothing but their arguments: the package named by `library`, the input and the helpers.
 */
export function onThread<Library, Input, Output, Helpers extends unknown[]>(
  library: string,
  task: (library: Library, input: Input, ...helpers: Helpers) => Output | Promise<Output>,
  ...helpers: Helpers
): (input: Input, signal: AbortSignal) => Promise<Output> {
  const source = `
    const { parentPort, workerData: { path, input } } = require("node:worker_threads");
    Promise.resolve((${task})(require(path), input, ${helpers.join()})).then((output) => parentPort.postMessage(output));`;
  let queue: Promise<unknown> = Promise.resolve();

  async function run(input: Input, signal: AbortSignal): Promise<Output> {
    signal.throwIfAborted();
    const worker = new Worker(source, {
      eval: true,
      workerData: { path: createRequire(import.meta.url).resolve(library), input },
      env: {},
      execArgv: [],
      resourceLimits: { maxOldGenerationSizeMb: 512 },
    });
    try {
      const [output] = await once(worker, "message", { signal });
      return output;
    } finally {
      // A parser that fails after its answer must not take the process along.
      await worker.on("error", () => {}).terminate();
    }
  }

  return (input, signal) => {
    const result = queue.then(() => run(input, signal));
    queue = result.then(
      () => {},
      () => {},
    );
    return result;
  };
}
