import { describe, expect, test } from "vitest";
import { until } from "../src/testing/index.ts";
import { calling, tool, using } from "./support/tools.ts";
import { latch, PLATFORMS, world } from "./support/world.ts";

describe.each(PLATFORMS)("on %s", (platform) => {
  const start = () => world({ platforms: [platform], closed: true });

  test("the first-start code makes one admin, who lets a stranger in", async () => {
    const it = await start();
    const { chat, model, api } = it;
    const [ana, eve] = [chat.user("Ana", { guest: true }), chat.user("Eve", { guest: true })];
    const { adminCode } = it.hub;
    expect((await chat.ask(ana, chat.dm(ana), adminCode)).text).toContain("now this hub's admin");

    const [command] = /\/pair \S+-\w+/.exec((await chat.ask(eve, chat.dm(eve), adminCode)).text);
    chat.say(eve, chat.dm(eve), "hello? hello?");
    chat.command(eve, chat.dm(eve), command);
    await until(
      async () => JSON.stringify(await api.get("/v1/ignored")).match(/stranger/g)?.length === 3,
    );
    expect(chat.posts(chat.dm(eve)).filter(({ text }) => text.includes("/pair"))).toHaveLength(1);
    expect(model.requests).toEqual([]);

    expect((await chat.ask(ana, chat.dm(ana), command)).text).toContain("member");
    await chat.sees(chat.dm(eve), "let you in");
    expect((await chat.ask(eve, chat.dm(eve), "thanks")).text).toContain("Eve: thanks");
    expect((await chat.ask(eve, chat.dm(eve), "/pair here")).text).toContain("Only an admin");
    const { entries } = await api.get("/v1/audit?action=access.role");
    expect(entries.map(({ actor, subject, detail }) => [actor, subject, detail.role])).toEqual([
      [`${platform}:${ana.id}`, `${platform}:${eve.id}`, "member"],
      [`${platform}:${ana.id}`, `${platform}:${ana.id}`, "admin"],
    ]);
    await it.restart();
    expect(it.hub.adminCode).toBeUndefined();
  });

  test("an open channel lets its people speak there, and not in a DM", async () => {
    const { chat, hub } = await start();
    const [eve, channel] = [chat.user("Eve", { guest: true }), chat.channel("help")];
    await chat.ask(chat.admin, chat.dm(chat.admin), hub.adminCode);
    chat.command(chat.admin, channel, "/pair here");
    await chat.sees(channel, "Everyone in this channel");
    expect((await chat.ask(eve, channel, "hi", { mention: true })).text).toContain("Eve: hi");
    expect((await chat.ask(eve, chat.dm(eve), "hi")).text).toContain("I don't know you yet");
  });
});

test("a full member of the Slack workspace may speak, and an outsider may not", async () => {
  const { chat } = await world({ platforms: ["slack"], closed: true });
  const [ana, eve] = [chat.user("Ana"), chat.user("Eve", { external: true })];
  expect((await chat.ask(ana, chat.dm(ana), "hi")).text).toContain("Ana: hi");
  expect((await chat.ask(eve, chat.dm(eve), "hi")).text).toContain("I don't know you yet");
});

test("a failed look-up on Slack takes nobody's membership, and gives none", async () => {
  const it = await world({ platforms: ["slack"], closed: true });
  const { chat, clock } = it;
  const [ana, ben] = [chat.user("Ana"), chat.user("Ben")];
  const ask = async (user, text) => (await chat.ask(user, chat.dm(user), text)).text;
  await ask(ana, "hello");
  await it.restart();
  chat.wire.fail("users.info", { how: "error" }, { times: 2 });
  expect(await ask(ana, "still here")).toContain("still here");
  expect(await ask(ben, "new here")).toContain("could not check who you are");
  expect(await it.api.get("/v1/pairings")).toEqual({ pairings: [] });
  clock.advance(2000);
  expect(await ask(ben, "once more")).toContain("Ben: once more");
});

test("rights are checked when the call runs, not only when tools are offered", async () => {
  const thinking = latch();
  const tools = [tool("look"), tool("change", undefined, { effect: "write" })];
  const { chat, model, api } = await world({
    platforms: ["telegram"],
    ...using(tools, { tools: { change: { approval: "none" } } }),
    script: async (asked) => (await thinking) ?? calling(["change"])(asked),
  });
  const ana = chat.user("Ana");
  const give = (role) => api.call("PUT", `/v1/identities/telegram:${ana.id}/role`, { role });
  chat.say(ana, chat.dm(ana), "change it");
  await until(() => model.requests.length === 1);
  await give("guest");
  thinking.open();
  await chat.sees(chat.dm(ana), "forbidden");
  expect(model.requests.map((asked) => asked.tools)).toEqual([["change", "look"], ["look"]]);
  expect(tools[1].ran).toEqual([]);

  await give("blocked");
  chat.say(ana, chat.dm(ana), "and now?");
  await until(async () => JSON.stringify(await api.get("/v1/ignored")).includes("blocked"));
  expect(model.requests).toHaveLength(2);
});
