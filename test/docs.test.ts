import { execFile } from "node:child_process";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { transform } from "esbuild";
import { marked } from "marked";
import { describe, expect, test } from "vitest";
import { VARIABLES } from "../src/config/variables.ts";
import { loadConfig } from "../src/index.ts";
import { finished } from "./cli.support.ts";
import { install } from "./support/package.ts";
import { surroundings, TOKEN, world } from "./support/world.ts";

const PAGES = [".", "docs", ...readdirSync("examples").map((name) => join("examples", name))]
  .filter((path) => !path.endsWith(".ts"))
  .flatMap((folder) => readdirSync(folder).map((name) => join(folder, name)))
  .filter((path) => path.endsWith(".md"));

/** Lines that hold a placeholder, or would start the tests anew. Only their names are checked. */
const NOT_RUN = /^.*(…|\bnp[mx] ).*$/gm;
const ASSIGNMENTS = /^(\w+=\S*( +#.*)?(\n|$))+$/;
const USUAL_HUB = /(localhost|127\.0\.0\.1):8787/g;

function tokensOf(page, ...types) {
  const found = [];
  marked.walkTokens(marked.lexer(readFileSync(page, "utf8")), (token) => {
    if (types.includes(token.type)) found.push(token);
  });
  return found;
}

async function loadYaml(text) {
  const { folder } = await surroundings({ env: { DATABASE_URL: "" } });
  writeFileSync(join(folder, "partyline.yaml"), text);
  const needed = [...text.matchAll(/\$\{(\w+)\}/g)].map(([, name]) => [name, "a-value"]);
  await loadConfig({ env: Object.fromEntries(needed), cwd: folder });
}

async function loadEnv(text) {
  const { folder } = await surroundings({ env: { DATABASE_URL: "" } });
  writeFileSync(join(folder, ".env"), text.replace(/…|\.\.\./g, "a-value-that-is-long-enough"));
  const [, file] = /^PARTYLINE_CONFIG=(\S+)/m.exec(text) ?? [];
  await loadConfig({
    env: file ? { PARTYLINE_CONFIG: join(process.cwd(), file) } : {},
    cwd: folder,
  });
  const known = [...Object.keys(VARIABLES), "PARTYLINE_CONFIG"];
  const named = file ? readFileSync(file, "utf8") : "";
  for (const [name] of text.matchAll(/^\w+(?==)/gm))
    expect(known.includes(name) || named.includes(`\${${name}`), name).toBe(true);
}

/** Runs an example where the package is installed, beside a hub that has had one run. */
async function beside(text, start) {
  const { api, folder, env } = await world();
  const { run } = await (await api.open()).ask("Hello");
  const { host, port } = new URL(api.url);
  expect(text.replace(USUAL_HUB, ""), "An example calls no other host").not.toMatch(
    /https?:\/\/\w/,
  );
  const { command, variables } = await start(text.replace(USUAL_HUB, host), folder, port);
  const named = { HUB: api.url, TOKEN, RUN: run };
  const options = { cwd: folder, env: { PATH: install(folder), ...env, ...named, ...variables } };
  return new Promise((resolve) => {
    const child = execFile(command[0], command.slice(1), options, (error, stdout, stderr) =>
      resolve({ code: error ? (error.code ?? error.signal) : 0, printed: stdout + stderr }),
    );
    child.stdin.end();
  });
}

async function runScript(text) {
  const { code, printed } = await beside(text, async (source, folder) => {
    writeFileSync(join(folder, "example.mjs"), (await transform(source, { loader: "ts" })).code);
    // A hub of the example's own needs a store of its own.
    const variables = { PARTYLINE_DATA_DIR: "example", DATABASE_URL: "" };
    return { command: [process.execPath, "example.mjs"], variables };
  });
  expect(code, printed).toBe(0);
}

async function runShell(text) {
  if (ASSIGNMENTS.test(text)) return loadEnv(text);
  const { code, printed } = await beside(text.replace(NOT_RUN, ""), (source, _, port) => ({
    command: ["bash", "-eo", "pipefail", "-c", source],
    variables: { PARTYLINE_PORT: port },
  }));
  // An event stream ends only when curl's time is up, and without -f an error is no failure.
  expect(code, printed).toBe(text.includes("--max-time") ? 28 : 0);
  expect(printed).not.toMatch(/^\{"error":|\}\{"error":/m);
}

const CHECKS = { yaml: loadYaml, dotenv: loadEnv, ts: runScript, sh: runShell };

describe.each(PAGES)("%s", (page) => {
  // A block with no language, or `text`, shows output. Any other needs a check here.
  const examples = tokensOf(page, "code").filter(({ lang }) => lang && lang !== "text");
  for (const [at, { lang, text }] of examples.entries()) {
    if (lang !== "sh" || text.replace(NOT_RUN, "").trim() || ASSIGNMENTS.test(text))
      test(`example ${at + 1}, in ${lang}, works`, () => CHECKS[lang](text));
  }

  test("links to files and headings that exist", () => {
    const broken = tokensOf(page, "link", "image").filter(({ href }) => {
      if (/^[a-z]+:/.test(href)) return false;
      const [path, anchor] = href.split("#");
      const target = path ? join(dirname(page), path) : page;
      return !existsSync(target) || (anchor && !anchorsOf(target).includes(anchor));
    });
    expect(broken.map(({ href }) => href)).toEqual([]);
  });
});

/** As GitHub makes them. */
function anchorsOf(page) {
  return tokensOf(page, "heading").map(({ text }) =>
    text
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, "")
      .replaceAll(" ", "-"),
  );
}

test("every command, script and file that a page tells you to run exists", async () => {
  const { stdout: help } = await finished(await surroundings(), ["--help"]);
  const { scripts } = JSON.parse(readFileSync("package.json", "utf8"));
  const kinds = [
    [/(?<![\w/-]|-[tu] )partyline ([a-z][\w-]*)/g, (name) => help.includes(`\n  ${name} `)],
    [/npm run ([a-z][\w:-]*)/g, (name) => name in scripts],
    [/(?:jiti|node) ((?:bench|examples|scripts|test)\/\S+)/g, existsSync],
  ];
  const missing = PAGES.flatMap((page) =>
    tokensOf(page, "code", "codespan").flatMap(({ text }) =>
      kinds.flatMap(([pattern, exists]) =>
        [...text.matchAll(pattern)].flatMap(([said, it]) => (exists(it) ? [] : `${page}: ${said}`)),
      ),
    ),
  );
  expect(missing).toEqual([]);
});

test("docs/observability.md names every metric", async () => {
  const { api } = await world();
  const served = (await api.get("/metrics")).match(/(?<=^# TYPE )\w+/gm);
  const page = readFileSync("docs/observability.md", "utf8");
  expect(page.match(/(?<=^\| `)(partyline|process)_\w+/gm).toSorted()).toEqual(served.toSorted());
});
