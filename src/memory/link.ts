import { dmOf } from "../hub/access.ts";
import type { Command, Feature, Services } from "../hub/hub.ts";
import { literal } from "../hub/markup.ts";
import { type Author, identityOf, textOf } from "../protocol/index.ts";
import { identitiesOf } from "../store/audience.ts";
import { audit } from "../store/audit.ts";
import { issueCode, redeemCode } from "../store/codes.ts";
import { dmsOf } from "../store/conversations.ts";
import type { Tx } from "../store/db.ts";
import { cancelLinking, lockPeople, setPending, setPerson, takePending } from "../store/people.ts";
import { dropCopies } from "./copies.ts";

const LINK_MS = 600_000;
const MOST_IDENTITIES = 8;
const CODE = /^\s*([2-9A-Z]{4}-[2-9A-Z]{4})\s*$/i;

/** Joins one person's accounts: a code from the first, sent from the second, and a yes in the first. */
export function linking(services: Services): Required<Pick<Feature, "divert">> & { link: Command } {
  const link: Command = {
    name: "link",
    description: "Join your accounts on several platforms, or `undo` that",
    async run({ tx, args, author, address }) {
      const code = CODE.exec(args)?.[1];
      if (!address.dm) {
        // Others have read it.
        const spent = code && (await redeemCode(tx, "link", code));
        return `${spent ? "That code is void now. " : ""}Send \`/link\` in a DM with me.`;
      }
      const id = identityOf(author);
      if (args.toLowerCase() === "confirm") return confirm(tx, services, id);
      if (args.toLowerCase() === "undo") return undo(tx, services, id);
      if (args) {
        const reply = code && (await present(tx, services, author, code));
        return reply ?? "That code is unknown, used or expired. `/link` gives a new one.";
      }
      await cancelLinking(tx, id);
      const made = await issueCode(tx, {
        kind: "link",
        holder: id,
        address,
        groups: 2,
        lastsMs: LINK_MS,
      });
      return `Within ten minutes, send me \`/link ${made}\` in a DM from your account on another platform. Show it to nobody else.`;
    },
  };

  return {
    link,
    /** A code works without its command too. */
    async divert(tx, _conversation, { message, request }) {
      const code = request.address.dm && message.author && CODE.exec(textOf(message))?.[1];
      const text = code && (await present(tx, services, request.requester, code));
      if (text) await services.delivery.post(tx, { to: request.address, text });
      return Boolean(text);
    },
  };
}

async function present(tx: Tx, { delivery, adapters }: Services, author: Author, code: string) {
  // A token is not a person, and a program must not reach one's memory.
  if (author.bot || !adapters.has(author.platform)) return undefined;
  const issued = await redeemCode(tx, "link", code);
  if (!issued) return undefined;
  const { holder, address } = issued;
  const id = identityOf(author);
  if (address?.platform === author.platform) {
    return "A code is for your account on another platform. This one is void now.";
  }
  await setPending(tx, holder, "link", LINK_MS, id);
  await delivery.post(tx, {
    to: address ?? dmOf(holder),
    quotes: [id],
    text: `${literal(`${author.name} (${id})`)} sent your code. If that is you, send \`/link confirm\`. Both accounts will then share facts, searchable DMs and the daily budget.`,
  });
  return `Now confirm it as ${literal(holder)}. If that account is not yours, send \`/link undo\` at once: it would see what I remember of you.`;
}

async function confirm(tx: Tx, { delivery }: Services, id: string): Promise<string> {
  const other = await takePending(tx, id, "link");
  if (!other) return "No link waits for you to confirm it. `/link` gives a code.";
  const identities = await lockPeople(tx, id, other);
  if (identities.length > MOST_IDENTITIES) {
    return `One person can link ${MOST_IDENTITIES} accounts at most. \`/link undo\` frees one.`;
  }
  await setPerson(tx, identities);
  await audit(tx, {
    action: "person.linked",
    actor: id,
    subject: other,
    why: "Confirmed a link code",
  });
  const text = `Linked: ${literal(identities.join(", "))}. Roles are not shared. \`/link undo\` takes this account out again.`;
  await delivery.post(tx, { to: dmOf(other), text });
  return text;
}

/** Takes one identity out, with the facts and conversations that are its own. */
async function undo(tx: Tx, { delivery }: Services, id: string): Promise<string> {
  const cancelled = await cancelLinking(tx, id);
  await lockPeople(tx, id);
  const [, ...others] = await identitiesOf(tx, id);
  if (others.length === 0)
    return cancelled ? "The link is called off." : "This account is not linked.";
  await setPerson(tx, [id]);
  await setPerson(tx, others);
  for (const conversation of await dmsOf(tx, [id, ...others])) await dropCopies(tx, conversation);
  for (const other of others) {
    await audit(tx, {
      action: "person.unlinked",
      actor: id,
      subject: other,
      why: "Sent /link undo",
    });
    await delivery.post(tx, {
      to: dmOf(other),
      text: `${literal(id)} is no longer linked to you.`,
    });
  }
  return "Unlinked. Each account keeps what was said and remembered on it.";
}
