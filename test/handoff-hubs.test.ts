import { writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { reservePort } from "../bench/ports.ts";
import { until } from "../src/testing/index.ts";
import { agents, audited, call, refundTool } from "./handoffs.support.ts";
import { program } from "./support/program.ts";
import { latch, surroundings, TOKEN, world } from "./support/world.ts";

const asking = (question) => call("ask_agent", { agent: "far", question });
const relaying = ({ last }) => (last.role === "tool" ? `Heard: ${last.text}` : asking("Well?"));
const toward = (url, more) => ({
  agents: agents({ desk: { handoffs: ["far"] } }),
  destinations: { far: { kind: "hub", url, token: TOKEN, agent: "desk", ...more } },
});
const answerIn = (talk, words) =>
  until(async () =>
    (await talk.history()).find((it) => it.role === "assistant" && it.content.includes(words)),
  );

/** The surroundings of two hubs, each of which may ask the other. */
async function pair(script, limits) {
  const sides = [];
  for (const name of ["North", "South"]) {
    const env = { PARTYLINE_PORT: await reservePort() };
    sides.push(await surroundings({ env, script: (asked) => script(asked, name) }));
  }
  for (const [index, { folder }] of sides.entries()) {
    const url = `http://127.0.0.1:${sides[1 - index].env.PARTYLINE_PORT}`;
    writeFileSync(`${folder}/partyline.yaml`, stringify({ ...toward(url), limits }));
  }
  return sides;
}

test("two hubs ask each other a question, once, though both are killed meanwhile", async () => {
  let answering = latch();
  const sides = await pair((asked, name) =>
    asked.said.includes("asks you this")
      ? answering.then(() => `${name} is fine`)
      : relaying(asked),
  );
  const first = await Promise.all(sides.map(program));
  const talks = await Promise.all(first.map(({ api }) => api.open("desk")));
  for (const talk of talks) await talk.send("How is the other? Code word heron");
  await until(() => sides.every(({ model }) => model.requests.length === 2));
  await Promise.all(first.map((hub) => hub.kill()));
  answering = Promise.resolve();
  const again = await Promise.all(sides.map(program));

  await answerIn(talks[0], "far answered:\nSouth is fine");
  await answerIn(talks[1], "far answered:\nNorth is fine");
  for (const [index, { model }] of sides.entries()) {
    const questions = model.requests.filter(({ said }) => said.includes("asks you this"));
    expect(questions.at(-1).prompt.match(/Well\?|heron/g)).toEqual(["Well?"]);
    expect(questions).toHaveLength(2);
    expect(await audited(again[index].api)).toEqual(["ask opened", "ask resolved"]);
  }
}, 120_000);

test("a question that two hubs pass back and forth ends at the hop limit", async () => {
  const sides = await pair(relaying, { hops: 3 });
  const hubs = await Promise.all(sides.map(program));
  const talk = await hubs[0].api.open("desk");
  await talk.send("Go");
  const { content } = await answerIn(talk, "hop_limit");
  expect(content.match(/far answered/g)).toHaveLength(3);
});

/** A hub in this process that may ask another. */
async function nearAndFar(script, more) {
  const { tool } = refundTool({ approval: "none" });
  const config = { agents: agents({ desk: { tools: ["refund"] } }), limits: { hops: 2 } };
  const far = await world({ script, config, tools: [tool] });
  const near = await world({ script: relaying, config: toward(far.hub.url, more) });
  return { far, near, talk: await near.api.open("desk") };
}

test.each([
  [undefined, "refund"],
  [{ role: "guest" }, "none"],
  [{ tools: ["ask_agent"] }, "none"],
])("the other hub keeps to the requester's rights: %j", async (meta, tools) => {
  const { talk } = await nearAndFar((asked) => `Tools: ${asked.tools.join() || "none"}`);
  await talk.send("Go", { meta });
  expect((await answerIn(talk, "Tools:")).content).toContain(`Tools: ${tools}`);
});

test("the other hub's own hop limit holds", async () => {
  const { talk } = await nearAndFar();
  await talk.send("Go", { meta: { hops: 2 } });
  expect((await answerIn(talk, "no_answer")).content).toContain("allows 2 handoffs");
});

test("a refused token is reported at once, and not repeated", async () => {
  const { talk } = await nearAndFar(undefined, { token: "pl_wrong-token-1234" });
  await talk.send("Go");
  expect((await answerIn(talk, "no_answer")).content).toContain("Send a valid token");
});

test("an answer that does not come in time is reported", async () => {
  const { talk, far, near } = await nearAndFar(latch);
  await talk.send("Go");
  await until(() => far.model.requests.length === 1);
  near.clock.advance(15 * 60_000);
  expect((await answerIn(talk, "no_answer")).content).toContain("ran out");
});

test("a stop reaches the run on the other hub", async () => {
  const { talk, far, near } = await nearAndFar(latch);
  await talk.send("Go");
  await until(() => far.model.requests.length === 1);
  await near.api.call("POST", `${talk.path}/stop`);
  const [{ id }] = (await far.api.get("/v1/conversations")).conversations;
  const { events } = await far.api.listen(`/v1/agents/desk/conversations/${id}/events`);
  const end = await until(() => events.find(({ type }) => type === "agent.run.finished"));
  expect(end.data.reason).toBe("stopped");
});
