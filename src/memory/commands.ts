import { localDay } from "../agent/time.ts";
import type { Command, Invocation } from "../hub/hub.ts";
import { literal } from "../hub/markup.ts";
import { identityOf } from "../protocol/index.ts";
import { audienceOf } from "../store/audience.ts";
import { dropFacts, factsFor } from "../store/facts.ts";
import { getIdentity } from "../store/identities.ts";
import { isPending, setPending, takePending } from "../store/people.ts";
import { current } from "./blocks.ts";
import { erase } from "./erase.ts";
import { keyOf, noteForgotten } from "./facts.ts";

const PAGE = 25;
const CONFIRM_MS = 300_000;
/** An erasure reads the whole store, so nobody may keep the hub busy with them. */
const BETWEEN_ERASURES_MS = 3_600_000;
const ORIGINS = { told: "noted for", tool: "from a tool result for", summary: "from a chat with" };

function audienceAt({ tx, conversation, channel, address, author }: Invocation) {
  const { thread = "", privateThread, dm } = address;
  const dmWith = dm ? identityOf(author) : null;
  const place = { channel, thread, privateThread: Number(privateThread === true), dmWith };
  return audienceOf(tx, conversation ?? place);
}

export const list: Command = {
  name: "memory",
  description: "What I keep about you, or about this channel",
  async run(invocation) {
    const { tx, hub, args, address, conversation } = invocation;
    const { timezone, retentionDays } = hub.config;
    const audience = await audienceAt(invocation);
    const facts = current(await factsFor(tx, audience));
    const page = /^[1-9]\d*$/.test(args) ? Number(args) : 1;
    const lines = facts.slice((page - 1) * PAGE, page * PAGE).map((fact) => {
      const who = fact.identity === "hub" ? "several people" : fact.identity;
      const source = `${ORIGINS[fact.origin]} ${who}, ${localDay(fact.at, timezone)}`;
      return `- **${literal(fact.key)}**: ${literal(`${fact.value} (${source})`)}`;
    });
    const whom = address.dm ? "you" : "this channel";
    const period = retentionDays ? ` for ${retentionDays} days` : "";
    return [
      facts.length > 0 ? `Facts about ${whom}:` : `I keep no facts about ${whom}.`,
      lines.join("\n"),
      facts.length > page * PAGE && `Send \`/memory ${page + 1}\` for more.`,
      conversation?.summary && `This conversation so far: ${literal(conversation.summary)}`,
      audience.keeps.length > 1 && `Linked: ${literal(audience.keeps.join(", "))}.`,
      `I also keep what is said to me${period}, and can search it from here. \`/forget KEY\` drops a fact, and \`/forget everything\` erases all that is yours.`,
    ]
      .filter(Boolean)
      .join("\n\n");
  },
};

export const forget: Command = {
  name: "forget",
  description: "Drop a fact by its key, or erase `everything` of yours",
  async run(invocation) {
    const { tx, args } = invocation;
    const key = keyOf(args);
    if (!key) return "Send `/forget KEY` with a key from `/memory`, or `/forget everything`.";
    if (key === "everything_confirm") return confirmErasure(invocation);
    const dropped = await dropFacts(tx, await audienceAt(invocation), key);
    await noteForgotten(tx, dropped);
    if (dropped.length > 0) return `Forgotten: ${literal(key)}.`;
    if (["everything", "all", "me"].includes(key)) return offerErasure(invocation);
    return "No fact here has that key. `/memory` lists them.";
  },
};

async function offerErasure({ tx, author, role }: Invocation): Promise<string> {
  const id = identityOf(author);
  if ((await getIdentity(tx, id))?.standing === "anonymous") {
    return "Several people can write under this name. Send that from your own account.";
  }
  if (role !== "admin" && (await isPending(tx, id, "erased"))) {
    return "Your data was erased less than an hour ago. Try again later, or ask an admin.";
  }
  await setPending(tx, id, "erase", CONFIRM_MS);
  return "This erases your messages, my answers to them and your facts, everywhere and on your linked accounts too. It cannot be undone. To go ahead, send `/forget everything confirm` within five minutes.";
}

async function confirmErasure(invocation: Invocation): Promise<string> {
  const { tx, hub, author } = invocation;
  const id = identityOf(author);
  if ((await takePending(tx, id, "erase")) === undefined) return offerErasure(invocation);
  for (const erased of await erase(tx, hub, id, id)) {
    await setPending(tx, erased, "erased", BETWEEN_ERASURES_MS);
  }
  return "Erased. The chat platform keeps its own copy of our messages, which you can delete there.";
}
