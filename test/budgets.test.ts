import { expect, test } from "vitest";
import { until } from "../src/testing/index.ts";
import { world } from "./support/world.ts";

const script = () => ({ text: "Answer.", usage: { input: 300_000, output: 100_000 } });
const now = Date.parse("2027-03-01T10:00:00Z");

test("a cap on money holds across a restart, with one alert, until the next day", async () => {
  const config = {
    models: { default: { price: { input: 1, output: 1 } } },
    budgets: { person: { cost: 1 } },
  };
  const it = await world({ platforms: ["telegram"], config, script, now });
  const { chat, model } = it;
  const [ana, ben] = [chat.user("Ana"), chat.user("Ben")];
  const ask = async (user) => (await chat.ask(user, chat.dm(user), "hello")).text;
  expect([await ask(ana), await ask(ana)]).toEqual(["Answer.", "Answer."]);
  expect(await ask(ana)).toContain("Your budget for today is used up");
  await it.restart();
  expect(await ask(ana)).toContain("used up");
  expect(model.requests).toHaveLength(2);
  expect(await ask(ben)).toBe("Answer.");
  expect(chat.posts(chat.dm(chat.admin)).map(({ text }) => text)).toEqual([
    expect.stringContaining("costing 0.80 of 1.00"),
  ]);
  expect((await chat.ask(ana, chat.dm(ana), "/usage")).text).toContain(
    "800,000 of 2,000,000 tokens",
  );
  it.clock.advance(14 * 3_600_000);
  expect(await ask(ana)).toBe("Answer.");
});

test.each([
  ["person", {}, 5],
  ["channel", { channel: { tokens: 900_000 } }, 2],
  ["agent", { agent: { tokens: 1_200_000 } }, 3],
])("tokens are capped by %s", async (scope, budgets, allowed) => {
  const { chat, model } = await world({
    platforms: ["telegram"],
    config: { budgets },
    script,
    now,
  });
  const [ana, group] = [chat.user("Ana"), chat.channel("team")];
  const ask = () =>
    chat.ask(
      scope === "person" ? ana : chat.user("Other"),
      scope === "channel" ? group : chat.channel("new"),
      "hi",
      { mention: true },
    );
  for (let turn = 0; turn < allowed; turn++) expect((await ask()).text).toBe("Answer.");
  expect((await ask()).text).toContain("used up");
  expect(model.requests).toHaveLength(allowed);
});

test("past 60 messages a minute a member gets one notice, and an admin none", async () => {
  const { chat, api, clock } = await world({ platforms: ["telegram"], script: () => "ok", now });
  const ana = chat.user("Ana");
  for (let count = 0; count < 65; count++) {
    for (const user of [ana, chat.admin]) chat.say(user, chat.dm(user), `message ${count}`);
    // The first one over the limit is let through, and must not use up the notice.
    if (count === 59) chat.say(ana, chat.dm(ana), "/stop");
  }
  await until(
    async () => JSON.stringify(await api.get("/v1/ignored")).match(/too many/g)?.length === 5,
  );
  await chat.sees(chat.dm(ana), "over 60 messages a minute");
  expect(chat.posts().filter(({ text }) => text.includes("a minute"))).toHaveLength(1);
  clock.advance(60_000);
  chat.say(ana, chat.dm(ana), "/usage");
  await chat.sees(chat.dm(ana), "Your use today");
});
