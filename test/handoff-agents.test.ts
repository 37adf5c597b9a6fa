import { describe, expect, test } from "vitest";
import { z } from "zod";
import { defineTool } from "../src/index.ts";
import { until } from "../src/testing/index.ts";
import { agents, audited, call, parts, postsWith, refundTool, whoIs } from "./handoffs.support.ts";
import { latch, PLATFORMS, world } from "./support/world.ts";

const DESK = agents({
  triage: { handoffs: ["billing"], tools: [] },
  billing: { description: "Invoices", tools: ["refund"] },
  ops: {},
});
const desk = (options, rules) => {
  const { tool, ran } = refundTool(rules);
  const config = { agents: DESK, ...options.config };
  return world({ platforms: ["telegram"], tools: [tool], ...options, config }).then((it) =>
    Object.assign(it, { ran }),
  );
};

describe("a handoff in place", () => {
  const script = parts({
    triage: ({ said, results }) =>
      said.includes("invoice") && results.length === 0
        ? call("handoff", { to: "billing", reason: "An invoice" })
        : "Triage here",
    billing: ({ said }) =>
      said.includes("weather")
        ? call("handoff", { to: "triage", reason: "Not mine" })
        : "Billing here",
  });

  test.each(PLATFORMS)(
    "adds exactly one model call, and shows in the chat on %s",
    async (platform) => {
      const { chat, model, api } = await desk({ platforms: [platform], script });
      const { place } = chat.say(chat.admin, chat.dm(chat.admin), "My invoice is wrong");
      const answer = await chat.sees(place, "Billing here");
      await chat.sees(place, "triage handed over to billing: An invoice");

      expect(answer.speaker ?? answer.text).toMatch(/^billing/);
      expect(model.requests.map(whoIs)).toEqual(["triage", "billing"]);
      expect(model.requests[0].prompt).toContain("billing (an agent): Invoices");
      expect(model.requests[1].tools).toEqual(["refund", "handoff"]);
      expect(model.requests[1].prompt).toContain("My invoice is wrong");
      expect(await audited(api)).toEqual(["agent resolved"]);
    },
  );

  test("leaves the new agent active across a restart, and it can hand back", async () => {
    const it = await desk({ script });
    const { chat, model } = it;
    const dm = chat.dm(chat.admin);
    chat.say(chat.admin, dm, "My invoice is wrong");
    await chat.sees(dm, "Billing here");
    await it.restart();
    chat.say(chat.admin, dm, "And the weather?");
    await chat.sees(dm, "Triage here");
    expect(model.requests.map(whoIs)).toEqual(["triage", "billing", "billing", "triage"]);
  });

  test("is one run with an agent.handoff event, under the conversation's first URL", async () => {
    const { api } = await desk({ platforms: [], script });
    const talk = await api.open("triage");
    const { run } = await talk.ask("My invoice is wrong");
    const { events } = await api.get(`/v1/runs/${run}`);
    expect(events.filter(({ type }) => type === "agent.handoff")).toMatchObject([
      { kind: "agent", from: "triage", to: "billing", reason: "An invoice" },
    ]);
    expect((await talk.state()).agent).toBe("billing");
  });

  test("goes only to targets in the config, and is not offered without any", async () => {
    const { api, model } = await desk({
      platforms: [],
      script: ({ results }) => results[0] ?? call("handoff", { to: "ops", reason: "Why not" }),
    });
    expect((await (await api.open("triage")).ask("Hi")).content).toContain("Choose from: billing.");
    expect((await (await api.open("billing")).ask("Hi")).content).toContain("unknown_tool");
    expect(model.requests.at(-1).tools).toEqual(["refund"]);
  });

  test("keeps meta.tools and the role", async () => {
    const { api, model } = await desk({ platforms: [], script });
    for (const meta of [{ tools: ["handoff"] }, { role: "guest" }]) {
      await (await api.open("triage")).ask("My invoice", { meta });
      expect([whoIs(model.requests.at(-1)), model.requests.at(-1).tools]).toEqual([
        "billing",
        ["handoff"],
      ]);
    }
  });

  test("stops going round at the hop limit", async () => {
    const { api } = await desk({
      platforms: [],
      config: { limits: { hops: 3 } },
      script: (asked) =>
        asked.last.text.includes("hop_limit")
          ? "I will do it myself"
          : call("handoff", {
              to: whoIs(asked) === "triage" ? "billing" : "triage",
              reason: "Yours",
            }),
    });
    expect((await (await api.open("triage")).ask("Hi")).content).toBe("I will do it myself");
    expect(await audited(api)).toHaveLength(3);
  });
});

describe("ask_agent", () => {
  const QUESTION = { agent: "billing", question: "Is 1042 paid?" };
  const triage = ({ last, said }) => {
    if (last.role === "tool") return `Heard: ${last.text.replaceAll("\n", " ")}`;
    return said.includes("Ask") ? call("ask_agent", QUESTION) : "Small talk";
  };
  const refunding = ({ last }) => (last.role === "tool" ? "Refund made" : call("refund", {}));
  const start = ({ chat }, user = chat.admin) =>
    chat.say(user, chat.dm(user), "Ask. Code word heron").place;

  test("gives the answer as the tool's result, even when only one run may go at a time", async () => {
    const it = await desk({
      config: { limits: { concurrentRuns: 1 } },
      script: parts({ triage, billing: () => "Paid in full" }),
    });
    const dm = start(it);
    await it.chat.sees(dm, /Heard: .*billing answered: Paid in full/);
    await it.chat.sees(dm, /triage asked billing:\s+Is 1042 paid\?/);

    expect(it.model.requests.map(whoIs)).toEqual(["triage", "billing", "triage"]);
    expect(it.model.requests[1].prompt).not.toContain("heron");
    expect(postsWith(it.chat, "Paid in full")).toHaveLength(1);
    expect(await audited(it.api)).toEqual(["ask opened", "ask resolved"]);
  });

  test("brings an answer once, when a busy parent is free", async () => {
    const [child, parent] = [latch(), latch()];
    const it = await desk({
      script: parts({
        triage: (asked) =>
          asked.said.includes("Meanwhile") ? parent.then(() => "Done") : triage(asked),
        billing: () => child.then(() => "Paid"),
      }),
    });
    const dm = start(it);
    await it.chat.sees(dm, "asked billing");
    it.chat.say(it.chat.admin, dm, "Meanwhile, something else");
    await until(() => it.model.requests.length === 3);
    child.open();
    await until(async () => (await audited(it.api)).includes("ask resolved"));
    expect(it.model.requests).toHaveLength(3);
    parent.open();
    await it.chat.sees(dm, "billing answered: Paid");
    expect(postsWith(it.chat, "Heard")).toHaveLength(1);
  });

  test("asks only once across a restart", async () => {
    const it = await desk({ script: parts({ triage, billing: () => latch() }) });
    const dm = start(it);
    await until(() => it.model.requests.length === 2);
    await it.stop();
    it.model.script(parts({ triage, billing: () => "Paid" }));
    await it.start();
    await it.chat.sees(dm, "billing answered: Paid");
    expect(await audited(it.api)).toEqual(["ask opened", "ask resolved"]);
  });

  test("waits for all of a step's questions, and answers once", async () => {
    const both = {
      calls: ["billing", "ops"].map((agent) => ({
        name: "ask_agent",
        input: { agent, question: "Well?" },
      })),
    };
    const it = await desk({
      config: { agents: { ...DESK, triage: { ...DESK.triage, handoffs: ["billing", "ops"] } } },
      script: parts({
        triage: (asked) => (asked.last.role === "tool" ? triage(asked) : both),
        billing: () => "Paid",
        ops: () => ({ status: 400, error: "No" }),
      }),
    });
    const { text } = await it.chat.sees(start(it), "Heard");
    expect(text).toContain("billing answered: Paid");
    expect(text).toContain("ops gave no answer");
    expect(it.model.requests.filter((asked) => whoIs(asked) === "triage")).toHaveLength(2);
  });

  test.each([
    [[], /Heard: .*billing answered: Paid$/],
    [["ops"], /Heard: .*billing answered: Paid\s+ops answered: Up$/],
  ])("answers once when a slow step goes on after an answer, to ask %j", async (later, heard) => {
    const [slow, ops] = [latch(), latch()];
    const ask = (agent) => ({ name: "ask_agent", input: { agent, question: "Well?" } });
    const step = { calls: [ask("billing"), { name: "look", input: {} }, ...later.map(ask)] };
    const look = { name: "look", description: "Looks", input: z.object({}), effect: "read" };
    const asking = { handoffs: ["billing", "ops"], tools: ["look"] };
    const it = await desk({
      tools: [defineTool({ ...look, run: () => slow })],
      config: { agents: agents({ triage: asking, billing: {}, ops: {} }) },
      script: parts({
        triage: (asked) => (asked.last.text.includes("Code word") ? step : triage(asked)),
        billing: () => "Paid",
        ops: () => ops.then(() => "Up"),
      }),
    });
    const dm = start(it);
    await until(async () => (await audited(it.api)).includes("ask resolved"));
    slow.open("Seen");
    await it.chat.sees(dm, "asked billing");
    ops.open();
    await it.chat.sees(dm, heard);
    await it.chat.sees(it.chat.say(it.chat.admin, dm, "Hello").place, "Small talk");
    expect(postsWith(it.chat, "Heard")).toHaveLength(1);
  });

  test("waits for a child's approval, which is asked for where the requester is", async () => {
    const it = await desk({ script: parts({ triage, billing: refunding }) });
    const dm = start(it);
    it.chat.click(it.chat.admin, await it.chat.sees(dm, "needs approval"), "Approve");
    await it.chat.sees(dm, "billing answered: Refund made");
    expect(it.ran).toMatchObject([{ id: it.chat.admin.id }]);
  });

  test("reports that there is no answer once the child's approval has expired", async () => {
    const it = await desk({ script: parts({ triage, billing: refunding }) });
    const dm = start(it);
    await it.chat.sees(dm, "needs approval");
    it.clock.advance(24 * 3_600_000);
    await it.chat.sees(dm, "Nobody approved");
    it.clock.advance(61_000);
    await it.chat.sees(dm, "no_answer: billing gave no answer");
  });

  test("/stop ends a running child, and nothing comes back", async () => {
    const it = await desk({ script: parts({ triage, billing: () => latch() }) });
    const dm = start(it);
    await until(() => it.model.requests.length === 2);
    expect(
      (await it.chat.sees(it.chat.say(it.chat.admin, dm, "/stop").place, "Stopped.")).text,
    ).toBe("Stopped.");
    await until(async () => {
      const { entries } = await it.api.get("/v1/audit?action=handoff");
      const { conversations } = await it.api.get("/v1/conversations");
      return entries.length === 2 && conversations.every(({ run, running }) => !run && !running);
    });
    it.chat.say(it.chat.admin, dm, "Hello");
    await it.chat.sees(dm, "Small talk");
    expect(await audited(it.api)).toEqual(["ask opened", "ask stopped"]);
    expect(it.model.requests).toHaveLength(3);
  });

  test("/stop withdraws a child's approval", async () => {
    const it = await desk({ script: parts({ triage, billing: refunding }) });
    const dm = start(it);
    await it.chat.sees(dm, "needs approval");
    it.chat.say(it.chat.admin, dm, "/stop");
    expect((await it.chat.sees(dm, "has ended")).buttons).toEqual([]);
    expect((await it.api.get("/v1/approvals")).approvals).toEqual([]);
  });

  test("ends a circle of questions at the hop limit", async () => {
    const it = await desk({
      config: {
        agents: agents({ a: { handoffs: ["b"] }, b: { handoffs: ["a"] } }),
        limits: { hops: 3 },
      },
      script: (asked) =>
        asked.last.text.includes("hop_limit")
          ? "Enough"
          : call("ask_agent", { agent: whoIs(asked) === "a" ? "b" : "a", question: "And you?" }),
    });
    await it.chat.sees(start(it), "Enough");
    expect((await audited(it.api)).filter((entry) => entry === "ask opened")).toHaveLength(3);
  });
});
