import { describe, expect, test } from "vitest";
import { until } from "../src/testing/index.ts";
import { agents, billing, call, desk, parts, postsWith, triage } from "./handoffs.support.ts";
import { DAILY, HOUR, listed, MORNING, newest, runNext } from "./schedules.support.ts";
import { never } from "./support/tools.ts";

/** Ana's daily job, which is about to run in her DM. */
async function withJob(prompt, options) {
  const it = await desk({ now: MORNING, ...options });
  await it.api.call("POST", "/v1/schedules", { ...DAILY, prompt, owner: `telegram:${it.ana.id}` });
  return it;
}

const ending = (it) => newest(it, ({ status }) => !/running|posting|waiting/.test(status));

describe("a scheduled job that hands off", () => {
  test("succeeds once the channel's outcome has been posted", async () => {
    const it = await withJob("Pass to desk");
    expect((await runNext(it)).status).toBe("waiting");
    const thread = await it.thread();
    await it.away.sees(thread, "Billing is on it");
    it.away.say(it.maya, thread, "/resolve Sent", { mention: true });
    await it.home.sees(it.dm, /Triage read: .*Sent/);
    expect((await ending(it)).status).toBe("succeeded");
  });

  test("is stopped when the outcome comes back after its next occurrence", async () => {
    let days = 0;
    function daily(asked) {
      if (asked.last.text.includes("has resolved your handoff")) return never();
      return asked.last.text.includes("scheduled job") && ++days > 1 ? "Nothing." : triage(asked);
    }
    const it = await withJob("Pass to desk", { script: parts({ triage: daily, billing }) });
    await runNext(it);
    const thread = await it.thread();
    await it.away.sees(thread, "Billing is on it");
    await runNext(it);
    it.away.say(it.maya, thread, "/resolve Sent", { mention: true });
    await until(() => it.model.requests.some(({ last }) => last.text.includes("has resolved")));
    it.home.say(it.ana, it.dm, "/stop");
    expect((await it.home.sees(it.dm, /^Stopped|Nothing is running/)).text).toBe("Stopped.");
  });

  test("is stopped from where it posts, and waits no longer", async () => {
    const it = await withJob("Pass to desk");
    await runNext(it);
    await it.away.sees(await it.thread(), "Billing is on it");
    await it.home.sees(it.dm, "The outcome will come back here");
    expect(it.model.requests[0].prompt).not.toContain("- team");
    it.home.say(it.ana, it.dm, "/stop");
    await it.away.sees(await it.thread(), "It was stopped");
    expect((await ending(it)).status).toBe("stopped");
  });

  test("takes its handoff along when it is deleted", async () => {
    const it = await withJob("Pass to desk");
    const { id } = await runNext(it);
    await it.away.sees(await it.thread(), "Billing is on it");
    await it.api.call("DELETE", `/v1/schedules/${id}`);
    await it.away.sees(await it.thread(), "It was stopped");
  });

  test("takes the handoffs of its earlier runs along too", async () => {
    const it = await withJob("Pass to desk");
    await runNext(it);
    await until(() => postsWith(it.away, "Billing is on it").length === 1);
    const { id } = await runNext(it);
    await until(() => postsWith(it.away, "Billing is on it").length === 2);
    await it.api.call("DELETE", `/v1/schedules/${id}`);
    await until(() => postsWith(it.away, "It was stopped").length === 2);
  });

  test("alerts its owner when a handoff times out after the job has run again", async () => {
    const it = await withJob("Pass to desk");
    for (let day = 1; day <= 3; day++) {
      await runNext(it);
      await until(() => postsWith(it.away, "Billing is on it").length === day);
    }
    const { id, last } = await newest(it);
    await it.api.call("PATCH", `/v1/schedules/${id}`, { paused: true });
    it.clock.advance(25 * HOUR);
    await it.home.sees(it.dm, /The scheduled job .* failed: Its handoff to desk is closed/);
    expect((await newest(it)).last).toEqual(last);
  });

  test("still shows its latest run when an earlier one's handoff is resolved", async () => {
    const it = await withJob("Pass to desk");
    await runNext(it);
    const first = await it.thread();
    await it.away.sees(first, "Billing is on it");
    const { last } = await runNext(it);
    it.away.say(it.maya, first, "/resolve Sent", { mention: true });
    await it.home.sees(it.dm, /Triage read: .*Sent/);
    expect(await newest(it)).toMatchObject({ status: "waiting", last });
  });

  test.each(["is closed to the bot", "never resolves it"])(
    "fails with an alert when the channel %s",
    async (how) => {
      const it = await withJob("Pass to desk");
      if (how === "is closed to the bot") it.away.wire.fail("send", { how: "forbidden" });
      const { id } = await runNext(it);
      await it.api.call("PATCH", `/v1/schedules/${id}`, { paused: true });
      if (how === "never resolves it") {
        await it.away.sees(await it.thread(), "Billing is on it");
        it.clock.advance(72 * HOUR);
      }
      await it.home.sees(it.dm, /The scheduled job .* failed: Its handoff to desk is closed/);
      expect((await ending(it)).last.error.code).toBe("handoff_failed");
    },
  );

  test.each([
    ["handoff", { to: "billing", reason: "Yours" }],
    ["handoff", { to: "desk", reason: "Yours" }],
    ["ask_agent", { agent: "billing", question: "Well?" }],
  ])("cannot add a job through %s %j", async (tool, input) => {
    const it = await withJob("Go", {
      config: { agents: agents({ triage: { handoffs: ["desk", "billing"] }, billing: {} }) },
      script: parts({
        triage: ({ last }) => (last.role === "tool" ? last.text : call(tool, input)),
        billing: ({ last }) =>
          last.text.includes("forbidden") ? last.text : call("schedule", DAILY),
      }),
    });
    await runNext(it);
    await until(
      () => postsWith(input.to === "desk" ? it.away : it.home, "cannot add schedules")[0],
    );
    expect(await listed(it)).toHaveLength(1);
  });
});

test.each([
  ["an API client", undefined, "Scheduled as"],
  ["another hub", { hops: 1 }, "cannot add schedules"],
])("a job that %s asked for, once a question has come back", async (_, meta, result) => {
  const it = await desk({
    config: { agents: agents({ triage: { handoffs: ["billing"] }, billing: {} }) },
    script: parts({
      triage({ last }) {
        if (last.role !== "tool") return call("ask_agent", { agent: "billing", question: "When?" });
        return last.text.includes("billing answered") ? call("schedule", DAILY) : last.text;
      },
      billing: () => "At nine",
    }),
  });
  const talk = await it.api.open("triage");
  await talk.send("Ask, then schedule it", { meta });
  const answer = await until(async () =>
    (await talk.history()).find(({ content }) => /Scheduled as|cannot add/.test(content)),
  );
  expect(answer.content).toContain(result);
});
