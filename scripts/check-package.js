// Installs the committed tree in two empty folders, from `npm pack` and from a git URL, and uses it
// there. It needs the npm registry and takes some minutes. Name `pack` or `git` to do only that.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import {
  copyFileSync,
  cpSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";

const root = fileURLToPath(new URL("..", import.meta.url));
const scratch = mkdtempSync(join(tmpdir(), "partyline-package-"));
const clone = join(scratch, "clone");

function run(cwd, command, ...args) {
  console.log(`> ${command} ${args.join(" ")}`);
  execFileSync(command, args, { cwd, stdio: "inherit", timeout: 30 * 60_000 });
}

const SOURCES = {
  pack() {
    // Packing builds the package, for which better-sqlite3 need not be compiled.
    run(clone, "npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund");
    run(clone, "npm", "pack", "--silent", "--pack-destination", scratch);
    return join(
      scratch,
      readdirSync(scratch).find((name) => name.endsWith(".tgz")),
    );
  },
  git: () => `git+${pathToFileURL(clone)}`,
};

function check(way) {
  const folder = join(scratch, way);
  mkdirSync(folder);
  const allowScripts = { "better-sqlite3": true, partyline: true };
  writeFileSync(join(folder, "package.json"), JSON.stringify({ type: "module", allowScripts }));
  run(folder, "npm", "install", "--no-audit", "--no-fund", SOURCES[way](), "@types/node@20");

  cpSync(join(clone, "examples"), join(folder, "examples"), { recursive: true });
  copyFileSync(join(root, "scripts/use-package.js"), join(folder, "use-package.js"));
  run(folder, process.execPath, "use-package.js");

  const compilerOptions = {
    module: "nodenext",
    target: "es2023",
    // Hono's types name CloseEvent, which those of Node 20 lack.
    lib: ["es2023", "dom"],
    types: ["node"],
    strict: true,
    noEmit: true,
    allowImportingTsExtensions: true,
  };
  writeFileSync(join(folder, "testing.ts"), 'export * from "partyline/testing";');
  const include = [
    "testing.ts",
    "examples/library",
    "examples/adapter",
    "examples/testing/tools.ts",
  ];
  writeFileSync(join(folder, "tsconfig.json"), JSON.stringify({ compilerOptions, include }));
  run(folder, join(root, "node_modules/.bin/tsc"));
  console.log(`Installed by ${way}, it answers, serves the console and has its types.`);
}

const ways = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(SOURCES);
assert(
  ways.every((way) => Object.hasOwn(SOURCES, way)),
  "Name pack, git or nothing.",
);
run(scratch, "git", "clone", "--quiet", root, clone);
console.log(`Working in ${scratch}, which is kept if a check fails.`);
for (const way of ways) check(way);
rmSync(scratch, { recursive: true });
