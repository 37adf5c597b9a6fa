import { copyFileSync, mkdirSync, symlinkSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { inject } from "vitest";

/**
 * Puts the built package in a folder, and gives a PATH that has its command.
 * scripts/check-package.js tries real installs.
 */
export function install(folder) {
  const home = join(folder, "node_modules/partyline");
  const bin = join(folder, "node_modules/.bin");
  for (const path of [home, bin]) mkdirSync(path, { recursive: true });
  copyFileSync("package.json", join(home, "package.json"));
  symlinkSync(dirname(inject("cli")), join(home, "dist"));
  symlinkSync(inject("cli"), join(bin, "partyline"));
  return [bin, dirname(process.execPath), process.env.PATH].join(delimiter);
}
