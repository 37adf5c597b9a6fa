// `npm run demo`: a real hub between emulated platforms and a scripted model. It needs no keys.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createHub, loadConfig } from "partyline";
import {
  type Emulator,
  type Place,
  type Seen,
  startDiscord,
  startModel,
  startSlack,
  startTelegram,
  type User,
  until,
} from "partyline/testing";
import { COMPLAINT, CONFIRMATION, script, setScene } from "./support-desk/story.ts";

const model = await startModel(script);
const [slack, discord, telegram] = await Promise.all([
  startSlack(),
  startDiscord(),
  startTelegram(),
]);
const chats = [slack, discord, telegram];
const { ana, maya, omar, billing, onCall, env } = setScene(slack, telegram);
const channelNames = new Map([
  [billing.channel, "#billing"],
  [onCall.channel, "#on-call"],
]);
const printed = new Set<string>();
let heading = "";

function print(chat: Emulator, place: Place, who: string, text: string) {
  const where = `${chat.platform}, ${channelNames.get(place.channel) ?? "DM"}`;
  if (where !== heading) console.log(`\n  [${where}]`);
  heading = where;
  console.log(`  ${who.padStart(8)} │ ${text.trim().replace(/\n+/g, `\n${" ".repeat(11)}│ `)}`);
}

function say(chat: Emulator, user: User, place: Place, text: string, mention = false) {
  print(chat, place, user.name, mention ? `@bot ${text}` : text);
  chat.say(user, place, text, { mention });
}

/** Waits for a post with these words, and prints its place's new posts up to that one. */
async function hear(chat: Emulator, { channel }: Place, words: string): Promise<Seen> {
  const posts = () => chat.posts().filter((it) => it.place.channel === channel && !it.streaming);
  const found = await until(() => posts().find(({ text }) => text.includes(words)));
  for (const { id, place, speaker = "bot", text, buttons } of posts()) {
    const key = `${channel} ${id}`;
    const labels = buttons.map((label) => `[${label}]`).join(" ");
    if (!printed.has(key)) print(chat, place, speaker, `${text}\n${labels}`);
    printed.add(key);
    if (id === found.id) break;
  }
  return found;
}

async function greetEverywhere() {
  for (const chat of chats) {
    const sam = chat.user("Sam");
    say(chat, sam, chat.dm(sam), "Hello!");
    await hear(chat, chat.dm(sam), "that you use.");
  }
}

async function followOneRequest() {
  say(telegram, ana, telegram.dm(ana), COMPLAINT);
  await hear(telegram, telegram.dm(ana), "The outcome will come back here");

  const card = await hear(slack, billing, "needs approval");
  await hear(slack, billing, "once they decide");
  print(slack, billing, maya.name, "(clicks Approve)");
  slack.click(maya, card, "Approve");
  await hear(slack, billing, "called in");

  const call = await hear(slack, onCall, "Can you confirm");
  const thread = { ...onCall, thread: call.id };
  say(slack, omar, thread, CONFIRMATION);
  await hear(slack, billing, CONFIRMATION);
  say(slack, omar, thread, "/resume", true);
  const outcome = await hear(slack, billing, "Send this outcome");
  print(slack, billing, maya.name, "(clicks Send)");
  slack.click(maya, outcome, "Send");

  await hear(telegram, telegram.dm(ana), "back to you.");
}

console.log("Partyline demo. The hub is real. Slack, Discord and Telegram are EMULATED on this");
console.log("machine, and the model is SCRIPTED (examples/support-desk/story.ts).");

const folder = mkdtempSync(join(tmpdir(), "partyline-demo-"));
const variables = Object.assign({ ...env, ...model.env }, ...chats.map((chat) => chat.env), {
  PARTYLINE_ALLOW: "discord:*,telegram:*",
  PARTYLINE_DATA_DIR: folder,
  PARTYLINE_PORT: "0",
  PARTYLINE_LOG_LEVEL: "error",
});
const hub = await createHub({ config: await loadConfig({ env: variables, cwd: folder }) });
try {
  await until(() => hub.health().every(({ state }) => state === "up"));
  console.log("\n1. One agent on three platforms");
  await greetEverywhere();
  console.log(
    "\n2. A support desk: from a DM to a team's channel, an approval, a person, and back",
  );
  heading = "";
  await followOneRequest();
  console.log(`\nThat took ${model.requests.length} calls of the scripted model.`);
} finally {
  await hub.stop();
  await Promise.all([model, ...chats].map((server) => server.close()));
  rmSync(folder, { recursive: true, force: true });
}
