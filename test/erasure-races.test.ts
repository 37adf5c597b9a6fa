import pg from "pg";
import { expect, it, onTestFinished } from "vitest";
import { until } from "../src/testing/index.ts";
import { call, postsWith } from "./handoffs.support.ts";
import { erase, lastPrompt, leaks, memoryWorld, rowsOf, settled } from "./memory.support.ts";
import { askFor, listed, MORNING, runNext, scheduling } from "./schedules.support.ts";
import { onPostgres } from "./support/postgres.ts";
import { tool } from "./support/tools.ts";
import { latch } from "./support/world.ts";

// Zelda is erased while the hub still has work of hers to do.

/** Her job has run, and waits for an approval. */
async function withWaitingJob(beforeItRuns) {
  const refund = tool("refund", () => "Refunded", { effect: "write" });
  const w = await memoryWorld({
    platforms: ["telegram"],
    now: MORNING,
    tools: [refund],
    config: { agents: { assistant: { tools: ["schedule", "refund"] } } },
    script: scheduling(() => call("refund", { what: "heron" })),
  });
  const zelda = w.chat.user("Zelda");
  await askFor(w, zelda, w.chat.dm(zelda), { when: "0 * * * *", prompt: "Refund heron" });
  await settled(w);
  beforeItRuns?.(w);
  await runNext(w);
  await settled(w);
  return { w, zelda, identity: `telegram:${zelda.id}` };
}

it("posts no card of her job's that had failed to go out", async () => {
  const refuse = ({ chat }) => chat.wire.fail("send", { how: "forbidden" }, { times: 2 });
  const { w, identity } = await withWaitingJob(refuse);
  expect((await erase(w, identity)).status).toBe(200);
  // Posts to one chat keep their order, so a card would come before this answer.
  await w.as(w.chat.admin)("/help");
  expect(postsWith(w.chat, "needs approval")).toEqual([]);
  expect(await leaks(w)).toBeNull();
});

onPostgres("an erasure beside other transactions", () => {
  /** Holds up whoever needs a conversation, as a long log would hold up an erasure. */
  async function holding(w, where) {
    const client = new pg.Client(w.env.DATABASE_URL);
    await client.connect();
    onTestFinished(() => client.end());
    await client.query(`BEGIN; SELECT 1 FROM conversations WHERE ${where} FOR UPDATE`);
    const sql = `SELECT 1 FROM pg_stat_activity
      WHERE application_name = current_schema() AND wait_event_type = 'Lock'`;
    return {
      blocks: (count) => until(async () => (await rowsOf(w, sql)).length >= count),
      release: () => client.query("ROLLBACK"),
    };
  }

  it("takes a message of hers that a run picks up meanwhile, and its answer", async () => {
    const thinking = latch();
    const script = async ({ said }) => {
      if (said.includes("think")) await thinking;
      return said.includes("heron") ? "So it is heron" : "Noted";
    };
    const w = await memoryWorld({ platforms: ["telegram"], script });
    const [zelda, bob, ops] = [w.chat.user("Zelda"), w.chat.user("Bob"), w.chat.channel("ops")];
    await w.as(zelda)("Hello");
    await settled(w);
    const [{ id }] = await rowsOf(w, "SELECT id FROM conversations");
    w.chat.say(bob, ops, "think", { mention: true });
    await until(() => w.model.requests.length === 2);
    w.chat.say(zelda, ops, "My code word is heron", { mention: true });
    await until(async () => (await rowsOf(w, "SELECT 1 FROM inbox WHERE state = 'waiting'"))[0]);

    const held = await holding(w, `id = '${id}'`);
    const erasing = erase(w, `telegram:${zelda.id}`);
    await held.blocks(1);
    thinking.open();
    await w.chat.sees(ops, "So it is heron");
    await settled(w);
    await held.release();
    expect((await erasing).status).toBe(200);
    expect(await leaks(w)).toBeNull();
    await w.as(bob, ops)("And now?");
    expect(lastPrompt(w.model)).toMatch(/^(?!.*heron).*think/s);
  });

  const endings = {
    "an erasure": ({ w, identity }) => erase(w, identity),
    "her own erasure": ({ w, zelda }) => w.as(zelda)("/forget everything confirm"),
    "a deletion": async ({ w }) => w.api.call("DELETE", `/v1/schedules/${(await listed(w))[0].id}`),
  };

  it.each(Object.keys(endings))("%s ends her job though its approval is decided", async (how) => {
    const job = await withWaitingJob();
    const { w, zelda } = job;
    await w.as(zelda)("/forget everything");
    await settled(w);
    w.model.script(() => "Noted");
    const [{ id, conversation }] = (await w.api.get("/v1/approvals")).approvals;
    const held = await holding(w, `id = '${conversation}'`);
    const deciding = w.api.call("POST", `/v1/approvals/${id}`, { decision: "deny" });
    await held.blocks(1);
    const ending = endings[how](job);
    await held.blocks(2);
    await held.release();
    await Promise.all([deciding, ending]);
    await settled(w);
    expect(await listed(w)).toEqual([]);
    if (how !== "a deletion") expect(await leaks(w)).toBeNull();
  });
});
