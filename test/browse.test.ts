import { describe, expect, it } from "vitest";
import { until } from "../src/testing/index.ts";
import { latch, world } from "./support/world.ts";

async function everyPage(api, path, name) {
  const rows = [];
  let next;
  do {
    const page = await api.get(next ? `${path}&before=${encodeURIComponent(next)}` : path);
    expect(page[name].length).toBeGreaterThan(0);
    rows.push(...page[name]);
    next = page.next;
  } while (next);
  return rows;
}

describe("listing conversations", () => {
  it("puts the latest activity first, and pages without gaps or repeats", async () => {
    const { api, clock } = await world();
    const chats = await Promise.all([1, 2, 3, 4, 5, 6].map(() => api.open()));
    clock.advance(1000);
    await chats[1].ask("Where   is\nmy parcel?");
    const listed = await everyPage(api, "/v1/conversations?limit=2", "conversations");
    expect(listed.map(({ id }) => id).sort()).toEqual(chats.map(({ id }) => id).sort());
    expect(listed[0]).toMatchObject({
      id: chats[1].id,
      title: "Where is my parcel?",
      last: { speaker: "assistant" },
      ending: "answered",
      mine: true,
    });
    expect(await api.get(`/v1/conversations/${chats[1].id}`)).toEqual(listed[0]);
  });

  it("filters by platform, owner and running, and searches names", async () => {
    const { api, chat, model } = await world({ platforms: ["telegram"] });
    const user = chat.user("Wren 100%");
    await chat.ask(user, chat.dm(user), "Hello");
    const held = latch();
    model.script(() => held);
    const own = await api.open();
    await own.send("Think");
    await until(async () => (await own.state()).run);
    const names = async (query) =>
      (await api.get(`/v1/conversations?${query}`)).conversations.map((it) => it.channelName);
    expect(await names("platform=telegram")).toEqual(["Wren 100%"]);
    expect(await names("running=true")).toEqual(["Admin"]);
    expect(await names("mine=true")).toEqual(["Admin"]);
    expect(await names("q=wREN")).toEqual(["Wren 100%"]);
    expect(await names("q=%25")).toEqual(["Wren 100%"]);
    expect(await names(`q=${own.id}`)).toEqual(["Admin"]);
    held.open("Done");
  });

  it("pages a log backwards, and lists runs", async () => {
    const { api } = await world();
    const [chat, other] = [await api.open(), await api.open()];
    for (const text of ["One", "Two", "Three"]) await chat.ask(text);
    await other.ask("Four");
    const path = `/v1/conversations/${chat.id}/events?limit=4`;
    const { version } = await chat.state();
    expect((await api.get(path)).events.at(-1).seq).toBe(version);
    const seqs = (await everyPage(api, path, "events")).map(({ seq }) => seq);
    expect(seqs.sort((a, b) => a - b)).toEqual(Array.from({ length: version }, (_, n) => n + 1));

    const runs = await everyPage(api, "/v1/runs?limit=2", "runs");
    expect(runs.map((run) => run.conversation)).toEqual([other.id, chat.id, chat.id, chat.id]);
    expect(runs[0]).toMatchObject({ agent: "assistant", ending: "answered" });
    expect(runs[0].usage.input).toBeGreaterThan(0);
    expect(await everyPage(api, `/v1/runs?conversation=${chat.id}&limit=2`, "runs")).toEqual(
      runs.slice(1),
    );
  });

  it("ends the paging where retention has cut a log off", async () => {
    const { api, clock } = await world({ config: { retentionDays: 2 } });
    const chat = await api.open();
    await chat.ask("Old");
    const { version: cut } = await chat.state();
    clock.advance(1.5 * 86_400_000);
    await chat.ask("New");
    clock.advance(86_400_000);
    await until(async () => (await chat.history()).length === 2);
    const events = await everyPage(api, `/v1/conversations/${chat.id}/events?limit=3`, "events");
    expect(events.map(({ seq }) => seq - cut).sort()).toEqual([1, 2, 3, 4, 5]);
  });

  it("streams which conversations change", async () => {
    const { api } = await world();
    const stream = await api.listen("/v1/changes");
    const chat = await api.open();
    await chat.ask("Hello");
    const { type, data } = await until(() => stream.events[0]);
    expect([type, data]).toEqual(["changed", { conversations: [chat.id], more: false }]);
  });

  it("shows a member's token only its own conversations, and refuses bad queries", async () => {
    const { api } = await world();
    const admins = await api.open();
    const member = api.as((await api.call("POST", "/v1/tokens", { name: "App" })).body.secret);
    const own = await member.open();
    const status = async (who, path) => (await who.call("GET", `/v1/${path}`)).status;
    for (const list of "conversations runs identities channels ignored deliveries overview changes".split(
      " ",
    ))
      expect(await status(member, list), list).toBe(403);
    expect((await member.call("POST", "/v1/sign-in-links")).status).toBe(403);
    for (const part of ["", "/events"]) {
      expect(await status(member, `conversations/${admins.id}${part}`)).toBe(404);
      expect(await status(member, `conversations/${own.id}${part}`)).toBe(200);
    }
    for (const query of ["before=soon", "limit=0", "limit=9999", "q=%00", "running=perhaps"])
      expect(await status(api, `conversations?${query}`), query).toBe(400);
  });
});

describe("why it said nothing", () => {
  it("lists ignored messages with their reasons, and who sent them", async () => {
    const { api, chat } = await world({ platforms: ["telegram"], closed: true });
    const user = chat.user("Wren");
    await chat.ask(user, chat.dm(user), "A secret plan");
    const identity = `telegram:${user.id}`;
    const { ignored } = await api.get("/v1/ignored");
    expect(ignored).toMatchObject([
      { reason: "Sent by a stranger", platform: "telegram", identity, name: "Wren" },
    ]);
    const people = async () => (await api.get("/v1/identities?q=wren")).identities;
    expect(await people()).toMatchObject([{ id: identity, role: "stranger", source: "default" }]);
    await api.call("PUT", `/v1/identities/${identity}/role`, { role: "guest" });
    expect(await people()).toMatchObject([{ role: "guest", source: "admin" }]);
  });

  it("lists a failed delivery, and sends it on a retry", async () => {
    const { api, chat } = await world({ platforms: ["telegram"] });
    const place = chat.channel("Support");
    chat.wire.fail("send", { how: "forbidden" });
    chat.say(chat.admin, place, "Hello", { mention: true });
    const failed = await until(async () => (await api.get("/v1/deliveries")).deliveries[0]);
    expect((await api.get("/v1/overview")).waiting.undelivered).toBe(1);
    expect((await api.call("POST", `/v1/deliveries/${failed.id}/retry`)).status).toBe(202);
    await chat.sees(place, "Scripted answer");
    await expect
      .poll(async () => (await api.get(`/v1/deliveries?run=${failed.run}`)).deliveries)
      .toMatchObject([{ state: "delivered" }]);
    expect((await api.call("POST", `/v1/deliveries/${failed.id}/retry`)).status).toBe(404);
    expect((await api.get("/v1/channels?dm=false")).channels).toMatchObject([
      { name: "Support", agent: "assistant", allowed: true, admitted: false },
    ]);
  });
});

describe("the overview", () => {
  it("says what is left to set up, and counts runs in their own hours", async () => {
    const { api, clock, model } = await world({ now: Date.parse("2030-03-04T10:30:00Z") });
    const left = async () =>
      (await api.get("/v1/overview")).setup.filter((it) => !it.done).map((it) => it.step);
    expect(await left()).toEqual(["platform", "admin", "answer"]);
    const chat = await api.open();
    await chat.ask("One");
    clock.advance(3_600_000);
    await chat.ask("Two");
    model.script(() => ({ status: 400 }));
    await chat.ask("Three");
    expect(await left()).toEqual(["platform", "admin"]);
    const { traffic, spend } = await api.get("/v1/overview?range=day");
    expect(traffic.slice(-3)).toMatchObject([
      { runs: 0, medianMs: null },
      { runs: 1, failed: 0, medianMs: expect.any(Number) },
      { at: Date.parse("2030-03-04T11:00:00Z"), runs: 2, failed: 1 },
    ]);
    const [used] = (await api.get("/v1/usage?by=day")).usage;
    expect(spend.at(-1)).toEqual({ day: "2030-03-04", tokens: used.tokens, cost: 0 });
  });
});

describe("signing in", () => {
  const codeOf = (link) => link.split("#code=")[1];
  const exchange = (api, link) => api.as(codeOf(link)).call("POST", "/v1/sessions");
  const works = async (api, secret) =>
    (await api.as(secret).call("GET", "/v1/overview")).status === 200;

  it("takes a link once, within an hour, and for nothing else", async () => {
    const { api, hub, clock } = await world();
    const [link, late] = [await hub.signInLink(), await hub.signInLink()];
    expect(await works(api, codeOf(link))).toBe(false);
    const tries = await Promise.all([exchange(api, link), exchange(api, link)]);
    expect(tries.map(({ status }) => status).sort()).toEqual([201, 401]);
    const { secret } = tries.find(({ status }) => status === 201).body;
    expect((await api.as(secret).call("POST", "/v1/sessions")).status).toBe(401);
    clock.advance(3_600_001);
    expect((await exchange(api, late)).status).toBe(401);
  });

  it("keeps a session across a restart, for a week", async () => {
    const it = await world();
    const { secret } = (await exchange(it.api, await it.hub.signInLink())).body;
    await it.restart();
    expect(await works(it.api, secret)).toBe(true);
    const stream = await it.api.as(secret).listen("/v1/changes");
    it.clock.advance(7 * 86_400_000);
    expect(await works(it.api, secret)).toBe(false);
    it.clock.advance(15_000);
    await stream.ended;
  });

  it("ends one session and its streams at sign-out", async () => {
    const { api, hub } = await world();
    const one = (await exchange(api, await hub.signInLink())).body.secret;
    const other = (await exchange(api, await hub.signInLink())).body.secret;
    const stream = await api.as(one).listen("/v1/changes");
    await api.as(one).call("DELETE", "/v1/sessions/current");
    await stream.ended;
    expect([await works(api, one), await works(api, other)]).toEqual([false, true]);
  });

  it("ends a session with the token that made its link", async () => {
    const it = await world();
    const made = (await it.api.call("POST", "/v1/tokens", { name: "Ops", role: "admin" })).body;
    const { path } = (await it.api.as(made.secret).call("POST", "/v1/sign-in-links")).body;
    const { secret } = (await exchange(it.api, path)).body;
    expect(await works(it.api, secret)).toBe(true);
    await it.api.call("DELETE", `/v1/tokens/${made.id}`);
    expect(await works(it.api, secret)).toBe(false);

    const own = (await exchange(it.api, await it.hub.signInLink())).body.secret;
    it.env.PARTYLINE_TOKEN = "another-admin-token-77aa";
    await it.restart();
    expect(await works(it.api, own)).toBe(false);
  });
});
