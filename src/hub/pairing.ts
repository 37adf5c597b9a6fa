import { z } from "zod";
import {
  type Address,
  type Author,
  HubError,
  identityOf,
  type Role,
  roleSchema,
} from "../protocol/index.ts";
import { audit } from "../store/audit.ts";
import { admitChannel } from "../store/channels.ts";
import { countCodes, issueCode, listCodes, redeemCode } from "../store/codes.ts";
import type { Tx } from "../store/db.ts";
import { type Identity, setRole } from "../store/identities.ts";
import { admins } from "./access.ts";
import type { Command, Services } from "./hub.ts";
import { literal } from "./markup.ts";

/** What an admin can make of an identity. */
export const grantSchema = z.enum([...roleSchema.options, "blocked"]);

const DAY = 86_400_000;
/** Past this many open requests, a stranger gets no reply. */
const MOST_REQUESTS = 500;
const ADMIN_CODE = /\b[2-9A-Z]{4}(-[2-9A-Z]{4}){2}\b/i;

/** The code that makes its sender admin, for as long as there is none. */
export function adminCode({ db, config }: Services): Promise<string | undefined> {
  return db.transact(async (tx) => {
    if ((await admins(tx, config)).length > 0) return undefined;
    await issueCode(tx, { kind: "admin", holder: "hub", groups: 3, lastsMs: 7 * DAY });
    return (await listCodes(tx, "admin", tx.now))[0]?.code;
  });
}

/** Makes the author admin if their text holds the code. */
export async function claimAdmin(
  tx: Tx,
  { config }: Services,
  author: Author,
  text: string,
): Promise<boolean> {
  const code = text.length < 100 ? ADMIN_CODE.exec(text)?.[0] : undefined;
  if (!code || !(await redeemCode(tx, "admin", code))) return false;
  if ((await admins(tx, config)).length > 0) return false;
  const id = identityOf(author);
  await changeRole(tx, { identity: id, role: "admin", by: id, why: "Sent the first-start code" });
  return true;
}

/** What to tell a stranger, unless they have been told within a day. */
export async function greetStranger(tx: Tx, author: Author, address: Address) {
  if ((await countCodes(tx, "pairing")) >= MOST_REQUESTS) return undefined;
  const holder = identityOf(author);
  const code = await issueCode(tx, { kind: "pairing", holder, address, groups: 2, lastsMs: DAY });
  return code && `I don't know you yet. Ask an admin to send me \`/pair ${code}\`.`;
}

interface RoleChange {
  identity: string;
  role: Identity["role"];
  by: string;
  why: string;
}

export async function changeRole(tx: Tx, { identity, role, by, why }: RoleChange): Promise<void> {
  await setRole(tx, identity, role);
  await audit(tx, { action: "access.role", actor: by, subject: identity, why, detail: { role } });
}

export async function changeAdmission(tx: Tx, channel: string, admitted: boolean, by: string) {
  if (!(await admitChannel(tx, channel, admitted))) {
    throw new HubError("not_found", "There is no such channel.");
  }
  const why = admitted ? "Opened to everyone in it" : "Closed to strangers";
  await audit(tx, { action: "access.channel", actor: by, subject: channel, why });
}

/** Gives the holder of a pairing code a role, or blocks them, and gives their identity. */
export async function decidePairing(
  tx: Tx,
  { delivery }: Services,
  { code, role, by }: { code: string; role: Role | "blocked"; by: string },
): Promise<string> {
  const request = await redeemCode(tx, "pairing", code);
  if (!request) throw new HubError("not_found", "That pairing code is unknown or has expired.");
  await changeRole(tx, { identity: request.holder, role, by, why: "Decided a pairing request" });
  if (request.address && role !== "blocked") {
    const text = "An admin has let you in. Please send your message again.";
    await delivery.post(tx, { to: request.address, text });
  }
  return request.holder;
}

export const pair: Command = {
  name: "pair",
  description: "Admins: let someone in with their code, or this whole channel with `here`",
  async run({ tx, hub, args, author, role, address, channel }) {
    if (role !== "admin") return "Only an admin can let people in.";
    const by = identityOf(author);
    const [code = "", named = "member"] = args.split(/\s+/);
    if (code === "here") {
      if (address.dm) return "Send `/pair here` in the channel that you want to open.";
      await changeAdmission(tx, channel, true, by);
      return "Everyone in this channel may now talk to me.";
    }
    if (code) {
      const given = grantSchema.safeParse(named);
      if (!given.success) return "The role is `member`, `guest`, `admin` or `blocked`.";
      const identity = await decidePairing(tx, hub, { code, role: given.data, by });
      return `${literal(identity)} is now: ${given.data}.`;
    }
    if (!address.dm) return "Send `/pair CODE`, `/pair here`, or `/pair` in a DM to see who waits.";
    const waiting = (await listCodes(tx, "pairing", tx.now)).slice(-20);
    const lines = waiting.map(
      (it) => `- \`/pair ${it.code}\` ${literal(`${it.name} (${it.holder})`)}`,
    );
    return lines.join("\n") || "Nobody is waiting to be let in.";
  },
};
