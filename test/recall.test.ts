import { describe, expect, it } from "vitest";
import { until } from "../src/testing/index.ts";
import { Refusal } from "../src/testing/model/asked.ts";
import { lastPrompt, memoryWorld, rowsOf, storedText } from "./memory.support.ts";

const NOTHING = "Nothing was found";

describe("recall by text", () => {
  it("finds what was just said, and what was said in March, with its date and source", async () => {
    const w = await memoryWorld({ platforms: ["slack"], now: Date.parse("2027-03-09T12:00Z") });
    const ops = w.as(w.chat.user("Ada"), w.chat.channel("ops"));
    await ops("We are invoicing Müller quarterly");
    expect(await ops.recall("invoices muller")).toMatch(
      /\(2027-03-09, slack .*conv_\w+\) "Ada: We/,
    );
    await w.stop();
    w.clock.advance(300 * 86_400_000);
    await w.start();
    expect(await ops.recall("quarterly")).toContain("2027-03-09");
  });

  it.each([
    ["我们下周三在上海开会讨论预算", "上海的预算是什么"],
    ["我家有一只猫叫小白", "猫"],
    ["来週の会議は大阪で行います", "会議はどこですか"],
    ["新しいサーバーのパスワードを変更した", "ﾊﾟｽﾜｰﾄﾞ"],
    ["서울에서 회의를 합니다", "서울 회의"],
    ["Deploy使用Kubernetes集群", "kubernetes"],
  ])("finds %s by %s", async (text, query) => {
    const w = await memoryWorld();
    const ada = await w.open();
    await ada("今天天气不错，适合散步です");
    await ada(text);
    const found = await (await w.open()).recall(query);
    expect(found).toContain(text);
    expect(found).not.toContain("散步");
  });

  it("puts the best match first, and cuts a long text around it", async () => {
    const w = await memoryWorld();
    const ada = await w.open();
    await ada(`${"filler ".repeat(2000)} the budget for the offsite is 900 ${"more ".repeat(900)}`);
    for (let n = 0; n < 7; n++) await ada(`The budget line ${n}`);
    const lines = (await ada.recall("offsite budget")).split("\n").slice(2);
    expect(lines).toHaveLength(5);
    expect(lines[0]).toMatch(/^.{0,700}offsite is 900.{0,500}$/);
  });

  it("leaves out small talk, and takes any query as plain words", async () => {
    const w = await memoryWorld({ platforms: ["telegram"] });
    const ada = w.as(w.chat.user("Ada"));
    for (const text of ["Hi!", "thanks a lot", "你好", "ありがとう", "👍"]) await ada(text);
    expect(await ada.recall("Ada noted")).toContain(NOTHING);
    for (const query of ['" OR * NEAR(', "a:* & !b | 'c", "\u0000", "%"]) {
      expect(await ada.recall(query)).not.toContain("Failed");
    }
  });

  it("follows an edit and a deletion, whether or not the message was indexed yet", async () => {
    const w = await memoryWorld({ platforms: ["discord"] });
    const user = w.chat.user("Ada");
    const ada = w.as(user);
    const say = async (text) => {
      const count = w.chat.posts().length;
      const said = w.chat.say(user, w.chat.dm(user), text);
      await until(() => w.chat.posts().length > count);
      return said;
    };
    const edited = await say("The door opens with heron");
    const deleted = await say("The safe opens with osprey");
    await ada.recall("unrelated");
    const early = await say("The gate opens with plover");
    edited.edit("The door opens with egret");
    deleted.delete();
    early.delete();
    const found = await ada.recall("opens");
    expect(found).toContain("egret");
    expect(found).not.toMatch(/heron|osprey|plover/);
  });

  it("indexes in the background what a stopped hub had not", async () => {
    const w = await memoryWorld();
    await (await w.open())("The heron nests here");
    await w.restart();
    await w.inTime(31_000, async () => (await storedText(w)).includes("here\nassistant: Noted."));
    expect((await (await w.open()).recall("heron")).match(/nests here/g)).toHaveLength(1);
  });

  it("with `recall: auto`, adds the best five matches, and none when none is relevant", async () => {
    const w = await memoryWorld({ config: { agents: { assistant: { recall: "auto" } } } });
    const first = await w.open();
    for (let n = 0; n < 7; n++) await first(`Our wifi password is heron${n}`);
    expect(lastPrompt(w.model)).not.toContain("Said earlier");
    await (await w.open())("What is the wifi password?");
    expect(lastPrompt(w.model).match(/heron\d/g)).toHaveLength(5);
    for (const text of ["Hello!", "Write a poem about sailors, storms and a password"]) {
      await (await w.open())(text);
      expect(lastPrompt(w.model)).not.toContain("Said earlier");
    }
  });
});

describe("recall by meaning", () => {
  const config = { embeddingModel: "embedder" };
  const TOPICS = [/car|vehicle/, /dog|puppy/];

  /** Embeds by topic, and gives the texts that it has seen. */
  function byTopic(model) {
    const seen = [];
    model.embedWith((text) => {
      seen.push(text);
      const axes = TOPICS.map((topic) => Number(topic.test(text)));
      return [...axes, axes.includes(1) ? 0 : 1];
    });
    return seen;
  }
  const calls = async (w) => (await w.api.get("/v1/usage")).usage[0].calls;
  /** Waits until one more call has been charged, which is when its vectors are stored. */
  const embedded = (w) => w.inTime(1000, async () => (await calls(w)) > w.model.requests.length);

  it("finds one among hundreds, which takes a thread", async () => {
    const w = await memoryWorld({ config });
    const seen = byTopic(w.model);
    await (await w.open())("The puppy is called Rex");
    for (let first = 0; first < 600; first += 50) {
      const notes = Array.from({ length: 50 }, (_, n) => `Invoice ${first + n} was paid in March`);
      await Promise.all(notes.map(async (note) => (await w.open())(note)));
    }
    await until(() => seen.length > 600, 60_000);
    expect(await (await w.open()).recall("dog")).toContain("Rex");
  });

  it("finds other words for the same thing, ranks with the text match, and charges for it", async () => {
    const w = await memoryWorld({ config });
    const seen = byTopic(w.model);
    const ada = await w.open();
    for (const text of ["The car is red", "Thanks!", "The dog is red", "The car is old"])
      await ada(text);
    await until(() => seen.length === 3);
    await embedded(w);
    const later = await w.open();
    const found = await later.recall("red vehicle");
    expect(found.split("\n")[2]).toContain("The car is red");
    expect(found).toContain("The car is old");
    expect(seen.join()).not.toContain("Thanks");
    expect(await (await w.open("bob")).recall("vehicle")).toContain(NOTHING);
  });

  it("goes by text during an outage, and catches up afterwards", async () => {
    const w = await memoryWorld({ config });
    let tries = 0;
    w.model.embedWith(() => {
      tries++;
      throw new Error("Down");
    });
    const ada = await w.open();
    await ada("The car is red");
    await w.inTime(1000, () => tries > 0);
    const asking = ada.recall("red");
    let found;
    asking.then((result) => (found = result));
    expect(await w.inTime(200, () => found)).toContain("The car is red");

    byTopic(w.model);
    await w.inTime(5000, async () => (await calls(w)) > w.model.requests.length);
    w.clock.advance(61_000);
    expect(await ada.recall("vehicle")).toContain("The car is red");
  });

  it("embeds the rest when the model refuses one text", async () => {
    const w = await memoryWorld({ config });
    w.model.embedWith((text) => {
      if (text.includes("enormous")) throw new Refusal("The input is too large to process.");
      return [Number(TOPICS[0].test(text)), Number(!TOPICS[0].test(text))];
    });
    await (await w.open("bob"))("An enormous text");
    await (await w.open())("The car is red");
    await w.inTime(5000, async () => (await rowsOf(w, "SELECT 1 FROM vectors")).length > 0);
    await (await w.open("bob")).recall("enormous");
    expect(await (await w.open()).recall("vehicle")).toContain("The car is red");
  });

  it("embeds nothing for someone who is over budget", async () => {
    const w = await memoryWorld({ config: { ...config, budgets: { person: { tokens: 5000 } } } });
    const seen = byTopic(w.model);
    w.model.script(({ said }) => ({
      text: "Noted.",
      usage: { input: said.includes("car") ? 5000 : 5, output: 1 },
    }));
    await (await w.open("ada"))("The car is red");
    await (await w.open("bob"))("The dog is red");
    await w.inTime(1000, () => seen.length > 0);
    expect(seen).toEqual([expect.stringContaining("dog")]);
  });
});
