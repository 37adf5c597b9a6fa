import { execFile } from "node:child_process";
import { dirname } from "node:path";
import { promisify } from "node:util";
import { expect, inject, test } from "vitest";
import { COMPLAINT, CONFIRMATION, script, setScene } from "../examples/support-desk/story.ts";
import { until } from "../src/testing/index.ts";
import { program } from "./support/program.ts";
import { surroundings } from "./support/world.ts";

// The examples import the package by name, which here is the build that is under test.
const build = dirname(inject("cli"));
const JITI_ALIAS = JSON.stringify({
  "partyline/testing": `${build}/testing.js`,
  partyline: `${build}/index.js`,
});

test("a request goes from a DM through a thread, an approval and a person, killed at each hop", async () => {
  const around = await surroundings({ platforms: ["slack", "telegram"] });
  const { slack, telegram, model } = around;
  const { ana, maya, omar, billing, onCall, env } = setScene(slack, telegram);
  Object.assign(around.env, env, { JITI_ALIAS });
  let hub = await program(around);
  async function crash() {
    await hub.kill();
    hub = await program(around);
  }

  // The first model call after each hop hangs, until the hub has been killed.
  const hops = ["with this brief", "Refunded 49", "asks you this", "on-call answered"];
  const held = new Map([...hops, "conversation back", "has resolved"].map((it) => [it, false]));
  model.script((asked) => {
    const hop = [...held.keys()].find((it) => asked.last.text.includes(it));
    if (!hop) return script(asked);
    held.set(hop, true);
    return new Promise(() => {});
  });
  async function crashAt(hop) {
    await until(() => held.get(hop));
    held.delete(hop);
    await crash();
  }
  const postsWith = (chat, words) => chat.posts().filter(({ text }) => text.includes(words));

  // The brief reaches Slack, but the hub never hears so.
  slack.wire.fail("send", { how: "hang-after" });
  telegram.say(ana, telegram.dm(ana), COMPLAINT);
  const brief = await slack.sees(billing, "Order 1042 was charged twice");
  const thread = { ...billing, thread: brief.id };
  await crash();
  await crashAt("with this brief");

  const card = await slack.sees(thread, "needs approval");
  await crash();
  slack.click(maya, card, "Approve");
  for (const hop of hops.slice(1)) await crashAt(hop);

  const call = await slack.sees(onCall, "Can you confirm");
  const relay = { ...onCall, thread: call.id };
  expect(call.pinged).toEqual([omar.id]);
  await slack.sees(thread, "called in");
  await crash();
  slack.say(maya, thread, "Omar, is it safe to say so?");
  await slack.sees(relay, "is it safe to say so?");
  slack.say(omar, relay, CONFIRMATION);
  await slack.sees(thread, CONFIRMATION);
  await crash();
  slack.say(omar, relay, "/resume", { mention: true });
  await crashAt("conversation back");
  const outcome = await slack.sees(thread, "Send this outcome");
  await crash();
  slack.click(maya, outcome, "Send");
  await crashAt("has resolved");
  await telegram.sees(telegram.dm(ana), "49 euros are on their way back to you.");

  expect(postsWith(telegram, "on their way back")).toHaveLength(1);
  for (const once of ["charged twice.", "needs approval", CONFIRMATION, "This goes back to"]) {
    const here = postsWith(slack, once).filter(({ place }) => place.channel === billing.channel);
    expect(here, once).toHaveLength(1);
  }
  const { entries } = await hub.api.get("/v1/audit");
  expect(
    entries.filter((it) => it.action === "tool.write" && it.detail.tool === "refund"),
  ).toHaveLength(1);
  const handoffs = entries.filter((it) => it.action === "handoff").reverse();
  expect(handoffs.map(({ detail }) => `${detail.kind} ${detail.status}`)).toEqual([
    "channel opened",
    "ask opened",
    "ask resolved",
    "person opened",
    "person resolved",
    "channel resolved",
  ]);

  const [atHome, atDesk] = [true, false].map((wanted) =>
    model.requests.filter(({ prompt }) => prompt.includes("small web shop") === wanted),
  );
  expect(atDesk.at(-1).prompt).toContain(CONFIRMATION);
  expect(JSON.stringify([atDesk, slack.posts()])).not.toContain("awful week");
  expect(JSON.stringify([atHome, telegram.posts()])).not.toMatch(/INC-7|09:40|Maya/);
}, 240_000);

test("the demo plays on all three platforms, says that it is emulated, and tells the story", async () => {
  const { stdout } = await promisify(execFile)(
    process.execPath,
    ["node_modules/jiti/lib/jiti-cli.mjs", "examples/demo.ts"],
    { env: { JITI_ALIAS } },
  );
  expect(stdout).toMatch(/EMULATED.*SCRIPTED.*\[slack, DM.*\[discord, DM.*\[telegram, DM/s);
  expect(stdout).toMatch(/charged twice.*#billing.*\[Approve\].*#on-call.*09:40.*back to you/s);
});
