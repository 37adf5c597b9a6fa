import {
  type Address,
  clip,
  type InboundClick,
  type InboundCommand,
  type InboundMessage,
  identityOf,
  type Message,
  type Remark,
  type Role,
} from "../protocol/index.ts";
import { runThatPosted } from "../store/answers.ts";
import { type Channel, notePresence, openChannel, setBotTurns } from "../store/channels.ts";
import { openConversation } from "../store/conversations.ts";
import type { Tx } from "../store/db.ts";
import { getIdentity, type Identity, meet } from "../store/identities.ts";
import { type Arrival, keyOf } from "../store/inbox.ts";
import { getRun } from "../store/runs.ts";
import { isAllowedBot, roleIn } from "./access.ts";
import { parseCommand, runCommand } from "./commands.ts";
import type { Hub } from "./hub.ts";
import { claimAdmin, greetStranger } from "./pairing.ts";
import { enqueue } from "./queue.ts";
import { activeAgent, placeAt } from "./routes.ts";

/** An album's photos arrive one by one, with no end marker. */
const ALBUM_MS = 800;
/** Bots that have been quiet this long start a new exchange. */
const BOT_QUIET_MS = 600_000;
const QUOTE_CHARACTERS = 2000;

export type Act = InboundMessage | InboundCommand | InboundClick;

/** A new act that is for the bot, or that it overhears. */
interface Heard {
  act: Act;
  arrival: Arrival & { identity: string };
  channel: Channel | undefined;
  addressed: boolean;
}

/** What became of an act that did not join a queue, and what to tell its author. */
export type Fate = ({ state: "handled" } | { state: "ignored"; reason: string }) & {
  reply?: string;
  /** Of the replies with this id, only the first is sent. */
  once?: string;
  /** The channel whose memory or work the reply may show. */
  quotes?: string[];
};

const handled = (reply: string): Fate => ({ state: "handled", reply });
const ignored = (reason: string, reply?: string): Fate => ({ state: "ignored", reason, reply });

/** May they speak? Is it a command? What is left joins its conversation's queue. */
export async function admit(tx: Tx, hub: Hub, heard: Heard): Promise<Fate | undefined> {
  const { config } = hub;
  const { act, arrival, addressed } = heard;
  const { address, author } = act;
  if (author.bot && !isAllowedBot(config, author)) {
    return ignored("Sent by a bot that is not allowed");
  }
  const standing =
    act.standing === "unknown" ? (await getIdentity(tx, arrival.identity))?.standing : act.standing;
  const identity = await meet(tx, author, standing);
  const role = roleIn(config, author, address, { identity, channel: heard.channel });
  if (act.type === "click") return handled(await answerClick(tx, hub, act, role));

  const said = act.type === "message" ? act.text : act.args;
  if (isPerson(act) && (await claimAdmin(tx, hub, author, said))) {
    return handled("You are now this hub's admin. Send `/help` to see what I can do.");
  }
  if (!role) return turnAway(tx, heard, identity);

  const command = act.type === "command" ? act : addressed && parseCommand(hub, act.text);
  const { messagesPerMinute } = config.budgets;
  const tooMany = role !== "admin" && (identity?.sent ?? 0) > messagesPerMinute;
  if (tooMany && !(command && command.name === "stop")) {
    const notice = `That is over ${messagesPerMinute} messages a minute. Wait a minute, then send it again.`;
    const once = `too many ${arrival.identity} ${Math.floor(tx.now / 60_000)}`;
    return { ...ignored("Sent too many messages in a minute", notice), once };
  }

  const channel =
    heard.channel ?? (await openChannel(tx, address, arrival.identity, act.channelName));
  if (!address.dm) await notePresence(tx, channel.id, arrival.identity);
  if (command) {
    const place = { address, channel: channel.id, conversation: arrival.conversation };
    const reply = await runCommand(tx, hub, command, { ...place, author, role });
    return { ...handled(reply), quotes: [channel.id] };
  }
  return act.type === "message" ? queueMessage(tx, hub, { ...heard, act, channel }) : undefined;
}

const isPerson = ({ standing, author }: Act) => standing !== "anonymous" && !author.bot;

async function turnAway(tx: Tx, { act, addressed }: Heard, identity: Identity | undefined) {
  if (identity?.role === "blocked") return ignored("Sent by someone who is blocked");
  if (act.standing === "unknown") {
    const notice = "I could not check who you are just now. Please send that again in a minute.";
    const reason = "Sent by someone whom the platform could not look up";
    return ignored(reason, identity?.sent === 1 ? notice : undefined);
  }
  const greeting = addressed && isPerson(act) && (await greetStranger(tx, act.author, act.address));
  return ignored("Sent by a stranger", greeting || undefined);
}

/** Counts bots' messages in a row. By channel, since on Slack each may open a new thread. */
async function isEndless(tx: Tx, hub: Hub, channel: Channel, { author }: Act): Promise<boolean> {
  const before = tx.now - channel.botTurnAt > BOT_QUIET_MS ? 0 : channel.botTurns;
  const turns = author.bot ? before + 1 : 0;
  if (turns > 0 || before > 0) await setBotTurns(tx, channel.id, turns);
  return turns > hub.config.limits.botExchanges;
}

async function queueMessage(
  tx: Tx,
  hub: Hub,
  { act, arrival, channel, addressed }: Heard & { act: InboundMessage; channel: Channel },
): Promise<Fate | undefined> {
  const { config, redactor } = hub;
  if (addressed && (await isEndless(tx, hub, channel, act))) {
    return ignored(`Bots have had ${config.limits.botExchanges} answers in a row`);
  }
  const { id, address, author, attachments, forwardedFrom } = act;
  const hasEarlier = (!arrival.conversation && act.hasEarlier) || undefined;
  arrival.conversation ??= await openConversation(tx, {
    channel: channel.id,
    address,
    firstAgent: activeAgent(config, placeAt(address, channel.formerId)),
  });
  const quoted = act.quoted && {
    ...act.quoted,
    text: clip(redactor.redact(act.quoted.text), QUOTE_CHARACTERS),
    answers: await answeredBy(tx, arrival.conversation, address, act.quoted),
  };
  const content = redactor.redact(act.text);
  const message: Message = { id, role: "user", content, author, address, quoted, forwardedFrom };
  const request = { requester: author, address, replyTo: address.dm ? undefined : id };
  const entry = {
    ...arrival,
    conversation: arrival.conversation,
    quotes: quoted && keyOf(address, quoted.id),
    dueAt: act.album ? tx.now + ALBUM_MS : undefined,
  };
  const refusal = await enqueue(
    tx,
    hub,
    entry,
    addressed
      ? { kind: "turn", message, request, attachments, hasEarlier }
      : { kind: "note", message },
  );
  return refusal && ignored(refusal.message, refusal.message);
}

/** Whom a quoted post of the bot's answers, so that only their erasure takes the quote. */
async function answeredBy(tx: Tx, conversation: string, { account }: Address, quoted: Remark) {
  const id = quoted.author.id === account && (await runThatPosted(tx, conversation, quoted.id));
  const run = id ? await getRun(tx, id) : undefined;
  return run && identityOf(run.request.requester);
}

async function answerClick(tx: Tx, hub: Hub, click: InboundClick, role: Role | undefined) {
  for (const feature of hub.features) {
    const answer = await feature.click?.(tx, click, role);
    if (answer !== undefined) return answer;
  }
  return "That button no longer works.";
}
