import { hash } from "node:crypto";
import { readFile } from "node:fs/promises";
import type { HttpBindings } from "@hono/node-server";
import type { Hono } from "hono";
import { HubError } from "../protocol/index.ts";

/** All that is served. No path from a request ever reaches the file system. */
const FILES = [
  { path: "/", name: "index.html", type: "text/html; charset=utf-8" },
  { path: "/console.js", name: "console.js", type: "text/javascript; charset=utf-8" },
  { path: "/console.css", name: "console.css", type: "text/css; charset=utf-8" },
  { path: "/icon.svg", name: "icon.svg", type: "image/svg+xml" },
];

const POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  // With no policy to make trusted HTML, the browser refuses to parse any string as markup.
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
].join("; ");

/** The build puts the console's folder beside the bundle that holds this code. */
async function read(name: string) {
  const text = await readFile(new URL(`console/${name}`, import.meta.url), "utf8").catch(() => {
    throw new HubError("not_found", "The console is served by the built hub. Run: npm start");
  });
  return { text, etag: `"${hash("sha256", text, "base64url")}"` };
}

/** Serves the console's files, which need no token. */
export function serveConsole(app: Hono<{ Bindings: HttpBindings }>): void {
  for (const { path, name, type } of FILES) {
    let file: Awaited<ReturnType<typeof read>> | undefined;
    app.get(path, async (http) => {
      file ??= await read(name);
      const headers = {
        "content-type": type,
        "content-security-policy": POLICY,
        "x-content-type-options": "nosniff",
        "referrer-policy": "no-referrer",
        "cache-control": "no-cache",
        etag: file.etag,
      };
      const known = http.req.header("if-none-match") === file.etag;
      return known ? http.body(null, 304, headers) : http.body(file.text, 200, headers);
    });
  }
}
