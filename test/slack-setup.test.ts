import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test, vi } from "vitest";
import { parse } from "yaml";
import { slackManifest } from "../src/cli/setup/rehearsal.ts";
import { signatureOf } from "../src/testing/slack/index.ts";
import { listenOnLoopback } from "../src/testing/wire.ts";
import { useProxy } from "./support/proxy.ts";
import { failureOf, setUp } from "./support/slack.ts";

const files = [{ name: "a.txt", mime: "text/plain", bytes: Buffer.from("contents") }];
const { signal } = new AbortController();

test("the webhook takes only fresh, signed requests of a sane size", async () => {
  const { hookUrl, items } = await setUp({ webhook: true });
  const send = (body, headers = signatureOf(body)) =>
    fetch(hookUrl, { method: "POST", body, headers });
  const challenge = JSON.stringify({ type: "url_verification", challenge: "abc" });
  expect(await (await send(challenge)).text()).toBe("abc");
  expect((await send("ssl_check=1&token=x", {})).status).toBe(200);
  const event = JSON.stringify({
    event: { type: "message", ts: "1.1", channel: "D1", user: "U1" },
  });
  for (const headers of [{}, signatureOf("other"), signatureOf(event, Date.now() - 600_000)]) {
    expect((await send(event, headers)).status).toBe(401);
  }
  expect((await send("{")).status).toBe(400);
  expect((await send("x".repeat(2 ** 20 + 1))).status).toBe(413);
  expect(items).toEqual([]);
});

test("downloads a file, explains a sign-in page, and asks no other host", async () => {
  const { slack, ann, adapter, next } = await setUp();
  slack.say(ann, slack.dm(ann), "", { files });
  const [attachment] = (await next()).attachments;
  expect(await text(await adapter.download(attachment, signal))).toBe("contents");
  slack.revokeScope("files:read");
  expect((await failureOf(adapter.download(attachment, signal))).message).toContain("files:read");

  const asked = vi.fn((_, response) => response.end());
  const other = await listenOnLoopback(createServer(asked));
  onTestFinished(other.close);
  const outside = await failureOf(adapter.download({ ...attachment, ref: other.url }, signal));
  expect(outside).toMatchObject({ kind: "permanent" });
  expect(asked).not.toHaveBeenCalled();
});

test("calls, the socket and downloads all go through the proxy", async () => {
  const { ports } = await useProxy();
  const { slack, ann, adapter, next, listen, post } = await setUp({ listening: false });
  const peers = [];
  slack.wire.server.on("connection", (socket) => peers.push(socket.remotePort));
  listen();
  slack.say(ann, slack.dm(ann), "hi", { files });
  const [attachment] = (await next()).attachments;
  expect(await text(await adapter.download(attachment, signal))).toBe("contents");
  await adapter.send(post(slack.dm(ann), "Hello"));
  expect(new Set(peers)).toEqual(ports);
});

test("check names each missing scope", async () => {
  const { slack, adapter } = await setUp({ listening: false });
  expect((await adapter.check()).map(({ level }) => level)).toEqual(["ok", "ok"]);
  slack.revokeScope("chat:write");
  slack.revokeScope("files:read");
  expect((await adapter.check()).filter(({ level }) => level !== "ok")).toEqual([
    { level: "fault", message: expect.stringContaining("chat:write, then reinstall") },
    { level: "warning", message: expect.stringContaining("files:read, then reinstall") },
  ]);
});

test("the manifest in the docs has the hub's own commands, less those that Slack keeps", async () => {
  const documented = parse(
    readFileSync(new URL("../docs/slack-manifest.yaml", import.meta.url), "utf8"),
  );
  expect(documented).toEqual(parse(await slackManifest({ name: "Partyline" })));
  const commands = documented.features.slash_commands.map(({ command }) => command);
  expect(commands).toContain("/new");
  expect(commands).not.toContain("/status");

  const url = "https://bot.example.com/slack";
  const { settings, features } = parse(await slackManifest({ name: "Partyline", url }));
  expect(settings).toMatchObject({
    socket_mode_enabled: false,
    interactivity: { request_url: url },
    event_subscriptions: { request_url: url },
  });
  expect(features.slash_commands.every((command) => command.url === url)).toBe(true);
});
