import { describe, expect, test } from "vitest";
import { until } from "../src/testing/index.ts";
import {
  agents,
  audited,
  call,
  desk,
  MINUTE,
  parts,
  postsWith,
  triage,
} from "./handoffs.support.ts";
import { settled } from "./memory.support.ts";
import { latch, PLATFORMS } from "./support/world.ts";

describe("a handoff to a person", () => {
  test.each(PLATFORMS)(
    "relays both ways with %s, and the agent sees it all after /resume",
    async (platform) => {
      const { home, away, ana, maya, dm, pass, model, api } = await desk({ away: platform });
      const thread = await pass("team");
      expect(postsWith(away, "passes on a request")[0].pinged).toEqual([maya.id]);
      await home.sees(dm, "What you write here is now relayed");
      home.say(ana, dm, "Anyone there, @everyone?");
      expect((await away.sees(thread, /Ana:\s+Anyone there/)).pinged).toEqual([]);
      away.say(maya, thread, "It ships on Monday", { mention: platform === "telegram" });
      await home.sees(dm, /Maya:\s+It ships on Monday/);
      away.say(maya, thread, "/resume", { mention: true });
      await home.sees(dm, "Maya handed the conversation back. triage is answering again.");
      expect(model.requests).toHaveLength(1);

      home.say(ana, dm, "Thanks");
      await home.sees(dm, "Triage read");
      expect(model.requests[1].prompt).toMatch(/Anyone there.*Maya: It ships on Monday/s);
      expect(JSON.stringify(away.posts(thread))).not.toMatch(/heron|Thanks/);
      expect(await audited(api)).toEqual(["person opened", "person resolved"]);
    },
  );

  test.each(["slack", "discord"])(
    "calls people into a %s channel itself, and falls silent",
    async (platform) => {
      const {
        away: chat,
        ana,
        maya,
        model,
        clock,
      } = await desk({ home: platform, away: platform });
      const { place } = chat.say(ana, chat.channel("general"), "Pass to near", { mention: true });
      expect((await chat.sees(place, "called in near")).pinged).toEqual([maya.id]);
      chat.say(maya, place, "Try the blue cable");
      chat.say(ana, place, "Bot, are you there?", { mention: true });
      chat.say(ana, place, "/status", { mention: true });
      await until(() => postsWith(chat, "Your role").length > 0);
      clock.advance(31 * MINUTE);
      chat.say(ana, place, "/resume", { mention: true });
      await chat.sees(place, "Ana handed the conversation back");
      chat.say(ana, place, "Sum it up", { mention: true });
      await chat.sees(place, "Triage read");
      expect(model.requests).toHaveLength(2);
      expect(model.requests[1].prompt).toContain("Maya: Try the blue cable");
    },
  );

  test("relays neither an aside to a colleague nor a file", async () => {
    const { home, away, ana, maya, dm, pass } = await desk();
    const thread = await pass("team");
    home.say(ana, dm, "See this", {
      files: [{ name: "a.txt", mime: "text/plain", bytes: Buffer.from("a") }],
    });
    await away.sees(thread, "With a file, which is not relayed");
    away.say(maya, thread, "Is this the ibis case?", { mentionUser: away.admin });
    away.say(maya, thread, "Looking");
    await home.sees(dm, "Looking");
    expect(postsWith(home, "ibis")).toEqual([]);
  });

  test("ends with the handoff that it serves", async () => {
    const { home, away, ana, dm, pass, api } = await desk({
      config: {
        agents: agents({ triage: { handoffs: ["desk"] }, billing: { handoffs: ["near"] } }),
      },
      script: parts({ triage, billing: () => call("handoff", { to: "near", reason: "Help" }) }),
    });
    await away.sees(await pass("desk"), "called in near");
    home.say(ana, dm, "/stop");
    await home.sees(dm, "Stopped.");
    expect((await audited(api)).slice(2)).toEqual(["channel stopped", "person stopped"]);
  });

  test("does not offer people who could not read a DM", async () => {
    const { home, ana, dm } = await desk({ away: "telegram" });
    home.say(ana, dm, "Pass to near");
    await home.sees(dm, "Choose from: desk, team.");
  });

  test("relays what was sent before the thread was open, in order", async () => {
    const deciding = latch();
    const { home, away, ana, dm, thread, model } = await desk({
      script: (asked) => deciding.then(() => triage(asked)),
    });
    home.say(ana, dm, "Pass to team");
    await until(() => model.requests.length === 1);
    home.say(ana, dm, "Early one");
    home.say(ana, dm, "Early two");
    await until(() => home.unacknowledged() === 0);
    deciding.open();
    await away.sees(await thread(), "Early two");
    expect(away.posts(await thread()).map(({ text }) => text.slice(-3))).toEqual(["one", "two"]);
    expect(model.requests).toHaveLength(1);
  });

  test("times out with a notice when nobody answers, even across a restart", async () => {
    const it = await desk();
    const thread = await it.pass("team");
    await it.home.sees(it.dm, "relayed");
    await it.restart();
    it.clock.advance(30 * MINUTE);
    await it.home.sees(it.dm, "Nobody from team answered in time. triage is answering again.");
    await it.away.sees(thread, "nothing more is relayed");
    it.home.say(it.ana, it.dm, "Hello?");
    await it.home.sees(it.dm, "Triage read");
  });

  test("once answered, lasts until it has been quiet for a day", async () => {
    const { home, away, ana, maya, dm, pass, clock, api } = await desk();
    const thread = await pass("team");
    home.say(ana, dm, "Hello?");
    await away.sees(thread, "Hello?");
    away.say(maya, thread, "Looking");
    await home.sees(dm, "Looking");
    clock.advance(60 * MINUTE);
    home.say(ana, dm, "Any news?");
    await away.sees(thread, "Any news?");
    const [{ conversation: id }] = (await api.get("/v1/audit?action=handoff")).entries;
    await until(
      async () => (await api.get(`/v1/agents/triage/conversations/${id}/state`)).waiting === 0,
    );
    clock.advance(25 * 60 * MINUTE);
    await home.sees(dm, "has gone quiet");
  });
});

test("/stop in a handoff's thread leaves the approval on which that handoff waits", async () => {
  const script = parts({ triage, billing: () => call("refund", {}) });
  const w = await desk({ home: "slack", away: "slack", script });
  const thread = await w.pass("desk");
  await until(async () => (await w.api.get("/v1/approvals")).approvals[0]);
  await settled(w);
  w.away.say(w.ana, thread, "/stop", { mention: true });
  await w.away.sees(thread, "Nothing is running.");
  expect((await w.api.get("/v1/approvals")).approvals).toHaveLength(1);
});

test("/stop ends an open handoff and withdraws the speaker's own approval too", async () => {
  const asksRefund = (asked) =>
    asked.last.text.includes("Refund me") ? call("refund", {}) : triage(asked);
  const w = await desk({
    config: { agents: agents({ triage: { handoffs: ["desk"], tools: ["refund"] }, billing: {} }) },
    script: parts({ triage: asksRefund, billing: () => "On it" }),
  });
  w.home.say(w.ana, w.dm, "Refund me");
  await w.home.sees(w.dm, "approve it");
  await w.pass("desk");
  await settled(w);
  expect((await w.home.ask(w.ana, w.dm, "/stop")).text).toMatch(/Stopped.*withdrawn/);
  expect((await w.api.get("/v1/approvals")).approvals).toEqual([]);
});
