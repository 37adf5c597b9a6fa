#!/usr/bin/env node
import { HubError } from "../protocol/index.ts";
import { exitCodeOf } from "./exit.ts";

/** Ends once all is written. A tool module or an MCP server may have left something open. */
async function leave() {
  for (const stream of [process.stdout, process.stderr])
    await new Promise((written) => stream.write("", written));
  process.exit();
}

try {
  // Starting the hub loads none of the other commands, nor their parser.
  const words = process.argv.slice(2).filter((word) => word !== "--");
  if (words.join(" ") === "start") await (await import("./start.ts")).start();
  else await (await import("./program.ts")).runCommand().then(leave);
} catch (error) {
  console.error(error instanceof HubError ? error.message : error);
  process.exitCode = exitCodeOf(error instanceof HubError ? error.code : "");
  await leave();
}
