import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { Command, InvalidArgumentError, Option } from "commander";
import { check } from "./check.ts";
import { runChaos } from "./run.ts";
import { soak } from "./soak.ts";
import { STORES } from "./stores.ts";

const BUILT = fileURLToPath(new URL("../../dist/cli.js", import.meta.url));
const FAULTS_SHOWN = 10;

function count(given: string): number {
  if (/^[1-9]\d*$/.test(given)) return Number(given);
  throw new InvalidArgumentError("Give a whole number from 1 up.");
}

const command = new Command("npm run chaos --")
  .description("Drives the built hub through faults on loopback, and checks what people saw")
  .addOption(new Option("--store <name>", "both by default").choices(Object.keys(STORES)))
  .option("--seed <number>", "decides the traffic and the faults", count, 1)
  .option("--messages <count>", "how many people send", count, 500)
  .option("--kills <count>", "how many SIGKILLs they go through", count, 10)
  .option("--seconds <count>", "a run that takes longer fails", count, 1800)
  .option("--no-schedules", "do not wait for jobs, which are due on whole minutes")
  .option("--soak", "no faults: watch memory and handles, then time a cold start")
  .option("--conversations <count>", "for the soak, with ten turns each", count, 10_000)
  .option("--cli <path>", "the built program", (given) => resolve(given), BUILT)
  .parse();
const options = command.opts();

if (process.platform !== "linux") command.error("It needs /proc and prlimit: use Linux.");
if (!existsSync(options.cli)) command.error(`There is no ${options.cli}. Run npm run build.`);
// Ending by way of `exit` also ends the nodes and the throwaway server.
for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => process.exit(1));

const list = (counts: Record<string, number>) =>
  Object.entries(counts)
    .sort()
    .map(([name, times]) => `${name} ${times}`)
    .join(", ");

async function chaos(store: string) {
  const progress = (line: string) => console.error(`${store}: ${line}`);
  const run = await runChaos({ ...options, store, progress });
  const { faults, sent, answered, notices, failedRuns, writes, unsure, posts, duplicates } = check(
    run.evidence,
  );
  const lines = [
    `Seed ${options.seed}, ${Math.round(run.seconds)} s`,
    `Faults: ${list(run.faults)}`,
    `Messages: ${sent} sent, ${answered} answered, ${notices} given a failure notice`,
    `Runs that failed: ${failedRuns}`,
    `Writes: ${writes} made, ${unsure} reported as of unknown outcome`,
    `Duplicates inside the stated gaps, of ${posts} posts: ${list(duplicates)}`,
  ];
  const failures = Object.entries(faults).flatMap(([sort, found]) => [
    `${sort}: ${found.length}`,
    ...found.slice(0, FAULTS_SHOWN).map((fault) => `  ${fault}`),
  ]);
  if (failures.length === 0) run.discard();
  else failures.push(`The evidence and the hub's log are in ${run.folder}`);
  return { lines, failures };
}

let failed = false;
for (const store of options.store ? [options.store] : Object.keys(STORES)) {
  const { lines, failures } = await (options.soak ? soak({ ...options, store }) : chaos(store));
  failed ||= failures.length > 0;
  const head = `${store}: ${failures.length > 0 ? "FAILED" : "passed"}`;
  console.log([head, ...lines, ...failures].join("\n  "));
}
// A model that was told to stall has left its timers behind.
process.stdout.write("", () => process.exit(failed ? 1 : 0));
