import { inputOf } from "../agent/guards.ts";
import { localTime } from "../agent/time.ts";
import { identityOf } from "../protocol/index.ts";
import { toJson } from "../protocol/readable.ts";
import type { Approval } from "../store/approvals.ts";
import { isPresent } from "../store/channels.ts";
import type { Tx } from "../store/db.ts";
import { getRun } from "../store/runs.ts";
import { admins, dmOf } from "./access.ts";
import type { Letter } from "./delivery/index.ts";
import type { Run, Services } from "./hub.ts";
import { fenced, literal } from "./markup.ts";

const HERE = "here";

/** The conversation itself, and the approvers' DMs unless one of them is known to see it. */
export async function placesFor(
  tx: Tx,
  services: Services,
  run: Run,
  rule: Approval["action"]["approvers"],
) {
  const { requester, address } = run.request;
  const all = rule === "admin" ? await admins(tx, services.config) : rule;
  const decides = rule === "admin" ? run.role === "admin" : rule.includes(identityOf(requester));
  if (decides && !run.request.origin) return [HERE];
  const dms = all.filter((identity) => services.adapters.has(dmOf(identity).platform));
  if (address.dm) return dms;
  for (const identity of address.privateThread ? [] : all) {
    if (await isPresent(tx, run.conversation.channel, identity)) return [HERE];
  }
  return [HERE, ...dms];
}

function cardOf({ id, conversation, action }: Approval, place: string, foot: string): Letter {
  const { requester, address } = action.request;
  const text = [
    `**${literal(action.tool)}** needs approval.`,
    fenced(toJson(inputOf(action)), "json"),
    `Asked by ${literal(`${requester.name} (${identityOf(requester)})`)}\nWhy: ${literal(action.why)}`,
    foot,
  ].join("\n\n");
  const to = place === HERE ? address : dmOf(place);
  return { id: `${id} ${place}`, conversation, to, text, quotes: [identityOf(requester)] };
}

/** Shows a request with its buttons, and tells the requester if it has gone elsewhere. */
export async function postCards(tx: Tx, { delivery, config }: Services, approval: Approval) {
  const { id, conversation, expiresAt, action } = approval;
  const foot = `Expires ${localTime(expiresAt, config.timezone).slice(0, 16)} (${config.timezone}).`;
  for (const place of action.cards) {
    await delivery.post(tx, {
      ...cardOf(approval, place, foot),
      buttons: [
        { label: "Approve", value: `approve ${id}`, style: "primary" },
        { label: "Deny", value: `deny ${id}`, style: "danger" },
      ],
    });
  }
  const elsewhere = action.cards.some((place) => place !== HERE);
  if (!elsewhere && action.cards.length > 0) return;
  const text = elsewhere
    ? `I have sent this request for ${literal(action.tool)}, with its details and who asked, to those who can approve it. I will carry on here once they decide.`
    : `${literal(action.tool)} needs approval, and no approver can be reached in chat. An admin can decide in the console or through the API.`;
  await delivery.post(tx, { conversation, to: action.request.address, text });
}

/** Puts the outcome in place of the buttons, wherever the request was shown. */
export async function closeCards(
  tx: Tx,
  { delivery }: Services,
  approval: Approval,
  { outcome, actor }: { outcome: string; actor: string },
): Promise<void> {
  // No card has gone out for a run that has not ended or was stopped, and none may go out now.
  const run = await getRun(tx, approval.action.run);
  if (run && (run.ending === null || run.ending === "stopped")) return;
  for (const place of approval.action.cards) {
    const { id, quotes = [], ...card } = cardOf(approval, place, `**${literal(outcome)}**`);
    await delivery.post(tx, { ...card, replaces: id, quotes: [...quotes, actor] });
  }
}
