import {
  type Address,
  type Cursors,
  clip,
  type Inbound,
  type InboundMessage,
  identityOf,
  reasonOf,
} from "../protocol/index.ts";
import { type Channel, findChannel, moveChannel } from "../store/channels.ts";
import { conversationAt } from "../store/conversations.ts";
import { saveCursors } from "../store/cursors.ts";
import { StoreUnavailable, type Tx } from "../store/db.ts";
import { newId } from "../store/ids.ts";
import { arrive, hasArrived, keyOf } from "../store/inbox.ts";
import { type Act, admit, type Fate } from "./admit.ts";
import type { Hub } from "./hub.ts";
import { retract } from "./retract.ts";
import { revise } from "./revise.ts";
import { placeAt, routeFor } from "./routes.ts";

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
      const text = clip(hub.redactor.redact(item.text), hub.config.limits.messageCharacters);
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

/** Is it new, and is it for us? If not, it is not stored. */
async function takeAct(tx: Tx, hub: Hub, act: Act): Promise<void> {
  const { address, author } = act;
  const channel = await findChannel(tx, address);
  const conversation = channel && (await conversationAt(tx, channel.id, address));
  const addressed = act.type !== "message" || isAddressed(hub, act, channel, conversation);
  if (!addressed && !(conversation && (await isListening(tx, hub, address, conversation)))) return;
  const arrival = { key: keyOf(address, act.id), conversation, identity: identityOf(author) };
  if (await hasArrived(tx, arrival.key)) return;

  const fate = await admit(tx, hub, { act, arrival, channel, addressed });
  if (!fate) return;
  await arrive(tx, arrival, fate);
  if (addressed && (fate.reply || handleOf(act))) await tell(tx, hub, act, fate);
}

function isAddressed(
  hub: Hub,
  { to, address }: InboundMessage,
  channel?: Channel,
  joined?: string,
) {
  if (to === "bot" || (to === "thread" && joined)) return true;
  return (
    to !== "other" &&
    routeFor(hub.config, placeAt(address, channel?.formerId))?.answer === "everything"
  );
}

/** What others say in a thread that the bot has joined is context for its next answer. */
async function isListening(tx: Tx, hub: Hub, address: Address, conversation: string) {
  if (address.thread !== undefined) return true;
  for (const feature of hub.features) if (await feature.listening?.(tx, conversation)) return true;
  return false;
}

/** An act with a handle must be answered, if only with an acknowledgement. */
function handleOf(act: Act): string | undefined {
  return act.type === "message" ? undefined : act.handle;
}

/** Answers the one who acted, in private where the platform can. */
async function tell(tx: Tx, { delivery }: Hub, act: Act, { reply = "", once, quotes }: Fate) {
  const { address, author } = act;
  const handle = handleOf(act);
  await delivery.post(tx, {
    id: handle ? undefined : once,
    to: address,
    text: reply,
    quotes,
    // The reply to an erasure must not store the name again.
    requester: { ...author, name: "" },
    replyTo: act.type === "message" && !address.dm ? act.id : undefined,
    privateTo: handle || !address.dm ? { user: author.id, handle } : undefined,
  });
}
