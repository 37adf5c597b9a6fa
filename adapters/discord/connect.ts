import {
  ApplicationCommandOptionType,
  GatewayCloseCodes as Close,
  Routes,
} from "discord-api-types/v10";
import { type Link, PlatformError, reasonOf } from "../../src/protocol/index.ts";
import { WRONG_TOKEN } from "./client.ts";
import type { Parts } from "./index.ts";
import { openIntake, type Session, storedSession } from "./intake.ts";
import { gatewaySchema } from "./payloads.ts";
import { dial } from "./socket.ts";

export const INTENT_IS_OFF =
  "Discord withholds message content. Turn on Message Content Intent under Bot in the developer portal, then restart.";

const FATAL: Record<number, string> = {
  [Close.AuthenticationFailed]: WRONG_TOKEN,
  [Close.DisallowedIntents]: INTENT_IS_OFF,
  [Close.ShardingRequired]:
    "Discord wants shards for a bot in this many servers. Use a second bot.",
  [Close.InvalidAPIVersion]: "Discord no longer speaks this API version. Update Partyline.",
  [Close.InvalidIntents]: "Discord no longer knows these intents. Update Partyline.",
};

/** Resumes the stored session if Discord still has it, and otherwise starts one and catches up. */
export async function listen(parts: Parts, link: Link, signal: AbortSignal): Promise<void> {
  let resumable = true;
  while (!signal.aborted) {
    const gateway = await findGateway(parts);
    const stored = resumable ? await storedSession(parts, link) : undefined;
    const limit = gateway.session_start_limit;
    // Discord resets the token of a bot that starts too many sessions.
    if (!stored && limit && limit.remaining < 1) {
      const failure = { kind: "wait", ms: limit.reset_after } as const;
      throw new PlatformError("The bot has used up today's Discord sessions.", failure);
    }
    const { ending, heard } = await hold(parts, link, { url: gateway.url, stored, stop: signal });
    if (signal.aborted) return;
    const fatal = FATAL[ending.code ?? 0];
    if (fatal) throw new PlatformError(fatal, { kind: "permanent" });
    // A resume that brought nothing has failed, so the next try starts a new session.
    if (stored && !heard) resumable = false;
    else if (heard && ending.asked) resumable = true;
    else throw temporary(`The Discord gateway was lost: ${ending.reason}.`);
  }
}

async function findGateway({ client }: Parts) {
  const gateway = gatewaySchema.safeParse(await client.get(Routes.gatewayBot())).data;
  if (gateway) return gateway;
  throw temporary("Discord named no gateway. Check DISCORD_API_URL.");
}

function temporary(message: string) {
  return new PlatformError(message, { kind: "temporary" });
}

/** One connection, and the storing of what it brings. Rejects if that storing fails. */
async function hold(
  parts: Parts,
  link: Link,
  { url, stored, stop }: { url: string; stored?: Session; stop: AbortSignal },
) {
  const ended = new AbortController();
  const signal = AbortSignal.any([stop, ended.signal]);
  let failure: unknown;
  let heard = false;

  function begin(session: Session, fresh: boolean) {
    return openIntake(parts, link, {
      session,
      fresh,
      signal,
      fail(error) {
        if (!signal.aborted) failure = error;
        ended.abort();
      },
    });
  }

  async function announce(session: Session) {
    heard = true;
    if (!(await intake?.opened) || signal.aborted) return;
    link.ready();
    await register(parts, link, session.application);
  }

  let intake = stored && begin(stored, false);
  const ending = await dial(parts, {
    url: stored?.url ?? url,
    resume: stored,
    signal,
    onReady({ session_id: id, resume_gateway_url, user, application }) {
      parts.client.signedInAs(user.id);
      const session = {
        id,
        sequence: 1,
        url: resume_gateway_url ?? url,
        account: user.id,
        application: application?.id ?? user.id,
      };
      intake = begin(session, true);
      void announce(session);
    },
    onResumed: () => stored && void announce(stored),
    onEvent(type, data, sequence) {
      heard = true;
      intake?.take(type, data, sequence);
    },
  });
  // What has arrived is stored even now, since the session may not outlive the connection.
  await intake?.drained();
  ended.abort();
  if (failure) throw temporary(reasonOf(failure));
  return { ending, heard };
}

async function register({ client, log }: Parts, link: Link, application: string) {
  const type = ApplicationCommandOptionType.String;
  const body = link.commands.map(({ name, description }) => ({
    name,
    description: description.slice(0, 100),
    options: [{ type, name: "text", description: "What follows the command", required: false }],
  }));
  await client.put(Routes.applicationCommands(application), { body }).catch((error) => {
    log.warn({ reason: reasonOf(error) }, "Discord did not register the slash commands");
  });
}
