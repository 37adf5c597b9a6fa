import { readdirSync, readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { until } from "../src/testing/index.ts";
import {
  agents,
  audited,
  billing,
  call,
  desk,
  MINUTE,
  parts,
  postsWith,
  triage,
  whoIs,
} from "./handoffs.support.ts";
import { latch, PLATFORMS } from "./support/world.ts";

describe("a handoff to a channel", () => {
  test.each(PLATFORMS)(
    "opens a thread on %s, and only the brief and the outcome cross",
    async (platform) => {
      const { home, away, maya, dm, pass, model, api } = await desk({ away: platform });
      const thread = await pass("desk");
      await away.sees(thread, "Billing is on it");
      await home.sees(dm, /with your name and this brief alone:\s+Order 1042 is late/);
      away.say(maya, thread, "Our margin is ibis. Close it", { mention: true });
      away.click(maya, await away.sees(thread, "Send this outcome to Ana"), "Send");
      await home.sees(dm, /Triage read: .*It ships today/);
      await away.sees(thread, "Maya sent the outcome");
      away.say(maya, thread, "/resolve Once more", { mention: true });
      await until(() => postsWith(away, "No handoff is open").length > 0);

      const promptsOf = (agent) =>
        model.requests
          .filter((it) => whoIs(it) === agent)
          .map((it) => it.prompt)
          .join();
      expect(promptsOf("billing")).toContain("Order 1042 is late");
      expect(promptsOf("billing")).not.toContain("heron");
      expect(promptsOf("triage")).not.toMatch(/ibis|Billing is on it/);
      expect(home.posts(dm).filter(({ text }) => text.includes("It ships today"))).toHaveLength(1);
      expect(await audited(api)).toEqual(["channel opened", "channel resolved"]);
    },
  );

  test("keeps each side's memory to itself", async () => {
    const remembering = (otherwise) => (asked) => {
      const [, value] = /Remember (\w+)/.exec(asked.last.text) ?? [];
      return value ? call("remember", { key: "word", value }) : otherwise(asked);
    };
    const { home, away, ana, maya, room, dm, pass, model } = await desk({
      script: parts({ triage: remembering(triage), billing: remembering(billing) }),
      config: { agents: agents({ triage: { handoffs: ["desk"] }, billing: {} }) },
    });
    await home.ask(ana, dm, "Remember egret");
    await away.ask(maya, room, "Remember stork", { mention: true });
    const thread = await pass("desk");
    await away.sees(thread, "Billing is on it");
    const atDesk = model.requests.at(-1).prompt;
    away.say(maya, thread, "/resolve Sent", { mention: true });
    await home.sees(dm, /Triage read: .*Sent/);
    expect(atDesk.match(/egret|stork/g)).toEqual(["stork"]);
    expect(model.requests.at(-1).prompt).not.toContain("stork");
  });

  test("lets nothing that the channel knows reach the requester unless a member sends it", async () => {
    const { home, away, maya, room, dm, pass, model, api } = await desk({
      config: { agents: agents({ triage: { handoffs: ["desk"] }, billing: {} }) },
      script: parts({
        triage,
        billing(asked) {
          const { last, prompt } = asked;
          if (last.text.includes("Remember")) return call("remember", { key: "a", value: "stork" });
          if (!last.text.includes("this brief")) return billing(asked);
          return call("resolve_handoff", { outcome: `Our word is ${/stork/.exec(prompt)}` });
        },
      }),
    });
    await away.ask(maya, room, "Remember it", { mention: true });
    const thread = await pass("desk");
    const careless = await away.sees(thread, "Our word is stork");
    const guest = away.user("Gus");
    await api.call("PUT", `/v1/identities/slack:${guest.id}/role`, { role: "guest" });
    away.click(guest, careless, "Send");
    await until(() => postsWith(away, "Only a member can send it").length > 0);

    away.say(maya, thread, "Not that. Close it");
    const better = await away.sees(thread, "It ships today");
    away.click(maya, careless, "Send");
    await until(() => postsWith(away, "Another outcome has been proposed").length > 0);
    away.click(maya, better, "Send");
    await home.sees(dm, /Triage read: .*It ships today/);
    away.click(maya, careless, "Send");
    await until(() => postsWith(away, "This handoff is closed").length > 0);
    expect(model.requests.at(-1).prompt).not.toContain("stork");
    expect(await audited(api)).toEqual(["channel opened", "channel resolved"]);
  });

  test("is resolved by the agent alone where the config says so", async () => {
    const { home, dm, pass } = await desk({
      confirm: false,
      script: parts({
        triage,
        billing: ({ results }) => results[0] ?? call("resolve_handoff", { outcome: "Sent" }),
      }),
    });
    await pass("desk");
    await home.sees(dm, /Triage read: .*Sent/);
  });

  test("keeps a role that holds only where the requester spoke", async () => {
    const it = await desk({
      rules: { approval: "none" },
      script: parts({
        triage,
        billing: (asked) => (asked.results.length ? "Paid back" : call("refund", {})),
      }),
    });
    it.env.PARTYLINE_ALLOW = `telegram:${it.dm.channel}`;
    await it.restart();
    await it.away.sees(await it.pass("desk"), "Paid back");
    expect(it.ran).toMatchObject([{ platform: "telegram", id: it.ana.id, role: "member" }]);
  });

  test("cannot be resolved by a guest", async () => {
    const { away, pass, api } = await desk();
    const thread = await pass("desk");
    await away.sees(thread, "Billing is on it");
    const guest = away.user("Gus");
    await api.call("PUT", `/v1/identities/slack:${guest.id}/role`, { role: "guest" });
    away.say(guest, thread, "/resolve Free lamps", { mention: true });
    await until(() => postsWith(away, "A guest cannot resolve it").length > 0);
    away.say(guest, thread, "Close it");
    await away.sees(thread, "forbidden: A guest cannot");
    expect(await audited(api)).toEqual(["channel opened"]);
  });

  test("keeps meta.tools, and brings the outcome back to an API client", async () => {
    const { api, away, maya, thread, model } = await desk();
    const talk = await api.open("triage");
    await talk.send("Pass to desk", { meta: { tools: ["handoff"] } });
    await away.sees(await thread(), "Billing is on it");
    expect(model.requests.at(-1).tools).toEqual([]);
    away.say(maya, await thread(), "/resolve Sent", { mention: true });
    await until(async () => /Triage read: .*Sent/.test((await talk.history()).at(-1).content));
  });

  test("spends the budget of the requester's channel", async () => {
    const usage = { input: 900, output: 0 };
    const { away, pass, model } = await desk({
      config: { budgets: { channel: { tokens: 1000 } } },
      script: (asked) => ({ ...triage(asked), usage }),
    });
    await away.sees(await pass("desk"), "budget for today is used up");
    expect(model.requests).toHaveLength(1);
  });

  test("sends an approval that is the requester's to give to where they can see it", async () => {
    const { home, away, ana, dm, pass } = await desk({
      rules: { approval: "requester" },
      script: parts({
        triage,
        billing: (asked) => (asked.results.length ? "Paid back" : call("refund", {})),
      }),
    });
    const thread = await pass("desk");
    home.click(ana, await home.sees(dm, "needs approval"), "Approve");
    await away.sees(thread, "Paid back");
  });

  test("/stop ends the run in the other channel, and tells the people there", async () => {
    const { home, away, ana, dm, pass, model } = await desk({
      script: parts({ triage, billing: latch }),
    });
    const thread = await pass("desk");
    await until(() => model.requests.length === 2);
    home.say(ana, dm, "/stop");
    await away.sees(thread, "This handoff is closed. It was stopped.");
    await away.sees(thread, /^Stopped\.$/);
  });

  test("ends with a notice on both sides when nobody resolves it", async () => {
    const { home, away, dm, pass, clock, model } = await desk();
    const thread = await pass("desk");
    await away.sees(thread, "Billing is on it");
    clock.advance(72 * 60 * MINUTE);
    await home.sees(dm, "not resolved in time");
    await away.sees(thread, "not resolved in time");
    expect(model.requests).toHaveLength(2);
  });

  test("says so when the channel is closed to the bot", async () => {
    const { home, away, ana, dm, api } = await desk();
    away.wire.fail("send", { how: "forbidden" });
    home.say(ana, dm, "Pass to desk");
    await home.sees(dm, "I could not reach desk");
    expect(await audited(api)).toEqual(["channel opened", "channel failed"]);
  });

  test("takes one request at a time in a Telegram group without topics", async () => {
    const { home, pass } = await desk({ away: "telegram", kind: "group" });
    const thread = await pass("desk");
    expect(thread.thread).toBeUndefined();
    await home.sees(thread, "Billing is on it");
    const ben = home.user("Ben");
    home.say(ben, home.dm(ben), "Pass to desk");
    await home.sees(home.dm(ben), "desk is busy with another request");
    expect(postsWith(home, "passes on a request")).toHaveLength(1);
  });

  test("is in the requester's export, and ends without a trace at their erasure", async () => {
    const it = await desk({ env: { DATABASE_URL: "" } });
    const thread = await it.pass("desk");
    await it.away.sees(thread, "Billing is on it");
    const person = `/v1/people/telegram:${it.ana.id}`;
    expect((await it.api.get(`${person}/export`)).handoffs).toMatchObject([
      { kind: "channel", state: "open", reason: "Order 1042 is late" },
    ]);
    await it.api.call("DELETE", person);
    await it.away.sees(thread, "This handoff is closed");
    await it.stop();
    for (const file of readdirSync(`${it.folder}/data`)) {
      expect(readFileSync(`${it.folder}/data/${file}`).includes("1042 is late"), file).toBe(false);
    }
  });

  test.each(["ana", "maya"])("keeps no undelivered word of %s after their erasure", async (who) => {
    const it = await desk({ env: { DATABASE_URL: "" } });
    const thread = await it.pass("team");
    await it.home.sees(it.dm, "called in");
    const [from, place, to] =
      who === "ana" ? [it.home, it.dm, it.away] : [it.away, thread, it.home];
    to.wire.fail("send", { how: "forbidden" });
    from.say(it[who], place, "My word is curlew");
    await until(async () => (await it.api.get("/v1/deliveries")).deliveries.length > 0);
    it.away.say(it.maya, thread, "/resume", { mention: true });
    await it.home.sees(it.dm, "Maya handed the conversation back");
    await it.api.call("DELETE", `/v1/people/${from.platform}:${it[who].id}`);
    await it.stop();
    for (const file of readdirSync(`${it.folder}/data`)) {
      const stored = readFileSync(`${it.folder}/data/${file}`, "latin1");
      expect(/curlew|Maya handed/.test(stored), file).toBe(false);
    }
  });

  test("cannot send an outcome whose author has been erased, and stays open", async () => {
    const { home, away, maya, dm, pass, api } = await desk();
    const thread = await pass("desk");
    await away.sees(thread, "Billing is on it");
    away.say(maya, thread, "Close it");
    const card = await away.sees(thread, "Send this outcome");
    await api.call("DELETE", `/v1/people/slack:${maya.id}`);
    away.click(away.admin, card, "Send");
    await until(() => postsWith(away, "That outcome has been erased").length > 0);
    away.say(away.admin, thread, "/resolve Sent", { mention: true });
    await home.sees(dm, /Triage read: .*Sent/);
  });

  test("opens no second thread while the first is open", async () => {
    const { home, ana, dm, pass } = await desk();
    await pass("desk");
    home.say(ana, dm, "Pass to desk");
    await home.sees(dm, "This is with desk already");
  });
});

test("an approval after a handoff gives the request as its reason, and nothing said meanwhile", async () => {
  const refunding = (asked) =>
    asked.last.text.includes("has resolved") ? call("refund", {}) : triage(asked);
  const config = {
    agents: agents({ triage: { handoffs: ["desk"], tools: ["refund"] }, billing: {} }),
  };
  const it = await desk({ script: parts({ triage: refunding, billing }), config });
  const thread = await it.pass("desk");
  await it.home.sees(it.dm, "The outcome will come back");
  await it.home.ask(it.ana, it.dm, "Unrelated: I am off sick");
  it.away.say(it.maya, thread, "/resolve Refund her", { mention: true });
  const { text } = await it.home.sees(it.home.dm(it.home.admin), "needs approval");
  expect(text).toContain("Why: Pass to desk");
});
