import {
  type Address,
  type Cursors,
  type Inbound,
  type InboundClick,
  type InboundCommand,
  type InboundMessage,
  identityOf,
  type Message,
  type Role,
  reasonOf,
} from "../protocol/index.ts";
import {
  type Channel,
  findChannel,
  moveChannel,
  notePresence,
  openChannel,
  setBotTurns,
} from "../store/channels.ts";
import { conversationAt, openConversation } from "../store/conversations.ts";
import { saveCursors } from "../store/cursors.ts";
import { StoreUnavailable, type Tx } from "../store/db.ts";
import { meet } from "../store/identities.ts";
import { newId } from "../store/ids.ts";
import { arrive, hasArrived, keyOf } from "../store/inbox.ts";
import { isAllowedBot, roleIn } from "./access.ts";
import { parseCommand, runCommand } from "./commands.ts";
import type { Hub } from "./hub.ts";
import { claimAdmin, greetStranger } from "./pairing.ts";
import { enqueue } from "./queue.ts";
import { retract } from "./retract.ts";
import { revise } from "./revise.ts";
import { activeAgent, routeFor } from "./routes.ts";

/** An album's photos arrive one by one, with no end marker. */
const ALBUM_MS = 800;
/** Bots that have been quiet this long start a new exchange. */
const BOT_QUIET_MS = 600_000;
const QUOTE_CHARACTERS = 2000;

type Act = InboundMessage | InboundCommand | InboundClick;

interface Batch {
  platform: string;
  account: string;
  items: Inbound[];
  cursors?: Cursors;
}

/** Stores what a platform has delivered. Once this resolves, it can be acknowledged. */
export async function receive(hub: Hub, batch: Batch): Promise<void> {
  const { platform, account, items, cursors } = batch;
  try {
    await hub.db.transact(async (tx) => {
      for (const item of items) await takeIn(tx, hub, batch, item);
      if (cursors) await saveCursors(tx, platform, account, cursors);
    });
  } catch (error) {
    if (error instanceof StoreUnavailable || items.every(isSkipped)) throw error;
    // An item that cannot be stored must not hold up the others, or be redelivered for ever.
    if (items.length > 1) {
      for (const item of items) await receive(hub, { platform, account, items: [item] });
      return receive(hub, { ...batch, items: [] });
    }
    hub.log.error({ error, platform }, "Could not take in a message");
    const id = newId("failed", hub.clock.now());
    const reason = hub.redactor.redact(reasonOf(error));
    return receive(hub, { ...batch, items: [{ type: "skipped", id, reason }] });
  }
}

const isSkipped = (item: Inbound) => item.type === "skipped";

async function takeIn(tx: Tx, hub: Hub, { platform, account }: Batch, item: Inbound) {
  switch (item.type) {
    case "skipped": {
      const key = keyOf({ platform, account, channel: "-" }, item.id);
      return void (await arrive(tx, { key }, { state: "ignored", reason: item.reason }));
    }
    case "moved":
      return moveChannel(tx, item.address, item.channel);
    case "edit": {
      const text = hub.redactor.redact(item.text).slice(0, hub.config.limits.messageCharacters);
      return revise(tx, item.address, item.id, text);
    }
    case "delete":
      await retract(tx, item.address, item.id);
      return revise(tx, item.address, item.id, undefined);
    case "message":
    case "command":
    case "click":
      return takeAct(tx, hub, item);
  }
}

/** Is it new? Is it for us? May they speak? Is it a command? */
async function takeAct(tx: Tx, hub: Hub, act: Act): Promise<void> {
  const { config } = hub;
  const { address, author } = act;
  const known = await findChannel(tx, address);
  const conversation = known && (await conversationAt(tx, known.id, address));
  const addressed = act.type !== "message" || isAddressed(hub, act, known, conversation);
  const overheard =
    !addressed && conversation !== undefined && (await isListening(tx, hub, address, conversation));
  const arrival = { key: keyOf(address, act.id), conversation, identity: identityOf(author) };
  if ((!addressed && !overheard) || (await hasArrived(tx, arrival.key))) return;

  const handled = () => arrive(tx, arrival, { state: "handled" });
  async function ignore(reason: string, notice?: string) {
    const first = await arrive(tx, arrival, { state: "ignored", reason });
    if (first && addressed && (notice || handleOf(act))) await tell(tx, hub, act, notice ?? "");
  }

  if (author.bot && !isAllowedBot(config, author))
    return ignore("Sent by a bot that is not allowed");
  const identity = await meet(tx, author, act.standing);
  const role = roleIn(config, author, address, { identity, channel: known });
  if (act.type === "click") {
    if (await handled()) await tell(tx, hub, act, await answerClick(tx, hub, act, role));
    return;
  }
  const said = act.type === "message" ? act.text : act.args;
  const person = act.standing !== "anonymous" && !author.bot;
  if (person && (await claimAdmin(tx, hub, author, said))) {
    await handled();
    return tell(tx, hub, act, "You are now this hub's admin. Send `/help` to see what I can do.");
  }
  if (!role) {
    if (identity?.role === "blocked") return ignore("Sent by someone who is blocked");
    const greeting = addressed && person ? await greetStranger(tx, author, address) : undefined;
    return ignore("Sent by a stranger", greeting);
  }

  const command = act.type === "command" ? act : addressed && parseCommand(hub, act.text);
  const { messagesPerMinute } = config.budgets;
  const excess = role === "admin" ? 0 : (identity?.sent ?? 0) - messagesPerMinute;
  if (excess > 0 && !(command && command.name === "stop")) {
    const notice = `That is over ${messagesPerMinute} messages a minute. Wait a minute, then send it again.`;
    return ignore("Sent too many messages in a minute", excess === 1 ? notice : undefined);
  }

  const channel = known ?? (await openChannel(tx, address, arrival.identity, act.channelName));
  if (!address.dm) await notePresence(tx, channel.id, arrival.identity);
  if (command) {
    if (!(await handled())) return;
    const place = { address, channel: channel.id, conversation };
    const reply = await runCommand(tx, hub, command, { ...place, author, role });
    if (reply || handleOf(act)) await tell(tx, hub, act, reply);
  } else if (act.type === "message") {
    if (addressed && (await isEndless(tx, hub, channel, act))) {
      return ignore(`Bots have had ${config.limits.botExchanges} answers in a row`);
    }
    const firstAgent = activeAgent(config, placeOf(address, channel));
    arrival.conversation ??= await openConversation(tx, {
      channel: channel.id,
      address,
      firstAgent,
    });
    const entry = { ...arrival, conversation: arrival.conversation };
    const refusal = await queueMessage(tx, hub, act, entry, { addressed, isNew: !conversation });
    if (refusal) await ignore(refusal.message, refusal.message);
  }
}

function placeOf({ platform, channel, thread = "" }: Address, known: Channel | undefined) {
  return { platform, platformId: channel, thread, formerId: known?.formerId ?? null };
}

function isAddressed(
  hub: Hub,
  { to, address }: InboundMessage,
  channel?: Channel,
  joined?: string,
) {
  if (to === "bot" || (to === "thread" && joined)) return true;
  return to !== "other" && routeFor(hub.config, placeOf(address, channel))?.answer === "everything";
}

/** What others say in a thread that the bot has joined is context for its next answer. */
async function isListening(tx: Tx, hub: Hub, address: Address, conversation: string) {
  if (address.thread !== undefined) return true;
  for (const feature of hub.features) if (await feature.listening?.(tx, conversation)) return true;
  return false;
}

/** Counts bots' messages in a row. By channel, since on Slack each may open a new thread. */
async function isEndless(tx: Tx, hub: Hub, channel: Channel, { author }: Act): Promise<boolean> {
  const before = tx.now - channel.botTurnAt > BOT_QUIET_MS ? 0 : channel.botTurns;
  const turns = author.bot ? before + 1 : 0;
  if (turns > 0 || before > 0) await setBotTurns(tx, channel.id, turns);
  return turns > hub.config.limits.botExchanges;
}

function queueMessage(
  tx: Tx,
  hub: Hub,
  act: InboundMessage,
  arrival: { key: string; conversation: string; identity: string },
  { addressed, isNew }: { addressed: boolean; isNew: boolean },
) {
  const { id, address, author, attachments } = act;
  const { redact } = hub.redactor;
  const quoted = act.quoted && {
    ...act.quoted,
    text: redact(act.quoted.text).slice(0, QUOTE_CHARACTERS),
  };
  const message: Message = { id, role: "user", content: redact(act.text), author, address, quoted };
  const entry = {
    ...arrival,
    quotes: quoted && keyOf(address, quoted.id),
    dueAt: act.album ? tx.now + ALBUM_MS : undefined,
  };
  if (!addressed) return enqueue(tx, hub, entry, { kind: "note", message });
  const request = { requester: author, address, replyTo: address.dm ? undefined : id };
  const hasEarlier = (isNew && act.hasEarlier) || undefined;
  return enqueue(tx, hub, entry, { kind: "turn", message, request, attachments, hasEarlier });
}

async function answerClick(tx: Tx, hub: Hub, click: InboundClick, role: Role | undefined) {
  for (const feature of hub.features) {
    const answer = await feature.click?.(tx, click, role);
    if (answer !== undefined) return answer;
  }
  return "That button no longer works.";
}

/** An act with a handle must be answered, if only with an acknowledgement. */
function handleOf(act: Act): string | undefined {
  return act.type === "message" ? undefined : act.handle;
}

/** Answers the one who acted, in private where the platform can. */
async function tell(tx: Tx, { delivery }: Hub, act: Act, text: string): Promise<void> {
  const { address, author } = act;
  const handle = handleOf(act);
  await delivery.post(tx, {
    to: address,
    text,
    requester: author,
    replyTo: act.type === "message" && !address.dm ? act.id : undefined,
    privateTo: handle || !address.dm ? { user: author.id, handle } : undefined,
  });
}
