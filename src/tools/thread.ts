import { once } from "node:events";
import { createRequire } from "node:module";
import { Worker } from "node:worker_threads";

/**
 * Runs a parser of strangers' files on a thread that can be ended, since a crafted file can keep
 * one busy for minutes. Calls take turns. `task` travels as source text, so it may use nothing but
 * its arguments: the package named by `library`, and the input.
 */
export function onThread<Library, Input, Output>(
  library: string,
  task: (library: Library, input: Input) => Output | Promise<Output>,
): (input: Input, signal: AbortSignal) => Promise<Output> {
  const source = `
    const { parentPort, workerData: { path, input } } = require("node:worker_threads");
    Promise.resolve((${task})(require(path), input)).then((output) => parentPort.postMessage(output));`;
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
