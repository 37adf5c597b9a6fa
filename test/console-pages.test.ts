import { join } from "node:path";
import { expect, it } from "vitest";
import { until } from "../src/testing/index.ts";
import { inBrowser, openConsole, toolModules } from "./console.support.ts";
import { program } from "./support/program.ts";
import { PLATFORMS, surroundings, world } from "./support/world.ts";

/** Names a folder to leave a screenshot of every page in. All people and data are made up. */
const SHOTS = process.env.CONSOLE_SHOTS;
const HOUR = 3_600_000;
/** Pictures need a month of history for their charts. */
const HOURS = SHOTS ? 30 * 24 : 2;

const config = {
  toolModules,
  models: { default: { price: { input: 2.5, output: 10 } } },
  agents: {
    triage: {
      description: "Answers first, and passes billing on",
      instructions:
        "You are the help desk of a tea shop. Answer briefly. Hand billing questions over.",
      handoffs: ["billing"],
    },
    billing: {
      description: "Invoices and refunds",
      instructions: "You look after invoices. Check the order before you promise anything.",
      tools: ["find_order", "refund"],
    },
  },
};

const ANSWERS = {
  "When does the spring catalogue go out?": "On **12 March**, with a reminder a week later.",
  "How do I rotate the staging keys?":
    "1. Make new keys\n2. Deploy\n3. Revoke the old ones\n\n```sh\nkeys rotate --env staging\n```",
  "Do you ship to Iceland?": "Yes. It takes five to seven working days.",
  "Summarise yesterday's incident": "Checkout was slow for 14 minutes, because a cache was cold.",
  [`What does ${"averyverylongword".repeat(12)} mean?`]: "مرحبا! これは造語です。",
};
const COMPLAINT = "I was charged twice for order A1042. Can you check?";
const TABLE =
  "| Charge | Amount | State |\n|---|---|---|\n| First | 84 EUR | Settled |\n| Second | 84 EUR | **Duplicate** |";

function script({ said, tools, last, prompt }) {
  const usage = { input: 600 + prompt.length, output: 70 };
  const call = (name, input, text) => ({ text, calls: [{ name, input }], usage });
  if (said.includes("break")) return { status: 400, error: "This model is not available to you." };
  if (said.includes("Please refund"))
    return call(
      "refund",
      { order: "A1042", eur: 84 },
      "I will ask for the second charge to be paid back.",
    );
  if (said.includes("charged twice")) {
    if (!tools.includes("refund"))
      return call("handoff", { to: "billing", reason: "A double charge" });
    if (!last.text.includes("charges")) return call("find_order", { order: "A1042" });
    return {
      text: `You are right: order \`A1042\` was charged twice.\n\n${TABLE}\n\nShall I refund the duplicate?`,
      usage,
    };
  }
  const [, key, value] = /Remember (\S+): (.*)/.exec(said) ?? [];
  if (key && last.role !== "tool") return call("remember", { key, value });
  const known = Object.keys(ANSWERS).find((question) => said.includes(question));
  return { text: ANSWERS[known] ?? "Noted.", usage };
}

/** Runs at an office's hours, up to now. */
async function history({ api, clock, model }, end) {
  for (let n = 0; clock.now() < end - HOUR / 2; n++) {
    const hoursLeft = (end - clock.now()) / HOUR;
    const chat = await api.open("triage", { user: "shop" });
    model.script((asked) => {
      clock.advance(700 + ((n * 7919) % 23) ** 2 * 5);
      return script(asked);
    });
    await chat.ask(n % 29 === 28 ? "Will this break?" : Object.keys(ANSWERS)[n % 4]);
    const rate = 5 + 4 * Math.sin(hoursLeft / 3.5) + 0.6 * Math.sin(n);
    const gap =
      hoursLeft > 27 ? (3 + Math.sin(hoursLeft / 27)) * (0.4 + hoursLeft / 720) : 1 / rate;
    clock.advance(Math.round(Math.min(gap, hoursLeft - 0.4) * HOUR));
  }
}

async function busyHub() {
  const now = Date.now();
  const around = await world({
    platforms: PLATFORMS,
    closed: true,
    config,
    now: now - HOURS * HOUR,
  });
  await history(around, now);
  await around.stop();
  const { slack, discord, telegram, model } = around;
  model.script(script);
  const [wren, ivo, tam] = [
    slack.user("Wren Ashby"),
    telegram.user("Ivo Marsh"),
    discord.user("Tam"),
  ];
  around.env.PARTYLINE_ADMINS = `slack:${wren.id}`;
  around.env.PARTYLINE_ALLOW = `telegram:${ivo.id},discord:${tam.id}`;
  const hub = await program(around);
  const { api } = hub;
  const [questions, mention] = [Object.keys(ANSWERS), { mention: true }];
  const stranger = telegram.user("Noor Quill");
  await telegram.ask(stranger, telegram.dm(stranger), "Hello?");
  await discord.ask(tam, discord.dm(tam), questions[4]);
  await discord.ask(tam, discord.channel("lounge"), "Will this break?", mention);
  await slack.ask(wren, slack.dm(wren), "Remember hours: Works until 3 pm on Fridays");
  await slack.ask(
    wren,
    slack.channel("ops"),
    "Remember freeze: No deploys after Thursday noon",
    mention,
  );
  await slack.ask(wren, slack.channel("platform"), questions[1], mention);
  telegram.wire.fail("send", { how: "forbidden" });
  telegram.say(ivo, telegram.channel("Wholesale"), questions[2], mention);
  await until(async () => (await api.get("/v1/deliveries")).deliveries[0]);
  const own = await api.open("triage");
  await own.ask(questions[1]);
  await api.call("POST", "/v1/schedules", {
    when: "0 9 * * 1-5",
    prompt: "Sum up the open tickets",
    owner: `slack:${wren.id}`,
  });
  await api.call("POST", "/v1/schedules", {
    when: "30 17 * * 5",
    prompt: "List this week's refunds",
    agent: "billing",
  });
  telegram.say(ivo, telegram.dm(ivo), COMPLAINT);
  await telegram.sees(telegram.dm(ivo), "Shall I refund");
  const [run] = (await api.get("/v1/runs")).runs;
  telegram.say(ivo, telegram.dm(ivo), "Please refund it.");
  await until(async () => (await api.get("/v1/approvals")).approvals[0]);
  return { hub, run, own };
}

const LOOKS = {
  light: {},
  "phone-dark": {
    colorScheme: "dark",
    viewport: { width: 375, height: 760 },
    isMobile: true,
    hasTouch: true,
  },
  ...(SHOTS && {
    dark: { colorScheme: "dark" },
    "phone-light": { viewport: { width: 375, height: 760 }, isMobile: true, hasTouch: true },
  }),
};

const shoot = (page, name) => SHOTS && page.screenshot({ path: join(SHOTS, `${name}.png`) });

/** Opens each page, which must show its text, fit the window's width and have the look's colours. */
async function tour(hub, scene, pages) {
  for (const [look, options] of Object.entries(LOOKS)) {
    const page = await openConsole(hub, options);
    for (const [index, [path, text]] of Object.entries(pages).entries()) {
      await page.goto(`${hub.url}/#/${path}`);
      await page.sees(text);
      await until(async () => (await page.locator(".loading").count()) === 0);
      const { wide, background } = await page.evaluate(() => ({
        wide: [...document.querySelectorAll("html, main, .scroller")].some(
          (it) => it.scrollWidth > it.clientWidth,
        ),
        background: getComputedStyle(document.documentElement).backgroundColor,
      }));
      await shoot(page, `${scene}-${look}-${String(index).padStart(2, "0")}`);
      expect(await page.locator(".offline").count()).toBe(0);
      expect.soft(wide, `${path} is too wide in ${look}`).toBe(false);
      expect(Number(/\d+/.exec(background)) < 128).toBe(look.includes("dark"));
    }
    if (options.isMobile) await page.push("Menu");
    await page.follow("Overview");
    await page.sees("Running now");
    if (options.isMobile) await page.push("Menu");
    await page.push("Sign out");
    await page.sees("Sign in to Partyline");
    await shoot(page, `${scene}-${look}-sign-in`);
    await page.close();
  }
}

inBrowser("every page", { timeout: 300_000 }, () => {
  it("shows a busy hub, light and dark, on a desktop and on a phone", async () => {
    const { hub, run, own } = await busyHub();
    await tour(hub, "busy", {
      "": "Traffic",
      chat: "Your chats",
      [`chat/${own.id}`]: "keys rotate",
      conversations: COMPLAINT,
      [`conversations/${run.conversation}`]: "needs approval",
      runs: "Ivo Marsh",
      [`runs/${run.id}`]: "triage handed over to billing",
      unanswered: "Sent by a stranger",
      approvals: "needs approval",
      people: "Noor Quill",
      memory: "No deploys after Thursday noon",
      schedules: "Sum up the open tickets",
      audit: "Signed in to the console",
    });
  });

  it("says what will appear on a new install", async () => {
    await tour(await program(await surroundings()), "new", {
      "": "Finish setting up",
      chat: "assistant",
      conversations: "No conversations yet",
      runs: "No runs yet",
      unanswered: "No message has been ignored",
      approvals: "Nothing waits for approval",
      people: "Nobody has written yet",
      memory: "Nothing is remembered yet",
      schedules: "Nothing is scheduled",
      "conversations/conv_none": "There is no such conversation.",
    });
  });
});
