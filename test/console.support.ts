import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";
import { afterAll, describe, expect, onTestFinished } from "vitest";

const executablePath = (process.env.PATH ?? "")
  .split(delimiter)
  .flatMap((folder) => ["chromium", "chromium-browser"].map((name) => join(folder, name)))
  .find((path) => existsSync(path));

const OFFLINE = [
  "--disable-gpu",
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
  "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

let launching;
afterAll(async () => (await launching)?.close());

if (!executablePath) console.warn("Skipping the console's browser tests: no chromium is on PATH.");
export const inBrowser = describe.skipIf(!executablePath);

export const toolModules = [fileURLToPath(new URL("console.tools.ts", import.meta.url))];

/**
 * Opens the console of a `program()` with a fresh link. The test fails on any script error, breach
 * of the content security policy or request to another host.
 */
export async function openConsole(hub, { link, ...options } = {}) {
  launching ??= chromium.launch({ executablePath, args: OFFLINE });
  const context = await (await launching).newContext({
    viewport: { width: 1360, height: 860 },
    locale: "en-US",
    ...options,
  });
  const faults = [];
  onTestFinished(async () => {
    await context.close();
    expect(faults).toEqual([]);
  });
  context.setDefaultTimeout(20_000);
  context.on("weberror", (error) => faults.push(String(error.error())));
  context.on(
    "console",
    (it) => /Content.Security|Trusted/i.test(it.text()) && faults.push(it.text()),
  );
  context.on("request", (it) => it.url().includes(hub.url) || faults.push(it.url()));
  const page = await context.newPage();
  page.on("dialog", (dialog) => dialog.accept());
  await page.goto(link ?? hub.url + (await hub.api.call("POST", "/v1/sign-in-links")).body.path);
  await page.getByRole("heading", { level: 1 }).waitFor();
  return Object.assign(page, {
    sees: (text) =>
      page.getByRole("main").getByText(text).filter({ visible: true }).first().waitFor(),
    follow: (name) => page.getByRole("link", { name }).first().click(),
    push: (name) => page.getByRole("button", { name, exact: true }).first().click(),
    async say(text) {
      const field = page.getByRole("textbox", { name: "Message" });
      await field.fill(text);
      await field.press("Enter");
    },
  });
}
