import { readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const root = fileURLToPath(new URL("..", import.meta.url));
const shared = { absWorkingDir: root, bundle: true, format: "esm", logLevel: "warning" };

/** The Markdown parser loads its libraries with `require`, which a browser does not have. */
const markdownLibraries = {
  name: "markdown-libraries",
  setup({ onResolve }) {
    const path = join(root, "src/console/markdown-libraries.ts");
    onResolve({ filter: /^\.\/libraries\.ts$/ }, () => ({ path }));
  },
};

/** Every start loads these, and as one file they take half the time and memory that hundreds do. */
const BUNDLED = ["zod", "hono", "@hono/node-server", "openai", "eventsource-parser"];

async function buildProgram(outdir) {
  const { dependencies } = JSON.parse(await readFile(join(root, "package.json"), "utf8"));
  await build({
    ...shared,
    entryPoints: { cli: "src/cli/main.ts", index: "src/index.ts", testing: "src/testing/index.ts" },
    outdir,
    splitting: true,
    platform: "node",
    target: "node20",
    external: Object.keys(dependencies).filter((name) => !BUNDLED.includes(name)),
    minifyWhitespace: true,
    lineLimit: 500,
  });
  const licences = [...BUNDLED, "preact", "marked", "marked-cjk-friendly", "entities"].map(
    async (name) => `${name}\n\n${await readFile(join(root, "node_modules", name, "LICENSE"))}`,
  );
  await writeFile(join(outdir, "LICENCES.txt"), (await Promise.all(licences)).join("\n\n"));
}

function buildConsole(outdir) {
  return build({
    ...shared,
    entryPoints: [
      { in: "src/console/main.tsx", out: "console" },
      ...["console.css", "index.html", "icon.svg"].map((name) => `src/console/${name}`),
    ],
    outdir,
    loader: { ".html": "copy", ".svg": "copy" },
    plugins: [markdownLibraries],
    minify: true,
  });
}

/** Bundles the program into `outdir`. What is imported on first use stays a file of its own. */
export async function buildInto(outdir) {
  await rm(outdir, { recursive: true, force: true });
  await Promise.all([buildProgram(outdir), buildConsole(join(outdir, "console"))]);
}

if (process.argv[1] === fileURLToPath(import.meta.url)) await buildInto(`${root}dist`);
