import { Server } from "node:net";
import { expect, onTestFinished, test, vi } from "vitest";
import { listen, urlOf } from "../src/start/listen.ts";

test("a port that is taken but not served yet says so, and is never taken for healthy", async () => {
  const port = await listen("127.0.0.1", 0, "PARTYLINE");
  onTestFinished(port.close);
  const early = await fetch(`${port.url}/healthz`);
  expect([early.status, (await early.json()).error.code]).toEqual([503, "starting"]);
  port.serve((_, response) => response.end("Served"));
  expect(await (await fetch(port.url)).text()).toBe("Served");
});

test("a port or a host that cannot be had names its own variable", async () => {
  const taken = await listen("127.0.0.1", 0, "PARTYLINE");
  onTestFinished(taken.close);
  const port = Number(new URL(taken.url).port);
  await expect(listen("127.0.0.1", port, "PARTYLINE")).rejects.toThrow("Set PARTYLINE_PORT");

  vi.spyOn(Server.prototype, "listen").mockImplementationOnce(function () {
    const error = Object.assign(new Error("address not available"), { code: "EADDRNOTAVAIL" });
    process.nextTick(() => this.emit("error", error));
    return this;
  });
  await expect(listen("127.0.0.1", 0, "PARTYLINE")).rejects.toThrow("Set PARTYLINE_HOST");
});

test.each([
  ["0.0.0.0", "http://127.0.0.1:80"],
  ["::", "http://[::1]:80"],
  ["hub.internal", "http://hub.internal:80"],
])("a link to a hub on %s is one that a browser opens", (host, url) => {
  expect(urlOf({ host, port: 80 })).toBe(url);
});
