import { describe, expect, inject, onTestFinished, test } from "vitest";
import { check } from "./chaos/check.ts";
import { SECRET } from "./chaos/marks.ts";
import { runChaos } from "./chaos/run.ts";
import { onPostgres } from "./support/postgres.ts";

const SECONDS = 240;
const timeout = (SECONDS + 30) * 1000;

async function verdictOf(plan) {
  const short = { seed: 1, messages: 150, kills: 3, seconds: SECONDS, schedules: false };
  const run = await runChaos({ cli: inject("cli"), store: "sqlite", ...short, ...plan });
  onTestFinished(run.discard);
  return { ...check(run.evidence), struck: run.faults };
}

function survives(store, outages) {
  test("a short run keeps every promise", { timeout }, async () => {
    const { faults, sent, writes, struck } = await verdictOf({ store });
    expect(faults).toEqual({});
    expect(sent).toBeGreaterThanOrEqual(150);
    expect(writes).toBeGreaterThan(0);
    expect(struck).toMatchObject({ SIGKILL: 3, freeze: 1, "full disk": 1, ...outages });
  });
}

describe("chaos on SQLite", () => survives("sqlite"));
onPostgres("chaos on two nodes", () =>
  survives("postgres", { "PostgreSQL restart": 1, "PostgreSQL crash": 1 }),
);

describe("the checker fails", () => {
  test("a hub whose store drops some messages and forgets others", { timeout }, async () => {
    async function tamper({ query }) {
      await query(`CREATE TRIGGER IF NOT EXISTS lose AFTER INSERT ON inbox WHEN NEW.position % 15 = 0
        BEGIN UPDATE inbox SET state = 'ignored' WHERE position = NEW.position; END`);
      await query("DELETE FROM inbox WHERE state = 'taken'");
    }
    const { faults } = await verdictOf({ messages: 100, tamper, patienceMs: 1000 });
    expect(faults.broke).toBeUndefined();
    expect(faults.lost).toContainEqual(expect.stringMatching(/lacks A\d+p1x/));
    expect(faults.written).toContainEqual(expect.stringMatching(/was written [2-9] times/));
    expect(faults.repeated).toContainEqual(expect.stringContaining("one too many in slack"));
  });

  const ask = (number, room, kind = "plain") => ({ number, kind, room, at: 0 });
  const post = (room, text, at = 10_000, more = {}) => ({
    ...{ platform: room.split(":")[0], room, text, versions: [text], at, changedAt: at },
    ...more,
  });
  const killAt = (at) => ({ cause: "SIGKILL", from: at, to: at });
  const judge = (evidence) =>
    check({
      ...{
        desk: "slack:desk",
        admin: "slack:admin",
        writes: [],
        cuts: [],
        unconfirmed: [],
        modelFaults: [],
        failedRuns: ["one", "two"],
      },
      ...{ leaks: [], acknowledged: [], ...evidence },
    });
  const sortsOf = (evidence) => Object.keys(judge(evidence).faults);

  test("answers out of order", () => {
    const requests = [ask(0, "slack:1"), ask(1, "slack:1")];
    const sightings = [post("slack:1", "A0p1x"), post("slack:1", "A1p1x")];
    expect(sortsOf({ requests, sightings })).toEqual([]);
    expect(sortsOf({ requests, sightings: sightings.toReversed() })).toEqual(["disordered"]);
  });

  test.each(["F1x", SECRET])("a post that showed %s, if only for a moment", (leak) => {
    const requests = [ask(0, "slack:1"), ask(1, "slack:2")];
    const sightings = [post("slack:1", "A0p1x", 1, { versions: [leak] }), post("slack:2", "A1p1x")];
    expect(sortsOf({ requests, sightings })).toEqual(["leaked"]);
  });

  test("a write that was denied, or only claimed", () => {
    const sightings = [post("slack:1", "refund needs approval N0x"), post("slack:1", "A0p1x")];
    const asked = (verdict) => [{ ...ask(0, "slack:1", "gated"), verdict }];
    expect(sortsOf({ requests: asked("Approve"), sightings, writes: [0] })).toEqual([]);
    expect(sortsOf({ requests: asked("Approve"), sightings })).toEqual(["written"]);
    expect(sortsOf({ requests: asked("Deny"), sightings, writes: [0] })).toEqual(["written"]);
  });

  test("a duplicate, unless it was in flight on a platform with that gap", () => {
    const twice = (room, cuts) =>
      judge({
        requests: [ask(0, room)],
        sightings: [post(room, "A0p1x", 10_000), post(room, "A0p1x", 20_000)],
        cuts,
      });
    expect(twice("telegram:1", [killAt(10_005)])).toMatchObject({ duplicates: { telegram: 1 } });
    expect(twice("telegram:1", [killAt(10_005)]).faults).toEqual({});
    expect(twice("telegram:1", [killAt(15_000)]).faults.repeated).toHaveLength(1);
    expect(twice("discord:1", [killAt(10_005)]).faults.repeated).toHaveLength(1);
    expect(twice("slack:1", [killAt(10_005)]).faults.repeated).toHaveLength(1);
  });

  const DOWN = "Sorry, I could not answer. The hub went down each time.";
  const REFUSED = "Sorry, I could not answer. Tell an admin: model_unavailable.";
  const deaths = (count) => Array.from({ length: count }, (_, index) => killAt(index + 1));
  /** One chat that shows these texts, ten seconds apart, after enough deaths for two runs. */
  const chat = (room, kinds, texts, { thread, ...more } = {}) => ({
    requests: kinds.map((kind, number) => ({ ...ask(number, room, kind), thread })),
    sightings: texts.map((text, index) => post(room, text, 10_000 * (index + 1), { thread })),
    cuts: deaths(8),
    ...more,
  });

  test("a failure notice that no fault explains, and never takes one for an answer", () => {
    const after = (count) => chat("slack:1", ["plain"], [DOWN], { cuts: deaths(count) });
    expect(sortsOf(after(3))).toEqual(["lost", "noticed"]);
    const { faults, answered, notices } = judge(after(4));
    expect({ faults, answered, notices }).toEqual({ faults: {}, answered: 0, notices: 1 });
  });

  test.each([
    ["two notices", [DOWN, DOWN]],
    ["two notices in one post", [`${DOWN}\n\n${DOWN}`]],
    ["a notice and then an answer", [DOWN, "A0p1x"]],
    ["an answer and then a notice", ["A0p1x", DOWN]],
    ["an answer and a notice in one post", [`A0p1x\n\n${DOWN}`]],
  ])("%s for one message", (_, texts) => {
    for (const room of ["slack:1", "discord:1", "telegram:1"]) {
      expect(sortsOf(chat(room, ["plain"], texts))).toEqual(["noticed"]);
    }
  });

  test("a second notice for two messages, unless the faults and the log show two runs", () => {
    const both = (texts, more) => chat("slack:1", ["plain", "plain"], texts, more);
    const refusals = (length) => Array.from({ length }, () => ({ room: "slack:1", at: 1 }));
    expect(sortsOf(both([DOWN]))).toEqual([]);
    expect(sortsOf(both([DOWN, DOWN]))).toEqual([]);
    expect(sortsOf(both([DOWN, DOWN], { failedRuns: ["one", "one"] }))).toEqual(["noticed"]);
    expect(sortsOf(both([DOWN, DOWN], { cuts: deaths(7) }))).toEqual(["noticed"]);
    expect(sortsOf(both([REFUSED, REFUSED], { modelFaults: refusals(4) }))).toEqual([]);
    expect(sortsOf(both([REFUSED, REFUSED], { modelFaults: refusals(3) }))).toEqual(["noticed"]);
  });

  test("an answer after the notice that ended both its message and the next", () => {
    const both = (texts) => chat("slack:1", ["plain", "plain"], texts);
    expect(sortsOf(both([`A0p1x\n\n${DOWN}`]))).toEqual([]);
    expect(sortsOf(both([DOWN, "A1p1x"]))).toEqual([]);
    expect(sortsOf(both([DOWN, "A0p1x"]))).toEqual(["lost", "noticed"]);
  });

  test("a second ending, unless the first was in flight on a platform with that gap", () => {
    const cuts = [...deaths(4), killAt(10_005)];
    const cutOff = (room, texts, thread) => chat(room, ["plain"], texts, { cuts, thread });
    const { faults, duplicates } = judge(cutOff("telegram:1", [DOWN, DOWN]));
    expect([faults, duplicates.telegram]).toEqual([{}, 1]);
    expect(sortsOf(cutOff("telegram:1", [DOWN, DOWN, DOWN]))).toEqual(["noticed"]);
    expect(sortsOf(cutOff("telegram:1", [DOWN, "A0p1x"]))).toEqual(["noticed"]);
    expect(sortsOf(cutOff("discord:1", [DOWN, DOWN]))).toEqual(["noticed"]);
    expect(sortsOf(cutOff("slack:1", [DOWN, DOWN]))).toEqual(["noticed"]);
    // A preview may stay in a group. In a DM it is a draft, so this is an answer.
    expect(sortsOf(cutOff("telegram:1", ["A0p1x", DOWN], "topic"))).toEqual([]);
    expect(sortsOf(cutOff("telegram:1", ["A0p1x", DOWN]))).toEqual(["noticed"]);
  });

  test("more endings than a request and its approval had runs", () => {
    const gated = (...texts) => chat("slack:1", ["gated"], ["refund needs approval N0x", ...texts]);
    expect(sortsOf(gated(DOWN, "A0p1x"))).toEqual([]);
    expect(sortsOf(gated(DOWN, DOWN))).toEqual([]);
    expect(sortsOf(gated("A0p1x", DOWN))).toEqual(["noticed"]);
    expect(sortsOf(chat("slack:1", ["gated"], [DOWN, DOWN]))).toEqual(["noticed"]);
  });

  test("a job's alert beside its result or a second alert", () => {
    const alert = `The scheduled job job_1 “J0x” failed: ${DOWN}`;
    const job = (...texts) => chat("slack:1", ["schedule"], ["A0p1x", ...texts]);
    expect(sortsOf(job(alert))).toEqual([]);
    expect(sortsOf(job(alert, "R0x"))).toEqual(["noticed"]);
    expect(sortsOf(job(alert, alert))).toContain("noticed");
  });
});
