import { describe, expect, it } from "vitest";
import { z } from "zod";
import { defineTool } from "../src/index.ts";
import { until } from "../src/testing/index.ts";
import {
  chatter,
  cutOff,
  isSummary,
  lastPrompt,
  memoryWorld,
  noting,
  obedient,
  summariesOf,
  turnsOf,
  untilSummarised,
} from "./memory.support.ts";
import { latch } from "./support/world.ts";

const TOO_LONG = {
  status: 400,
  error: { code: "context_length_exceeded", message: "Maximum context length exceeded." },
};
const summarising = (answer) => (asked) => (isSummary(asked) ? answer(asked) : obedient(asked));
const summaryOf = (say) => until(async () => (await say.state()).summary);

describe("summaries", () => {
  it("sums up in one batch, keeps the latest exchanges whole, and wipes nothing", async () => {
    const w = await memoryWorld();
    const ada = await w.open();
    await chatter(ada, 14);
    expect(summariesOf(w.model)).toHaveLength(0);
    await chatter(ada, 1, 15);
    await summaryOf(ada);
    await ada("And now?");

    expect(summariesOf(w.model)).toHaveLength(1);
    expect(summariesOf(w.model)[0].prompt).toMatch(/number 1\..*number 12\./s);
    expect(lastPrompt(w.model)).toMatch(/They talked\..*number 13\..*number 15\./s);
    expect(lastPrompt(w.model)).not.toContain("number 12.");
    expect(await ada.history()).toHaveLength(32);
    expect((await w.api.get("/v1/usage")).usage[0].calls).toBe(17);
  });

  it("keeps the prefix of the prompt between batches", async () => {
    const w = await memoryWorld();
    const ada = await w.open();
    await ada.call("remember", { key: "city", value: "Lund" });
    await chatter(ada, 3);
    const [before, after] = turnsOf(w.model).slice(-2);
    expect(after.messages.slice(0, before.messages.length - 1)).toEqual(
      before.messages.slice(0, -1),
    );
  });

  it("asks for a summary with the prefix of the prompt before it, facts included", async () => {
    const w = await memoryWorld({ script: summarising(() => "Reports.\nFACT city: Lund") });
    const ada = await w.open();
    await chatter(ada, 15);
    await summaryOf(ada);
    await chatter(ada, 12, 16);
    const { body } = await until(() => summariesOf(w.model)[1]);
    const before = turnsOf(w.model).at(-1).body;
    expect(body.tools).toEqual(before.tools);
    expect(body.messages.slice(0, -1)).toEqual(before.messages.slice(0, body.messages.length - 1));
    expect(body.messages[1].content).toMatch(/Reports.*Lund.*number 13/s);
  });

  it("shows the summary call no tool result, and no fact from another conversation", async () => {
    const w = await memoryWorld();
    const earlier = await w.open();
    await earlier.call("remember", { key: "bird", value: "heron" });
    const ada = await w.open();
    expect(await ada.recall("bird")).toContain("heron");
    await chatter(ada, 14);
    await summaryOf(ada);
    expect(lastPrompt(w.model)).toContain('"bird": "heron"');
    expect(summariesOf(w.model)[0].prompt).toMatch(/^(?!.*heron).*number 1\./s);
  });

  it("asks again without tools if the model calls one instead of summing up", async () => {
    const calls = [{ name: "remember", input: { key: "bird", value: "heron" } }];
    const answer = ({ tools }) => (tools.length > 0 ? { text: "Let me", calls } : "Reports.");
    const w = await memoryWorld({ script: summarising(answer) });
    const ada = await w.open();
    await chatter(ada, 15);
    expect(await summaryOf(ada)).toBe("Reports.");
    expect(await w.facts()).toEqual([]);
  });

  it("answers on while a summary is being written, and lets /new win over it", async () => {
    const held = latch();
    const script = summarising(() => held.then(() => "Stale summary.\nFACT pet: heron"));
    const w = await memoryWorld({ platforms: ["telegram"], script });
    const ada = w.as(w.chat.user("Ada"));
    await ada.call("remember", { key: "city", value: "Lund" });
    await chatter(ada, 15);
    expect(summariesOf(w.model)).toHaveLength(1);
    await ada("/new");
    await ada("Fresh start");
    held.open();
    await until(async () => (await w.api.get("/v1/usage")).usage[0].calls === 19);

    expect(await ada.recall("report 3")).toContain("Report number 3.");
    const { prompt } = turnsOf(w.model).at(-2);
    expect(prompt).toContain("Lund");
    expect(prompt).not.toMatch(/Stale|heron|Report number/);
  });

  it("gives up a summary at an erasure, and does not ask for it again", async () => {
    const held = latch();
    const w = await memoryWorld({ script: summarising(() => held.then(() => TOO_LONG)) });
    const ada = await w.open();
    await ada("My code word is heron");
    await chatter(ada, 14);
    await until(() => summariesOf(w.model).length);
    await w.api.call("DELETE", "/v1/people/api:admin%2Fada");
    const from = w.model.requests.length;
    held.open();
    w.model.script(obedient);
    await untilSummarised(w, ada);
    expect(JSON.stringify(w.model.requests.slice(from))).not.toContain("heron");
  });

  it("keeps the last summary when the next is cut off", async () => {
    const answers = ["The budget is 4200.", cutOff("The")];
    const w = await memoryWorld({ script: summarising(() => answers.shift() ?? "Later.") });
    const ada = await w.open();
    await untilSummarised(w, ada);
    await untilSummarised(w, ada);
    expect(summariesOf(w.model)[2].prompt).toContain("The budget is 4200.");
  });

  it("takes no fact from a line that was cut off", async () => {
    const answer = cutOff("Plans.\nFACT city: Lund\nFACT budget: 42");
    const w = await memoryWorld({ script: summarising(() => answer) });
    await untilSummarised(w, await w.open());
    expect(await w.facts()).toMatchObject([{ key: "city" }]);
  });

  it("takes facts from the same call, but none that was forgotten or noted on purpose", async () => {
    const answer = "Plans.\nFACT Home city: Lund\nFACT pet: heron\nFACT drink: tea\nFACT broken";
    const w = await memoryWorld({ script: summarising(() => answer) });
    const ada = await w.open();
    await ada.call("remember", { key: "pet", value: "heron" });
    await ada.call("forget", { key: "pet" });
    await ada.call("remember", { key: "drink", value: "coffee" });
    await chatter(ada, 10);
    await summaryOf(ada);
    expect(await w.facts()).toMatchObject([
      { key: "home_city", value: "Lund", origin: "summary", conversation: ada.id },
      { key: "drink", value: "coffee" },
    ]);
    expect(summariesOf(w.model)).toHaveLength(1);
  });

  it("rests after a failure, and tries again later", async () => {
    const w = await memoryWorld({ script: summarising(() => ({ status: 400 })) });
    const ada = await w.open();
    await chatter(ada, 22);
    expect(summariesOf(w.model)).toHaveLength(1);
    w.model.script(obedient);
    w.clock.advance(61_000);
    await chatter(ada, 2, 23);
    await summaryOf(ada);
    expect(summariesOf(w.model)[1].prompt).toContain("number 1.");
  });

  it("gets past a run of more events than one batch holds", async () => {
    const w = await memoryWorld({ script: noting(340) });
    const ada = await w.open();
    expect(await ada("Count to 340")).toBe("Done.");
    w.model.script(obedient);
    await chatter(ada, 17);
    await summaryOf(ada);
    expect(summariesOf(w.model)[0].prompt).toContain("Count to 340");
  });

  it("makes no summary call over budget", async () => {
    const usage = { input: 99, output: 1 };
    const config = { budgets: { person: { tokens: 1500 } } };
    const w = await memoryWorld({ config, script: () => ({ text: "Noted.", usage }) });
    const ada = await w.open();
    await chatter(ada, 15);
    expect(await ada("More")).toContain("budget");
    expect(w.model.requests).toHaveLength(15);
  });

  it("opens a new thread with the channel's earlier ones, if the agent asks for that", async () => {
    const config = { agents: { assistant: { recap: true } } };
    const w = await memoryWorld({ platforms: ["slack"], config });
    const ada = w.chat.user("Ada");
    const ops = w.as(ada, w.chat.channel("ops"));
    await ops("The migration is on Friday");
    await w.as(ada, w.chat.channel("hr"))("Salaries are under review");
    await ops("Anything new?");
    expect(lastPrompt(w.model)).toMatch(/Earlier conversations.*migration is on Friday/s);
    expect(lastPrompt(w.model)).not.toContain("Salaries");
  });
});

describe("invalid or oversized history", () => {
  const reading = (length) =>
    defineTool({
      name: "read",
      description: "Reads a page",
      input: z.object({ page: z.number() }),
      effect: "read",
      run: ({ page }) => `Page ${page}: ${"word ".repeat(length / 5)}`,
    });
  const readingPages = (count) => (asked) => {
    if (isSummary(asked) || asked.results.length > 0) return "Read.";
    return {
      calls: Array.from({ length: count }, (_, page) => ({ name: "read", input: { page } })),
    };
  };
  const agents = { assistant: { tools: ["read"] } };

  it("keeps a call with both its results, wherever the budget cuts", async () => {
    const config = { agents, limits: { promptTokens: 1500 } };
    const w = await memoryWorld({ config, tools: [reading(900)], script: readingPages(2) });
    const ada = await w.open();
    for (let n = 0; n < 8; n++)
      expect(await ada(`Question ${n} ${"x".repeat(n * 170)}`)).toBe("Read.");
    for (const { messages } of turnsOf(w.model)) {
      const calls = messages.flatMap((message) => message.calls ?? []);
      expect(messages.filter(({ role }) => role === "tool")).toHaveLength(calls.length);
    }
    expect(lastPrompt(w.model)).not.toContain("Question 0");
    expect(summariesOf(w.model)[0].prompt).toContain("Question 0");
  });

  it("visibly shortens four 60 KB results to a 32,000-token window, and keeps the question", async () => {
    const config = {
      agents,
      models: { default: { promptTokens: 32_000 } },
      limits: { resultCharacters: 70_000 },
    };
    const w = await memoryWorld({ config, tools: [reading(60_000)], script: readingPages(4) });
    expect(await (await w.open())("Compare the four pages")).toBe("Read.");
    const { prompt, results } = turnsOf(w.model).at(-1);
    expect(prompt.length / 4).toBeLessThan(32_000);
    expect(prompt).toContain("Compare the four pages");
    expect(results.filter((result) => result.includes("[Shortened"))).toHaveLength(4);
  });

  it("shrinks what the provider finds too long, the summary request too", async () => {
    const script = (asked) => (asked.prompt.length > 5000 ? TOO_LONG : obedient(asked));
    const w = await memoryWorld({ script });
    const ada = await w.open();
    for (let n = 0; n < 4; n++)
      expect(await ada(`Part ${n} ${"word ".repeat(260)}`)).toBe("Noted.");
    await summaryOf(ada);

    w.model.script((asked) => (isSummary(asked) ? script(asked) : "Noted."));
    await ada(`Giant ${"word ".repeat(14_000)}`);
    await ada("Next");
    const giant = () => summariesOf(w.model).filter(({ prompt }) => prompt.includes("Giant"));
    await until(() => giant().some(({ prompt }) => prompt.length <= 5000));
    expect(giant()[0].prompt.length).toBeGreaterThan(5000);
    expect(await ada.history()).toHaveLength(12);
  });
});
