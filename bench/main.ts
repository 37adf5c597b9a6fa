import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { Argument, Command } from "commander";
import { type Row, type Settings, Skipped } from "./scenario.ts";
import { SCENARIOS } from "./scenarios/index.ts";
import { conditionsOf, medians, tableOf } from "./table.ts";

const BUILT = fileURLToPath(new URL("../dist/cli.js", import.meta.url));
const path = (given: string) => resolve(given);

const command = new Command("npm run bench --")
  .description("Times the built hub, as a separate process, against emulators and a scripted model")
  .addArgument(new Argument("[scenarios...]", "all by default").choices([...SCENARIOS.keys()]))
  .option("--quick", "small inputs, to see that the scenarios work", false)
  .option("--repeats <count>", "report the median of this many runs", Number, 1)
  .option("--node <path>", "the Node binary for the hub and the peer", path, process.execPath)
  .option("--cli <path>", "the built program", path, BUILT)
  .option("--profiles <folder>", "leave a CPU profile of each hub here, by scenario", path)
  .parse();
const { repeats, ...settings } = command.opts<Settings & { repeats: number }>();

if (process.platform !== "linux") command.error("CPU and memory are read from /proc: use Linux.");
if (!Number.isInteger(repeats) || repeats < 1) command.error("--repeats takes a number from 1 up.");
if (!existsSync(settings.node)) command.error(`There is no Node binary at ${settings.node}.`);
if (!existsSync(settings.cli)) command.error(`There is no ${settings.cli}. Run npm run build.`);

const conditions = conditionsOf(settings, repeats);
const rows: Row[] = [];
const remarks: string[] = [];
let failed = false;

/** Ending by way of `exit` also ends whatever a scenario has left running. */
function finish(code: number) {
  const report = [`${conditions}.`, tableOf(medians(rows)), ...remarks].join("\n\n");
  process.stdout.write(`${report}\n`, () => process.exit(code));
}

for (const signal of ["SIGINT", "SIGTERM"]) {
  process.once(signal, () => {
    remarks.push("Interrupted, so the table is not whole.");
    finish(1);
  });
}

for (const [name, scenario] of SCENARIOS) {
  if (command.args.length > 0 && !command.args.includes(name)) continue;
  const profiles = settings.profiles && join(settings.profiles, name);
  const began = performance.now();
  try {
    for (let run = 0; run < repeats; run++) {
      for await (const row of scenario({ ...settings, profiles })) rows.push(row);
    }
    console.error(`${name}: ${Math.round((performance.now() - began) / 1000)} s`);
  } catch (error) {
    if (error instanceof Skipped) remarks.push(`Skipped ${name}: ${error.message}.`);
    else {
      console.error(`${name} FAILED:`, error);
      remarks.push(`**${name} FAILED**: ${String(error).split("\n", 1)[0]}`);
      failed = true;
    }
  }
}

finish(failed ? 1 : 0);
