import { expect, test } from "vitest";
import { until } from "../src/testing/index.ts";
import { latch, world } from "./support/world.ts";

const remember = { calls: [{ name: "remember", input: { key: "tea", value: "green" } }] };

/** Holds the first step of a run, so that something can arrive before its second. */
function heldScript(held) {
  return async ({ said, results }) => {
    if (said.includes("This is a scheduled job")) return "The report";
    if (results.length > 0) return "The answer";
    await held;
    return remember;
  };
}

test("a job's result that arrives during a run is not posted again as its answer", async () => {
  const held = latch();
  const now = Date.parse("2030-01-31T08:59:00Z");
  const { api, chat, clock, model } = await world({
    platforms: ["telegram"],
    script: heldScript(held),
    now,
  });
  const place = chat.dm(chat.admin);
  const job = { when: "2030-01-31 09:00", prompt: "Report", owner: `telegram:${chat.admin.id}` };
  expect((await api.call("POST", "/v1/schedules", job)).status).toBe(201);
  chat.say(chat.admin, place, "A question");
  await until(() => model.requests.length === 1);
  clock.advance(60_000);
  await chat.sees(place, "The report");
  held.open();
  await until(() => chat.posts(place).length === 2);
  expect(chat.posts(place).map(({ text }) => text)).toEqual(["The report", "The answer"]);
});

test("an assistant's message from the API waits for the end of the run", async () => {
  const held = latch();
  const { api, model } = await world({ script: heldScript(held) });
  const { send, idle, history } = await api.open();
  await send("A question");
  await until(() => model.requests.length === 1);
  await send("An aside", { role: "assistant" });
  held.open();
  await idle();
  expect(model.requests[1].last.role).toBe("tool");
  expect((await history()).slice(-2).map((it) => it.content)).toEqual(["The answer", "An aside"]);
});
