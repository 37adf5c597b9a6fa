import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { writeCrowd } from "../bench/history.ts";
import { reservePort } from "../bench/ports.ts";
import { until } from "../src/testing/index.ts";
import { inBrowser, openConsole, toolModules } from "./console.support.ts";
import { cli, program } from "./support/program.ts";
import { latch, surroundings } from "./support/world.ts";

const SLOW = { timeout: 20_000 };
const config = {
  toolModules,
  agents: {
    desk: { instructions: "Be brief.", tools: ["find_order", "refund", "stocktake", "remember"] },
    poet: { instructions: "Rhyme." },
  },
};

async function start(options = {}) {
  const around = await surroundings({ config, ...options });
  const hub = await program(around);
  return { ...around, around, hub, api: hub.api, page: await openConsole(hub) };
}

const calling = (name, input, answer) => (asked) =>
  asked.last.role === "tool" ? answer : { calls: [{ name, input }] };

it("serves the console under a strict policy, without a token", async () => {
  const { url } = await program(await surroundings());
  const response = await fetch(url);
  expect(await response.text()).toContain("<title>Partyline</title>");
  const policy = response.headers.get("content-security-policy");
  expect(policy).toContain("default-src 'none'");
  expect(policy).not.toMatch(/unsafe|\*|https?:/);
  const headers = { "if-none-match": response.headers.get("etag") };
  expect((await fetch(url, { headers })).status).toBe(304);
  expect((await fetch(`${url}/cli.js`)).status).toBe(404);
});

inBrowser("signing in", () => {
  it("takes the printed link once, shows what is left to set up, and signs out", async () => {
    const hub = await program(await surroundings({ env: { OPENAI_MODEL: "" } }));
    const [link] = await until(() => /http\S+#code=\S+/.exec(hub.stdout));
    const page = await openConsole(hub, { link });
    await page.sees("Finish setting up");
    await page.sees("TELEGRAM_BOT_TOKEN");
    expect(page.url()).toBe(`${hub.url}/#/`);
    await (await openConsole(hub, { link })).sees("has been used or has expired");

    const secret = await page.evaluate(() => localStorage.getItem("partyline.session"));
    await page.push("Sign out");
    await page.sees("Sign in to Partyline");
    expect((await hub.api.as(secret).call("GET", "/v1/overview")).status).toBe(401);
  });

  it("names the fault of a platform that cannot connect, and keeps the chosen theme", async () => {
    const env = { TELEGRAM_BOT_TOKEN: "123456:not-the-emulators-token" };
    const run = cli(await surroundings({ platforms: ["telegram"], env }), "start");
    const [link, url] = await until(() => /(http\S+)\/#code=\S+/.exec(run.stdout));
    const page = await openConsole({ url }, { link });
    await page.getByRole("article", { name: "Telegram" }).getByText("TELEGRAM_BOT_TOKEN").waitFor();
    await page.push("Theme: system");
    await page.push("Theme: light");
    await page.reload();
    await page.sees("Needs you");
    expect(await page.evaluate(() => getComputedStyle(document.body).colorScheme)).toBe("dark");
  });

  it("says so when the session has ended", async () => {
    const { page, api } = await start();
    const secret = await page.evaluate(() => localStorage.getItem("partyline.session"));
    await api.as(secret).call("DELETE", "/v1/sessions/current");
    await page.sees("Your session has ended.");
  });
});

inBrowser("the chat", () => {
  it("streams the chosen agent's answer, and keeps its place across a reload and a crash", async () => {
    const rest = latch();
    async function* chunks() {
      yield "Roses are **red**, ";
      await rest;
      yield "violets are blue.";
    }
    const { page, hub, around, model } = await start({
      script: () => ({ chunks: chunks() }),
      env: { PARTYLINE_PORT: await reservePort() },
    });
    await page.follow("Chat");
    await page.getByRole("radio", { name: "poet" }).check();
    await page.say("/status");
    await page.getByRole("article").getByText("Partyline").waitFor();
    model.script(() => "Ready.");
    await page.say("Hello");
    await page.sees("Ready.");
    model.script(() => ({ chunks: chunks() }));
    await page.say("A verse");
    await page.locator("strong", { hasText: /^red$/ }).waitFor();
    expect(model.requests.at(-1).prompt).toContain("Rhyme.");

    await page.getByRole("textbox", { name: "Message" }).fill("Half a thought");
    await page.reload();
    await page.sees("A verse");
    expect(await page.getByRole("textbox", { name: "Message" }).inputValue()).toBe(
      "Half a thought",
    );

    await hub.kill();
    await page.sees("The hub cannot be reached. Trying again");
    rest.open();
    await program(around);
    await page.sees("violets are blue.");
    await page.getByText("Trying again").waitFor({ state: "detached" });
    await expect.poll(() => page.getByText("Roses are").count()).toBe(1);
  });

  it("shows a tool's progress, stops a run, and takes an approval", async () => {
    const { page, model } = await start({ script: calling("stocktake", {}) });
    await page.follow("Chat");
    await page.say("Count it all");
    await page.sees("Counting aisle 3");
    await page.push("Stop");
    await page.locator(".badge", { hasText: "Stopped" }).waitFor();

    model.script(calling("refund", { order: "A7", eur: 84 }, "It is paid back."));
    await page.say("Refund A7");
    await page
      .getByRole("article", { name: "Approval of refund" })
      .getByText('"eur": 84')
      .waitFor();
    await page.push("Approve");
    await page.sees("It is paid back.");
    expect(model.requests.at(-1).last.text).toContain("Refunded 84 EUR on A7");
  });

  it("spells out the unseen characters of a call that waits", async () => {
    const { page } = await start({ script: calling("refund", { order: "A\u202e17", eur: 1 }) });
    await page.follow("Chat");
    await page.say("Refund");
    const input = page.getByRole("article", { name: "Approval of refund" }).locator("pre");
    expect(await input.textContent()).toContain(String.raw`"A\u202e17"`);
  });

  it("keeps markup as text, and loads no image", async () => {
    const markup = '<img src=x onerror="alert(1)"><script>alert(2)</script>';
    const links = "[a](javascript:alert(3)) ![b](https://pictures.example/b.png)";
    const { page } = await start({
      script: () => `Said ${markup}\n\n${links}\n\n| x |\n|---|\n| y |`,
    });
    await page.follow("Chat");
    await page.say(`**plain** ${markup}`);
    const log = page.getByRole("log");
    await log.getByRole("cell", { name: "y" }).waitFor();
    await log.getByText(`**plain** ${markup}`).waitFor();
    await log.getByText(`Said ${markup}`).waitFor();
    expect(await log.locator("img, script").count()).toBe(0);
    const targets = await log.locator(".markdown a").evaluateAll((all) => all.map((it) => it.href));
    expect(targets).toEqual(["https://pictures.example/b.png"]);
  });
});

inBrowser("looking into the hub", () => {
  it("answers why it said that in three clicks, then replays and forks the run", async () => {
    const script = calling("find_order", { order: "A7" }, "It has shipped.");
    const { page, chat, model } = await start({ platforms: ["telegram"], script });
    await page.getByRole("article", { name: "Telegram" }).getByText("Receiving").waitFor();
    await page.follow("Conversations");
    await page.sees("No conversations yet");
    const user = chat.user("Wren");
    await chat.ask(user, chat.dm(user), "Where is my parcel?");
    await page.follow("Where is my parcel?");
    await page.follow("Why this answer?");

    const sent = page
      .getByRole("region", { name: "What the model was sent" })
      .locator("[data-role] pre");
    await sent.first().waitFor();
    const asked = model.requests.at(-1).messages;
    expect(await sent.allTextContents()).toEqual(
      asked.map(({ text, calls }) => (calls?.length ? 'find_order({"order":"A7"})' : text)),
    );
    await page.getByRole("region", { name: "Timeline" }).getByText('"shipped"').waitFor();
    await page.sees("Delivered to Telegram");
    await page.follow("Show prompt");
    await page.sees("Call 1 of 2");

    model.script(calling("find_order", { order: "A7" }, "It has left."));
    await page.push("Replay");
    await page.locator("ins", { hasText: "left" }).waitFor();
    await page.locator("del", { hasText: "shipped" }).waitFor();
    await page.push("Fork into a chat");
    await page.say("And now?");
    await page.sees("It has left.");
    expect(model.requests.at(-1).prompt).toContain("Where is my parcel?");
  });

  it("answers why it said nothing in one click, lets a stranger in, and retries", async () => {
    const { page, chat } = await start({ platforms: ["telegram"], closed: true });
    const user = chat.user("Wren");
    await chat.ask(user, chat.dm(user), "Hello?");
    await page.follow("Unanswered");
    await page.getByRole("row", { name: /Sent by a stranger.*Wren/ }).waitFor();
    await page.follow("People");
    await page.push("Let in");
    await chat.sees(chat.dm(user), "An admin has let you in");

    chat.wire.fail("send", { how: "forbidden" });
    chat.say(user, chat.dm(user), "Hello again");
    await page.follow("Unanswered");
    await page.push("Retry");
    await chat.sees(chat.dm(user), "Scripted answer");
    await page.sees("No delivery has failed");

    await page.follow("People");
    await page.getByRole("combobox", { name: "Role of Wren" }).selectOption("blocked");
    await page.follow("Audit trail");
    await page.sees("Set by an admin");
    const saved = page.waitForEvent("download");
    await page.push("Export");
    expect(readFileSync(await (await saved).path(), "utf8")).toContain('"role":"blocked"');
  });

  it("searches what was said, and follows a deletion", async () => {
    const { page, chat } = await start({ platforms: ["slack"], script: () => "Noted." });
    const [wren, ivo] = [chat.user("Wren"), chat.user("Ivo")];
    await chat.ask(ivo, chat.dm(ivo), "The printer jams");
    await chat.ask(wren, chat.dm(wren), "Good morning");
    const said = chat.say(wren, chat.dm(wren), "The kettle leaks");
    await until(() => chat.posts(chat.dm(wren)).length === 2);
    await page.follow("Conversations");
    await page.sees("The printer jams");
    await page.getByRole("searchbox").fill("kettle");
    await page.getByText("The printer jams").waitFor({ state: "detached" });
    await page.follow("Good morning");
    await page.sees("The kettle leaks");
    said.delete();
    await page.sees("Deleted or erased");
    expect(await page.getByText("The kettle leaks").count()).toBe(0);
  });

  it("denies a call, forgets a fact, erases a person and pauses a job", async () => {
    const script = calling("remember", { key: "tea", value: "Likes oolong" }, "Kept.");
    const { page, chat, model, api } = await start({ platforms: ["telegram"], script });
    const user = chat.user("Wren");
    await chat.ask(user, chat.dm(user), "I like oolong");
    model.script((asked) =>
      asked.said.includes("Denied")
        ? "No refund."
        : { calls: [{ name: "refund", input: { order: "A7", eur: 9 } }] },
    );
    chat.say(user, chat.dm(user), "Refund A7");
    await page.follow(/^Approvals/);
    await page.getByRole("textbox", { name: "Reason" }).fill("Too late");
    await page.push("Deny");
    await chat.sees(chat.dm(user), "No refund.");
    expect(model.requests.at(-1).said).toContain("Too late");

    await page.follow("Memory");
    await page.sees("Likes oolong");
    await page.follow(`telegram:${user.id}`);
    await page.push("Forget");
    await page.sees("No fact matches");
    const saved = page.waitForEvent("download");
    await page.push("Export");
    expect(readFileSync(await (await saved).path(), "utf8")).toContain("I like oolong");
    await page.push("Erase");
    await page.sees("Erased:");
    expect(JSON.stringify(await api.get("/v1/conversations"))).not.toContain("oolong");

    await api.call("POST", "/v1/schedules", { when: "0 9 1 1 *", prompt: "Greet the year" });
    await page.follow("Schedules");
    await page.push("Pause");
    await page.sees("Paused");
    await page.push("Delete");
    await page.sees("Nothing is scheduled");
  });

  it("saves an attachment, opens and closes a channel, and charts a week", async () => {
    const { page, chat, api } = await start({ platforms: ["telegram"], closed: true });
    const [wren, ivo, room] = [chat.user("Wren"), chat.user("Ivo"), chat.channel("Shop")];
    await api.call("PUT", `/v1/identities/telegram:${wren.id}/role`, { role: "member" });
    // A short text would be part of the message.
    const list = "Oolong, sencha. ".repeat(5000).trim();
    const files = [{ name: "list.txt", mime: "text/plain", bytes: Buffer.from(list) }];
    await chat.ask(wren, room, "Read this", { mention: true, files });
    await page.follow("Conversations");
    await page.follow("Read this");
    const saved = page.waitForEvent("download");
    await page.push("list.txt");
    expect((await saved).suggestedFilename()).toBe("list.txt");
    expect(readFileSync(await (await saved).path(), "utf8")).toBe(list);

    await page.follow("People");
    await page.push("Open to everyone");
    await page.sees("Close to strangers");
    expect((await chat.ask(ivo, room, "Hi", { mention: true })).text).toContain("Scripted answer");
    await page.push("Close to strangers");
    await page.sees("Known people");
    chat.say(ivo, room, "Again", { mention: true });
    await until(async () => (await api.get("/v1/ignored")).ignored.length === 1);

    await page.follow("Overview");
    await page.getByRole("combobox", { name: "Period" }).selectOption("week");
    await expect.poll(() => page.locator(".traffic .bars > div").count(), SLOW).toBe(28);
    await page.locator(".traffic").getByText("2 runs", { exact: true }).waitFor();
  });

  it("replays a run whose model never answered", async () => {
    const { page, model } = await start({ script: () => ({ status: 400, error: "No" }) });
    await page.follow("Chat");
    await page.say("Hello");
    await page.follow("What happened?");
    model.script(() => "Better");
    await page.push("Replay");
    await page.locator("ins", { hasText: "Better" }).waitFor();
  });

  it("works by keyboard alone, and names what it cannot find", async () => {
    const { page, hub } = await start();
    for (const key of ["Tab", "Tab", "Tab", "Enter"]) await page.keyboard.press(key);
    await page.locator("textarea:focus").waitFor();
    await page.keyboard.type("Hello\n");
    await page.sees("Scripted answer to");
    await page.goto(`${hub.url}/#/runs/run_none`);
    await page.sees("There is no such run.");
    await page.goto(`${hub.url}/#/nowhere`);
    await page.sees("No such page");
  });

  it("shows a page at a time of many conversations, and of a long one", async () => {
    const around = await surroundings({ env: { DATABASE_URL: "" } });
    await writeCrowd(join(around.folder, "data"), { conversations: 120, events: 10_000 });
    const page = await openConsole(await program(around));
    await page.follow("Conversations");
    await page.sees("Where is order A120?");
    expect(await page.getByRole("main").getByRole("listitem").count()).toBe(50);
    await page.follow("Next page");
    await page.sees("Where is order A70?");
    await page.goBack();
    await page.follow("Where is order A120?");
    await page.sees("Where is order A2119?");
    expect(await page.getByRole("article").count()).toBe(80);
    await page.push("Show earlier");
    await page.sees("Where is order A2040?");
  });
});
