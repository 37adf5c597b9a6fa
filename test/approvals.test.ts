import { expect, test } from "vitest";
import { until } from "../src/testing/index.ts";
import { rowsOf, settled } from "./memory.support.ts";
import { calling, never, tool, using } from "./support/tools.ts";
import { PLATFORMS, world } from "./support/world.ts";

const input = { amount: 40, note: "``` **not bold** \u202e" };

async function desk({ approval, ...options } = {}) {
  const refund = tool("refund", () => "refunded", { effect: "write", approval });
  const it = await world({
    platforms: ["telegram"],
    ...using([refund]),
    script: (asked) => {
      if (asked.said.includes("think")) return never();
      if (asked.results.length === 0 && !asked.said.includes("refund me"))
        return `Heard: ${asked.said}`;
      return asked.results.length
        ? calling()(asked)
        : { text: "The lamp broke.", calls: [{ name: "refund", input }] };
    },
    ...options,
  });
  const ana = it.chat.user("Ana");
  return { ...it, refund, ana, dm: it.chat.dm(ana), adminDm: it.chat.dm(it.chat.admin) };
}

test("a member's request goes to the admins with the exact call, and the chat stays usable", async () => {
  const { chat, ana, dm, adminDm, refund, api } = await desk();
  chat.say(ana, dm, "refund me");
  await chat.sees(dm, "to those who can approve it");
  const card = await chat.sees(adminDm, "needs approval");
  expect(JSON.parse(/\{.*\}/s.exec(card.text)[0])).toEqual(input);
  expect(card.text).toMatch(/^refund.*\\u202e.*Asked by Ana.*Why: The lamp broke\./s);
  expect(chat.posts(dm).flatMap(({ buttons }) => buttons)).toEqual([]);
  expect((await chat.ask(ana, dm, "any news?")).text).toContain("any news?");
  expect(refund.ran).toEqual([]);

  chat.click(chat.admin, card, "Approve");
  await chat.sees(dm, "refunded");
  expect(refund.ran).toEqual([input]);
  const lines = (await api.get("/v1/audit.jsonl"))
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  const subject = `telegram:${ana.id}`;
  expect(lines).toMatchObject([
    { action: "approval.requested", actor: "agent:assistant", subject, why: "The lamp broke." },
    { action: "approval.decided", actor: `telegram:${chat.admin.id}`, subject },
    { action: "tool.write", subject, why: "The lamp broke.", detail: { input, outcome: "done" } },
  ]);
});

test.each(PLATFORMS)(
  "a card too long for one %s message shows all before its buttons",
  async (platform) => {
    const words = Array.from({ length: 2000 }, (_, index) => `w${index}x`);
    const script = calling(["refund", { note: words.join(" ") }]);
    const { chat, adminDm, refund } = await desk({ platforms: [platform], script });
    chat.say(chat.admin, adminDm, "refund me");
    const last = await until(() => chat.posts(adminDm).find(({ buttons }) => buttons.length > 0));
    const card = chat.posts(adminDm);
    const wordsIn = (posts) =>
      posts
        .map(({ text }) => text)
        .join("")
        .match(/w\d+x/g);
    expect(card.length).toBeGreaterThan(1);
    expect([wordsIn(card), card.at(-1).id]).toEqual([words, last.id]);

    chat.click(chat.admin, last, "Approve");
    await chat.sees(adminDm, "refunded");
    await chat.sees(adminDm, "Approved by");
    expect(chat.posts(adminDm).flatMap(({ buttons }) => buttons)).toEqual([]);
    expect(wordsIn(chat.posts(adminDm))).toEqual(words);
    expect(refund.ran).toHaveLength(1);
  },
);

test("a click is answered while another turn runs in that chat", async () => {
  const { chat, model, adminDm, refund } = await desk();
  chat.say(chat.admin, adminDm, "refund me");
  const card = await chat.sees(adminDm, "needs approval");
  chat.say(chat.admin, adminDm, "think hard");
  await until(() => model.requests.length === 2);
  chat.click(chat.admin, card, "Approve");
  await chat.sees(adminDm, "Approved by Admin");
  chat.command(chat.admin, adminDm, "/stop");
  await chat.sees(adminDm, "refunded");
  expect(refund.ran).toHaveLength(1);
});

test("/stop with nothing running withdraws the speaker's own request, and nobody else's", async () => {
  const { chat, ana, adminDm, model, refund, api } = await desk();
  const [bob, group] = [chat.user("Bob"), chat.group("team")];
  chat.say(ana, group, "refund me", { mention: true });
  await chat.sees(adminDm, "needs approval");
  chat.command(bob, group, "/stop");
  await chat.sees(group, "Nothing is running.");
  const [{ id }] = (await api.get("/v1/approvals")).approvals;

  chat.command(ana, group, "/stop");
  await chat.sees(group, "It will not run.");
  expect((await chat.sees(adminDm, "Withdrawn")).buttons).toEqual([]);
  expect((await api.call("POST", `/v1/approvals/${id}`, { decision: "approve" })).status).toBe(409);
  expect([refund.ran.length, model.requests.length]).toEqual([0, 1]);
});

test("a run that is stopped asks nobody to approve its calls", async () => {
  const [refund, slow] = [tool("refund", undefined, { effect: "write" }), tool("slow", never)];
  const script = calling(["refund"], ["slow"]);
  const { chat, ana, dm, adminDm, api } = await desk({ ...using([refund, slow]), script });
  const waiting = async () => (await api.get("/v1/approvals")).approvals;
  chat.say(ana, dm, "refund me");
  await until(async () => slow.ran.length === 1 && (await waiting()).length === 1);
  chat.command(ana, dm, "/stop");
  await chat.sees(dm, "Stopped");
  expect(await waiting()).toEqual([]);
  await chat.ask(chat.admin, adminDm, "/help");
  expect(chat.posts(adminDm)).toHaveLength(1);
});

test("a call that is decided before its run ends shows approvers no card", async () => {
  const [refund, slow] = [tool("refund", undefined, { effect: "write" }), tool("slow", never)];
  const script = calling(["refund"], ["slow"]);
  const { chat, ana, dm, adminDm, api } = await desk({ ...using([refund, slow]), script });
  chat.say(ana, dm, "refund me");
  const { id } = await until(async () => (await api.get("/v1/approvals")).approvals[0]);
  expect((await api.call("POST", `/v1/approvals/${id}`, { decision: "deny" })).status).toBe(200);
  await chat.ask(chat.admin, adminDm, "/help");
  expect(chat.posts(adminDm).map(({ text }) => text)).toEqual([expect.stringContaining("/stop")]);
});

test("with no approver, a bystander's click and the requester's own grant nothing", async () => {
  const { chat, ana, refund } = await desk({ env: { PARTYLINE_ADMINS: "" } });
  const group = chat.channel("shop");
  chat.say(ana, group, "refund me", { mention: true });
  const card = await chat.sees(group, "needs approval");
  for (const user of [chat.user("Ben"), ana]) {
    chat.click(user, card, "Approve");
    await until(() =>
      chat.posts().some((post) => post.privateTo === user.id && /not one of/.test(post.text)),
    );
  }
  expect(refund.ran).toEqual([]);
});

test("the requester can be the approver, and then an admin in chat is not", async () => {
  const { chat, ana, refund } = await desk({ approval: "requester" });
  const group = chat.channel("shop");
  chat.say(ana, group, "refund me", { mention: true });
  const card = await chat.sees(group, "needs approval");
  chat.click(chat.admin, card, "Approve");
  await until(() => chat.posts().some(({ text }) => text.includes("not one of")));
  chat.click(ana, card, "Approve");
  await chat.sees(group, "refunded");
  expect(refund.ran).toHaveLength(1);
});

test("named people get the card", async () => {
  const named = [];
  const { chat, ana, dm } = await desk({ approval: named });
  const fay = chat.user("Fay");
  named.push(`telegram:${fay.id}`);
  await chat.ask(fay, chat.dm(fay), "hello");
  chat.say(ana, dm, "refund me");
  chat.click(fay, await chat.sees(chat.dm(fay), "needs approval"), "Deny");
  await chat.sees(dm, /Denied by Fay.*did not run/);
});

test("it is decided through the API, once, and the state shows each step", async () => {
  const { api, refund } = await desk();
  const { secret } = (await api.call("POST", "/v1/tokens", { name: "shop" })).body;
  const shop = api.as(secret);
  const { ask, state, idle, history } = await shop.open();
  await ask("refund me");
  const { approvals, task } = await state();
  expect(approvals).toMatchObject([{ tool: "refund", input }]);
  expect(task.steps).toMatchObject([{ tool: "refund", status: "pending" }]);

  const decide = (as, decision) =>
    as.call("POST", `/v1/approvals/${approvals[0].id}`, { decision });
  expect((await decide(shop, "approve")).status).toBe(403);
  const both = await Promise.all([decide(api, "approve"), decide(api, "approve")]);
  expect(both.map(({ status }) => status).sort()).toEqual([200, 409]);
  await idle();
  expect((await history()).at(-1).content).toContain("refunded");
  expect((await state()).task.steps).toMatchObject([
    { status: "done", input, output: "refunded", ms: expect.any(Number) },
  ]);
  expect(refund.ran).toHaveLength(1);
});

test("it expires, at no model call", async () => {
  const { chat, ana, dm, adminDm, clock, model, refund } = await desk();
  chat.say(ana, dm, "refund me");
  await chat.sees(adminDm, "needs approval");
  await chat.sees(dm, "to those who can approve it");
  clock.advance(24 * 3_600_000);
  await chat.sees(dm, "did not run");
  expect((await chat.sees(adminDm, "Expired")).buttons).toEqual([]);
  expect([refund.ran.length, model.requests.length]).toEqual([0, 1]);
});

test("a card names its decider after retention has dropped the record of its delivery", async () => {
  const refund = tool("refund", undefined, { effect: "write" });
  const it = await desk(using([refund], { retentionDays: 1, limits: { approvalHours: 72 } }));
  const { chat, ana, dm, adminDm, clock } = it;
  chat.say(ana, dm, "refund me");
  const card = await chat.sees(adminDm, "needs approval");
  await settled(it);
  clock.advance(26 * 3_600_000);
  await until(async () => (await rowsOf(it, "SELECT 1 FROM outbox")).length === 0);
  chat.click(chat.admin, card, "Approve");
  expect((await chat.sees(adminDm, "Approved by Admin")).buttons).toEqual([]);
});

test("an approved call is refused if its requester has lost the right meanwhile", async () => {
  const { chat, ana, dm, adminDm, api, refund } = await desk();
  chat.say(ana, dm, "refund me");
  const card = await chat.sees(adminDm, "needs approval");
  await api.call("PUT", `/v1/identities/telegram:${ana.id}/role`, { role: "guest" });
  chat.click(chat.admin, card, "Approve");
  await chat.sees(dm, "forbidden");
  expect(refund.ran).toEqual([]);
});
