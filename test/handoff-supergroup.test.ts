import { describe, expect, test } from "vitest";
import { billing, call, desk, parts, triage } from "./handoffs.support.ts";
import { DAILY, MORNING, runNext } from "./schedules.support.ts";

describe("a Telegram group that becomes a supergroup", () => {
  async function upgrade(it, group) {
    const next = it.telegram.upgrade(group);
    await it.telegram.ask(it.ana, next, "/status", { mention: true });
    return next;
  }

  test("keeps the request that was passed to it", async () => {
    const it = await desk({ away: "telegram", kind: "group" });
    await it.away.sees(await it.pass("desk"), "Billing is on it");
    const next = await upgrade(it, it.room);
    it.away.say(it.maya, next, "Close it", { mention: true });
    it.away.click(it.maya, await it.away.sees(next, "Send this outcome"), "Send");
    await it.home.sees(it.dm, /Triage read: .*It ships today/);
  });

  test("keeps its route and its place as a destination, though the bot never spoke there", async () => {
    const it = await desk({ away: "telegram", kind: "group" });
    const next = it.telegram.upgrade(it.room);
    await it.pass("desk");
    await it.away.sees(next, "Billing is on it");
    expect(it.model.requests.at(-1).tools).toContain("resolve_handoff");
  });

  test("keeps its admission for a handoff that it began, and its jobs", async () => {
    const planning = (asked) =>
      asked.last.text.includes("Plan it") ? call("schedule", DAILY) : triage(asked);
    const it = await desk({ now: MORNING, script: parts({ triage: planning, billing }) });
    const group = it.telegram.group("Shop");
    await it.telegram.ask(it.ana, group, "Plan it", { mention: true });
    const { channels } = await it.api.get("/v1/channels");
    await it.api.call("PUT", `/v1/channels/${channels[0].id}/admitted`, { admitted: true });
    it.env.PARTYLINE_ALLOW = "";
    await it.restart();
    it.telegram.say(it.ana, group, "Pass to desk", { mention: true });
    await it.away.sees(await it.thread(), "Billing is on it");

    const next = await upgrade(it, group);
    it.away.say(it.maya, await it.thread(), "/resolve Sent", { mention: true });
    await it.telegram.sees(next, /Triage read: .*Sent/);
    await runNext(it);
    await it.telegram.sees(next, /Triage read: .*open tickets/);
  });
});
