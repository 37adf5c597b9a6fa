import { rm } from "node:fs/promises";
import { fileURLToPath } from "node:url";
import { buildInto } from "../../scripts/build.js";

/** Builds the program once for the tests that run it, beside its dependencies but not in `dist`. */
export default async function build(project) {
  const folder = fileURLToPath(new URL(`../../.build/${process.pid}`, import.meta.url));
  await buildInto(folder);
  project.provide("cli", `${folder}/cli.js`);
  return () => rm(folder, { recursive: true, force: true });
}
