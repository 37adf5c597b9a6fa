import { readdirSync, readFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { matrix } from "../examples/adapter/matrix.ts";
import { until } from "../src/testing/index.ts";
import { startHomeserver } from "./support/homeserver.ts";
import { latch, world } from "./support/world.ts";

const ANN = "@ann:example.org";

async function onMatrix({ script, accessToken } = {}) {
  const server = await startHomeserver();
  server.say(ANN, "bot: From before the bot's time");
  const hub = await world({
    script,
    adapters: [matrix({ url: server.url, accessToken: accessToken ?? server.accessToken })],
    env: { PARTYLINE_ALLOW: `matrix:${ANN}` },
  });
  const sees = (text) => until(() => server.posts().some((post) => post.includes(text)));
  return { server, hub, sees };
}

describe("the Matrix adapter", () => {
  it("imports only the package's public names", () => {
    const folder = new URL("../examples/adapter/", import.meta.url);
    const sources = readdirSync(folder).map((name) => readFileSync(new URL(name, folder), "utf8"));
    const imported = sources.join("").match(/(?<=from ")[^"]+/g);
    expect(new Set(imported)).toEqual(new Set(["partyline", "./client.ts", "./matrix.ts"]));
  });

  it("gets access, commands and Markdown from the hub", async () => {
    const { server, hub, sees } = await onMatrix({ script: () => "**Two** things:\n\n- a\n- b" });
    server.say(ANN, "Just chatting", []);
    server.say("@stranger:example.org", "bot: Hello");
    server.say(ANN, "bot: Hello");
    await sees("Two things:\n\n• a\n• b");
    server.say(ANN, "bot: /help");
    await sees("/status");
    expect(hub.model.requests.map(({ said }) => said.split("\n")[0])).toEqual([`${ANN}: Hello`]);
  });

  it("gets previews and splitting from the hub", async () => {
    const rest = latch();
    async function* chunks() {
      yield "To begin with. ";
      await rest;
      yield `${"More words. ".repeat(4000)}The end.`;
    }
    const { server, sees } = await onMatrix({ script: () => ({ chunks: chunks() }) });
    server.say(ANN, "bot: Go on");
    await sees("To begin with.");
    rest.open();
    await sees("The end.");
    expect(server.posts()).toHaveLength(2);
    expect(
      server
        .posts()
        .join(" ")
        .match(/More\swords/g),
    ).toHaveLength(4000);
  });

  it("gives up a poll that hangs, and polls again", async () => {
    const { server, hub } = await onMatrix();
    await until(() => server.polls.size === 1);
    hub.clock.advance(41_000);
    await until(() => server.polls.size === 2);
  });

  it("answers once what came while it was down, through a rate limit and a lost receipt", async () => {
    const { server, hub, sees } = await onMatrix();
    await hub.stop();
    server.say(ANN, "bot: First");
    server.faults.push(
      { status: 429, body: { errcode: "M_LIMIT_EXCEEDED", retry_after_ms: 10 } },
      { status: 502, stored: true },
    );
    await hub.start();
    await sees("First");
    server.say(ANN, "bot: Second");
    await sees("Second");
    expect(server.posts()).toHaveLength(2);
  });

  it("is unhealthy with a bad token, and says why", async () => {
    const { hub } = await onMatrix({ accessToken: "wrong" });
    expect(await hub.api.call("GET", "/healthz")).toMatchObject({
      status: 503,
      body: { adapters: [{ state: "failed", problem: expect.stringContaining("access token") }] },
    });
  });
});
