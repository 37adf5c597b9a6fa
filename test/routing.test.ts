import { writeFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { stringify } from "yaml";
import { checkConfig } from "../src/config/check.ts";
import { secretsOf } from "../src/config/secrets.ts";
import { until } from "../src/testing/index.ts";
import { agents, whoIs } from "./handoffs.support.ts";
import { PLATFORMS, world } from "./support/world.ts";

const script = (asked) => `Answer of ${whoIs(asked)}`;
const THREE = agents({
  triage: {},
  billing: { description: "Invoices" },
  ops: { model: "big", tools: [] },
});

async function route(it, routes) {
  writeFileSync(`${it.folder}/partyline.yaml`, stringify({ agents: THREE, routes }));
  await it.restart();
}

describe.each(PLATFORMS)("on %s", (platform) => {
  test("a topic's route beats its channel's, which beats the platform's, and replies name the agent", async () => {
    const it = await world({ platforms: [platform], script });
    const { chat } = it;
    const [money, other] = [chat.channel("money"), chat.channel("other")];
    const topic = chat.thread(money);
    await route(it, [
      { channel: `${platform}:*`, agent: "billing" },
      { channel: `${platform}:${money.channel}`, agent: "triage" },
      { channel: `${platform}:${money.channel}`, topic: topic.thread, agent: "ops" },
      { channel: `${platform}:${other.channel}`, answer: "everything" },
    ]);
    for (const [place, agent] of [
      [other, "billing"],
      [money, "triage"],
      [topic, "ops"],
    ]) {
      const said = chat.say(chat.admin, place, "Hello", { mention: true });
      const post = await chat.sees(said.place, `Answer of ${agent}`);
      expect(platform === "slack" ? post.speaker : post.text.slice(0, agent.length)).toBe(agent);
    }
    expect(it.model.requests.at(-1)).toMatchObject({ model: "big", tools: [] });
  });

  test("/agent lists and switches, and the choice outlasts a restart", async () => {
    const it = await world({ platforms: [platform], script, config: { agents: THREE } });
    const { chat } = it;
    const dm = chat.dm(chat.admin);
    chat.command(chat.admin, dm, "/agent");
    expect((await chat.sees(dm, "triage is answering")).text).toContain("billing: Invoices");
    chat.command(chat.admin, dm, "/agent billing");
    await chat.sees(dm, "billing answers here");
    await it.restart();
    await chat.sees(chat.say(chat.admin, dm, "Hello").place, "Answer of billing");
    expect(it.model.requests).toHaveLength(1);
  });
});

test("/agent offers only what the routes allow, and a choice that they withdraw lapses", async () => {
  const it = await world({ platforms: ["telegram"], script });
  const { chat } = it;
  const dm = chat.dm(chat.admin);
  const ask = async (text) => (await chat.ask(chat.admin, dm, text)).text;

  await route(it, [{ channel: "telegram:-1", agent: "ops" }]);
  expect(await ask("/agent ops")).toContain("cannot be chosen here");
  expect(await ask("/agent billing")).toContain("billing answers");

  await route(it, [{ channel: "telegram:*", agent: "triage", agents: ["ops"] }]);
  expect(await ask("/agent")).toMatch(/^triage is answering(?!.*billing).*ops/s);

  await route(it, [{ channel: "telegram:*", agent: "triage" }]);
  expect(await ask("/agent")).not.toMatch(/billing|ops/);
});

test("/agent in a thread switches that thread alone", async () => {
  const { chat } = await world({ platforms: ["slack"], script, config: { agents: THREE } });
  const channel = chat.channel("general");
  const { place } = chat.say(chat.admin, channel, "/agent ops", { mention: true });
  await until(() => chat.posts().some(({ text }) => text.includes("in this conversation")));
  chat.say(chat.admin, place, "Hello");
  await chat.sees(place, "Answer of ops");
  await chat.sees(chat.say(chat.admin, channel, "Hi", { mention: true }).place, "Answer of triage");
});

test("/agent keeps a token to its own agents", async () => {
  const { api } = await world({ script, config: { agents: THREE } });
  const token = { name: "site", role: "member", agents: ["triage", "billing"] };
  const talk = await api
    .as((await api.call("POST", "/v1/tokens", token)).body.secret)
    .open("triage");
  expect((await talk.send("/agent")).body.reply).not.toContain("ops");
  expect((await talk.send("/agent ops")).body.reply).toContain("cannot be chosen");
  await talk.send("/agent billing");
  expect((await talk.ask("Hello")).content).toBe("Answer of billing");
});

test("an exchange with another bot ends at the cap, until a person speaks", async () => {
  const it = await world({ platforms: ["discord"] });
  const { chat, model } = it;
  const [bot, channel] = [chat.user("Echo", { bot: true }), chat.channel("bots")];
  const config = { bots: [`discord:${bot.id}`], limits: { botExchanges: 3 } };
  writeFileSync(`${it.folder}/partyline.yaml`, stringify(config));
  await it.restart();
  for (const turn of [1, 2, 3]) await chat.ask(bot, channel, `Ping ${turn}`, { mention: true });
  chat.say(bot, channel, "Ping 4", { mention: true });
  await chat.ask(chat.admin, channel, "Enough", { mention: true });
  expect(model.requests).toHaveLength(4);
  expect(model.requests.at(-1).prompt).not.toContain("Ping 4");
  expect((await chat.ask(bot, channel, "Ping 5", { mention: true })).text).toContain("Ping 5");
});

describe("the config", () => {
  const hub = { kind: "hub", url: "http://127.0.0.1:1", token: "pl_far-away-1234", agent: "x" };

  test.each([
    [
      { agents: { a: { handoffs: ["b"] }, c: {} } },
      'agents.a.handoffs[0]: "b" is no other agent or destination; choose from c',
    ],
    [{ agents: { a: { handoffs: ["a"] } } }, '"a" is no other agent'],
    [{ destinations: { assistant: hub } }, "an agent has the same name"],
    [
      { destinations: { far: { ...hub, url: "localhost:1" } } },
      "destinations.far.url: must be a whole URL",
    ],
    [{ destinations: { d: { kind: "team" } } }, "must be one of channel, person, hub"],
    [{ destinations: { d: { kind: "channel", channel: "slack:*" } } }, "name one channel"],
    [{ destinations: { d: { kind: "person" } } }, "give `channel`, `people` or both"],
    [
      { destinations: { d: { kind: "person", channel: "slack:C1", people: ["discord:1"] } } },
      "on the platform of",
    ],
  ])("refuses %j", (config, problem) => {
    expect(() => checkConfig(config)).toThrow(problem);
  });

  test("counts another hub's token as a secret", () => {
    expect(secretsOf(checkConfig({ destinations: { far: hub } }))).toContain(hub.token);
  });
});
