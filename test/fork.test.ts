import { describe, expect, it } from "vitest";
import { until } from "../src/testing/index.ts";
import { storedText } from "./memory.support.ts";
import { call, PNG, shop } from "./support/replay.ts";

describe("a fork", () => {
  it("goes on from the end of a run, and leaves the original as it is", async () => {
    const hub = await shop();
    const chat = await hub.api.open();
    const { run } = await chat.ask("Any tea?");
    await chat.ask("Later words");
    const before = await chat.history();

    const fork = await hub.fork(run);
    expect((await fork.history()).map((it) => it.content)).toEqual([
      "Any tea?",
      "It says 1 of tea",
    ]);
    const answer = await fork.ask("And now?");
    const { prompt } = hub.model.requests.at(-1);
    expect(prompt).toMatch(/Any tea\?[\s\S]*1 of tea[\s\S]*And now\?/);
    expect(prompt).not.toContain("Later words");
    expect(await chat.history()).toEqual(before);
    expect((await hub.replay(answer.run)).body.same).toBe(true);
  });

  it("keeps images, long results and the flow's state", async () => {
    const hub = await shop({
      run: () => `${"x".repeat(9000)} THE END`,
      agent: { flow: "sale" },
      config: { flows: { sale: { start: "new", states: { new: { stock: "seen" }, seen: {} } } } },
    });
    const picture = { type: "image", data: PNG.toString("base64"), name: "a.png" };
    const fork = await hub.fork((await (await hub.api.open()).ask([picture])).run);
    expect((await fork.state()).task.flow.state).toBe("seen");

    hub.model.script(({ prompt, results }) =>
      results.length
        ? "Read"
        : call("read_more", JSON.parse(/read_more with (\{.*?\})/.exec(prompt)[1])),
    );
    await fork.ask("Read on");
    const { messages, results } = hub.model.requests.at(-1);
    expect(messages[1].images).toBe(1);
    expect(results[0]).toContain("THE END");
  });
});

/** Ann has told the bot something in a DM, and an admin has forked that. */
async function forkedDm() {
  const script = ({ said, results }) => {
    if (results.length > 0) return `Done: ${results[0]}`;
    if (said.includes("Search")) return call("recall", { query: "diagnosis" });
    return said.includes("Keep")
      ? call("remember", { key: "diagnosis", value: "Sciatica" })
      : "Noted";
  };
  const hub = await shop({
    platforms: ["slack"],
    script,
    agent: { tools: ["remember", "recall"] },
  });
  const { chat } = hub;
  const ann = chat.user("Ann");
  const said = chat.say(ann, chat.dm(ann), "My diagnosis is Sciatica");
  await chat.sees(said.place, "Noted");
  return { hub, chat, ann, said, fork: await hub.fork(await hub.lastRun()) };
}

describe("a fork of a DM", () => {
  it("shares memory and recall with nobody", async () => {
    const { hub, chat, ann, fork } = await forkedDm();
    await fork.ask("Keep that, says the FORKER of the diagnosis");
    const since = hub.model.requests.length;
    await (await hub.api.open()).ask("Search");
    await chat.sees(chat.say(chat.admin, chat.dm(chat.admin), "Search").place, "Done");
    expect(
      hub.model.requests
        .slice(since)
        .map(({ prompt }) => prompt)
        .join(),
    ).not.toContain("Sciatica");

    await chat.sees(chat.say(ann, chat.dm(ann), "Search").place, "Done");
    expect(hub.model.requests.at(-1).prompt).not.toContain("FORKER");
  });

  it("loses a message that is deleted on the platform", async () => {
    const { said, fork } = await forkedDm();
    expect(JSON.stringify(await fork.history())).toContain("Sciatica");
    said.delete();
    await until(async () => !JSON.stringify(await fork.history()).includes("Sciatica"));
  });

  it("is erased with its person, as are its own forks and what was learned in them", async () => {
    const { hub, ann, fork } = await forkedDm();
    const second = await hub.fork((await fork.ask("Keep in mind that it is Sciatica")).run);
    await second.ask("Keep that too");

    expect((await hub.api.call("DELETE", `/v1/people/slack:${ann.id}`)).status).toBe(200);
    expect([await fork.history(), await second.history()]).toEqual([[], []]);
    expect(/sciatica/i.test(await storedText(hub))).toBe(false);
  });
});
