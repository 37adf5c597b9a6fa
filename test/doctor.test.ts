import { chmodSync, existsSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { connect } from "node:net";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { listen } from "../src/start/listen.ts";
import { until } from "../src/testing/index.ts";
import { listenOnLoopback } from "../src/testing/wire.ts";
import { finished } from "./cli.support.ts";
import { PLATFORMS, surroundings, world } from "./support/world.ts";

const MCP = fileURLToPath(new URL("fixtures/moody-mcp.js", import.meta.url));

const script = ({ last, tools }) =>
  last.role !== "tool" && tools.includes("get_weather")
    ? { calls: [{ name: "get_weather", input: { city: "Oslo" } }] }
    : "Sunny";

async function diagnose(around) {
  const { code, stdout, stderr } = await finished(around, ["doctor", "--json"]);
  expect(stderr).toBe("");
  const { ok, findings } = JSON.parse(stdout);
  expect(code).toBe(ok ? 0 : 1);
  const said = (level, area) =>
    findings
      .filter((it) => it.level === level && (!area || it.area === area))
      .map((it) => it.message)
      .join("\n");
  return { ok, said, stdout };
}

async function serve(server) {
  const { url, close } = await listenOnLoopback(server);
  onTestFinished(close);
  return url;
}

test("passes a sound set-up with a whole round of tools, and changes nothing", async () => {
  const config = {
    agents: { assistant: { tools: ["shop", "remember"] } },
    mcp: { shop: { command: process.execPath, args: [MCP] } },
  };
  const env = { OPENAI_EMBEDDING_MODEL: "embedder" };
  const it = await surroundings({ platforms: PLATFORMS, script, config, env });
  const { code, stdout } = await finished(it, ["doctor"]);
  expect(stdout).toMatch(/^Config.*^Hub.*^Store.*^Model.*^Tools.*^Slack.*^Discord.*^Telegram/ms);
  expect(stdout).toContain("scripted answers and calls tools");
  expect(stdout).toContain("embedder embeds text");
  expect(stdout).toMatch(/"shop" offers \d+ tools/);
  expect(stdout).toContain("Found no faults and no warnings");
  expect(code).toBe(0);
  expect(it.model.requests.map(({ last }) => last.role)).toEqual(["user", "tool"]);
  expect(readdirSync(it.folder)).toEqual(["partyline.yaml"]);
});

test("names what each platform withholds, with its fix", async () => {
  const it = await surroundings({ platforms: PLATFORMS, script });
  it.slack.revokeScope("chat:write");
  it.slack.revokeScope("im:history");
  it.discord.refuseIntents();
  it.telegram.privacyMode();
  const { TELEGRAM_API_ROOT: root, TELEGRAM_BOT_TOKEN: token } = it.env;
  await fetch(`${root}/bot${token}/setWebhook`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify({ url: await serve(createServer((_, response) => response.end())) }),
  });
  const { said } = await diagnose(it);
  expect(said("fault", "Slack")).toMatch(/chat:write, then reinstall.*im:history, then reinstall/s);
  expect(said("fault", "Discord")).toContain("Turn on Message Content Intent");
  expect(said("warning", "Telegram")).toMatch(/\/setprivacy.*another webhook/s);
});

test("beside a running hub it reports a refused intent, which the hub does not keep trying", async () => {
  const it = await world({ platforms: ["telegram", "discord"], script });
  it.env.PARTYLINE_PORT = new URL(it.hub.url).port;
  let sockets = 0;
  it.discord.wire.server.on("upgrade", () => sockets++);
  it.discord.refuseIntents();
  it.discord.disconnect();
  await until(() => it.hub.health().some(({ state }) => state === "failed"));
  const tried = sockets;
  it.clock.advance(3_600_000);

  const { said } = await diagnose(it);
  expect(said("fault", "Hub")).toMatch(/gave up on discord.*Message Content Intent/);
  expect(said("ok", "Store")).toContain("up to date");
  expect(sockets).toBe(tried);
  const { admin } = it.telegram;
  expect((await it.telegram.ask(admin, it.telegram.dm(admin), "Hello")).text).toBe("Sunny");
});

test("every check goes through the proxy that .env names", async () => {
  const tunnels = new Set();
  const ports = new Set();
  const proxy = createServer().on("connect", (request, socket) => {
    const target = connect(Number(request.url.split(":")[1]), "127.0.0.1", () => {
      tunnels.add(target.localPort);
      ports.add(String(target.remotePort));
      socket.write("HTTP/1.1 200 OK\r\n\r\n");
      socket.pipe(target).pipe(socket);
    });
    for (const end of [socket, target]) end.on("error", () => end.destroy());
  });
  const it = await surroundings({ platforms: PLATFORMS, script });
  const url = (await serve(proxy)).replace("//", "//ann:hunter2-hunter2@");
  writeFileSync(join(it.folder, ".env"), `HTTP_PROXY=${url}\n`, { mode: 0o600 });
  const peers = [];
  for (const name of PLATFORMS)
    it[name].wire.server.on("connection", (socket) => peers.push(socket.remotePort));

  const { ok, said, stdout } = await diagnose(it);
  expect(ok).toBe(true);
  expect(said("ok", "Config")).toContain("HTTP_PROXY");
  expect(stdout).not.toContain("hunter2");
  const servers = [it.model.url, ...PLATFORMS.map((name) => it[name].wire.url)];
  expect(ports).toEqual(new Set(servers.map((server) => new URL(server).port)));
  expect(peers.filter((port) => !tunnels.has(port))).toEqual([]);
});

test("wrong tokens name their variables and are never shown", async () => {
  const env = {
    OPENAI_API_KEY: "sk-wrong-secret-1",
    SLACK_BOT_TOKEN: "xoxb-wrong-secret-2",
    SLACK_APP_TOKEN: "xapp-wrong-secret-3",
    DISCORD_BOT_TOKEN: "wrong-secret-4",
    TELEGRAM_BOT_TOKEN: "1:wrong-secret-5",
  };
  const { said, stdout } = await diagnose(await surroundings({ platforms: PLATFORMS, env }));
  for (const name of Object.keys(env)) expect(said("fault")).toContain(name);
  expect(stdout).not.toContain("wrong-secret");
});

test("a model without tool calls is a fault, and a fallback hides none", async () => {
  const config = {
    models: { main: { fallbacks: ["spare"] }, spare: {}, chatty: {} },
    agents: { one: { model: "main" }, two: { model: "chatty" } },
  };
  const models = { main: () => ({ status: 404 }), spare: script, chatty: () => "It is sunny" };
  const it = await surroundings({ config, script: (asked) => models[asked.model](asked) });
  const { said } = await diagnose(it);
  expect(said("fault", "Model")).toMatch(/main at .* 404.*chatty .* Turn on tool calling/s);
  expect(said("ok", "Model")).toBe("spare answers and calls tools.");
});

test("a bad config is reported with its place, before anything is called", async () => {
  const config = { routes: [{ channel: "slack:C1", agent: "nobody" }] };
  const it = await surroundings({ config, script });
  const { said } = await diagnose(it);
  expect(said("fault", "Config")).toMatch(/partyline.yaml:\d+.*"nobody" is not under agents/);
  expect(it.model.requests).toEqual([]);
});

test("finds an MCP server that is down, a damaged store, a taken port and an open .env", async () => {
  const taken = await serve(createServer((_, response) => response.end("Hello")));
  const it = await surroundings({
    config: { mcp: { shop: { command: "./no-such-program" } } },
    env: { PARTYLINE_PORT: new URL(taken).port, OPENAI_MODEL: "", DATABASE_URL: "" },
  });
  mkdirSync(join(it.folder, "data"));
  writeFileSync(join(it.folder, "data/partyline.db"), "Not a database. ".repeat(100));
  writeFileSync(join(it.folder, ".env"), "");
  chmodSync(join(it.folder, ".env"), 0o644);
  const { said } = await diagnose(it);
  expect(said("fault", "Tools")).toMatch(/"shop" is down.*no-such-program/);
  expect(said("fault", "Store")).toContain("partyline.db");
  expect(said("fault", "Hub")).toContain("set PARTYLINE_PORT");
  expect(said("fault", "Model")).toContain("Set OPENAI_MODEL");
  expect(said("warning", "Config")).toContain("chmod 600");
  expect(existsSync(join(it.folder, "data/partyline.lock"))).toBe(false);
});

test("a tool that the config names and nothing offers is a fault", async () => {
  const config = { agents: { assistant: { tools: ["remembr"] } } };
  const { said } = await diagnose(await surroundings({ config, script }));
  expect(said("fault", "Tools")).toMatch(/no tool "remembr"; choose from .*remember/);
});

test("a hub that is still starting is not taken for another program", async () => {
  const { url, close } = await listen("127.0.0.1", 0, "PARTYLINE");
  onTestFinished(close);
  const { said } = await diagnose(
    await surroundings({ script, env: { PARTYLINE_PORT: new URL(url).port } }),
  );
  expect(said("warning")).toContain("The hub is starting.");
});
