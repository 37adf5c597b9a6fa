import { ChannelType } from "discord-api-types/v10";
import { z } from "zod";
import { type Cursors, type Inbound, type Link, reasonOf } from "../../src/protocol/index.ts";
import { createBackfill, markOf } from "./backfill.ts";
import { decodeEvent, decodeInteraction, decodeMessage, type Event, typeOf } from "./decode.ts";
import type { Parts } from "./index.ts";
import { gatewaySchema, messageSchema } from "./payloads.ts";

/** Beyond this many waiting events the connection is dropped, and resumed once they are stored. */
const MAX_WAITING = 50_000;
const BATCH = 500;
/** Events that hold nothing for the hub cost a commit only when there have been this many. */
const MAX_UNSAVED = 200;
/** How long a command or click waits for its turn before it is stored out of turn. */
const PATIENCE_MS = 500;

const sessionSchema = z.object({
  id: z.string(),
  sequence: z.number(),
  url: gatewaySchema.shape.url,
  account: z.string(),
  application: z.string(),
});
export type Session = z.infer<typeof sessionSchema>;

/** The session as of the last event that was stored. */
export async function storedSession({ client }: Parts, link: Link): Promise<Session | undefined> {
  const account = await client.account().catch(() => undefined);
  const stored = account && (await link.cursors(account)).session;
  return stored ? sessionSchema.safeParse(JSON.parse(stored)).data : undefined;
}

interface Opening {
  session: Session;
  /** A new session, which knows nothing of what was said before it. */
  fresh: boolean;
  signal: AbortSignal;
  fail(error: unknown): void;
}

interface Waiting extends Event {
  sequence: number;
  /** Set on a command or click: ends its wait, and gives its commit if that went out of turn. */
  claim?(): Promise<void> | undefined;
}

/**
 * Stores a session's events in order, each batch in one commit with the sequence number and the
 * channels' cursors. Only one commit is in flight, so none can move a cursor past one that failed.
 */
export function openIntake(parts: Parts, link: Link, { session, fresh, signal, fail }: Opening) {
  const { directory, interactions, nonces, clock, log } = parts;
  const reader = { account: session.account, directory };
  const backfill = createBackfill(parts, link, { reader, signal, fail });
  const queue: Waiting[] = [];
  let saved = session.sequence;
  let broken = false;
  let working: Promise<void> | undefined;

  function giveUp(error: unknown) {
    broken = true;
    for (const event of queue.splice(0)) event.claim?.();
    fail(error);
    return false;
  }

  async function commit(items: Inbound[], cursors?: Cursors) {
    await link.receive(session.account, items, cursors);
    for (const item of items) {
      if (!("handle" in item && item.handle)) continue;
      interactions.defer(item.handle).catch((error) => {
        log.warn({ reason: reasonOf(error) }, "Discord did not take an acknowledgement");
      });
    }
  }

  async function open() {
    const gaps = backfill.plan(await link.cursors(session.account), fresh);
    if (fresh) await commit([], { ...gaps, session: JSON.stringify(session) });
    backfill.start();
    return true;
  }

  async function decode(event: Waiting, cursors: Cursors): Promise<Inbound[]> {
    const outOfTurn = event.claim?.();
    if (outOfTurn) return outOfTurn.then(() => []);
    const message = event.type === "MESSAGE_CREATE" && messageSchema.safeParse(event.data).data;
    if (!message) {
      const channels = directory.learn(event.type, event.data);
      if (event.type === "GUILD_CREATE") await backfill.survey(channels);
      return decodeEvent(event, reader);
    }
    if (message.author.id === session.account && message.nonce) {
      nonces.set(message.id, message.nonce);
    }
    const type = typeOf(message);
    await backfill.before(message);
    Object.assign(cursors, markOf(message.channel_id, message.id, type === ChannelType.DM));
    return decodeMessage(message, type, reader);
  }

  // Kept from batch to batch until one is worth a commit.
  let cursors: Cursors = {};

  async function work() {
    await opened;
    while (queue.length > 0 && !broken) {
      const items: Inbound[] = [];
      let sequence = saved;
      for (const event of queue.splice(0, BATCH)) {
        items.push(...(await decode(event, cursors)));
        sequence = event.sequence;
      }
      if (items.length === 0 && sequence - saved < MAX_UNSAVED) continue;
      cursors.session = JSON.stringify({ ...session, sequence });
      await commit(items, cursors);
      cursors = {};
      saved = sequence;
    }
    working = undefined;
  }

  /** Discord allows three seconds, which a slow look-up further up the queue could use up. */
  function impatient(event: Event) {
    let outOfTurn: Promise<void> | undefined;
    const cancel = clock.after(PATIENCE_MS, () => {
      if (signal.aborted) return;
      outOfTurn = commit([decodeInteraction(event, reader)]);
      outOfTurn.catch(giveUp);
    });
    return () => {
      cancel();
      return outOfTurn;
    };
  }

  const opened = open().catch(giveUp);
  return {
    /** Whether the session has been stored. */
    opened,
    drained: () => working ?? opened,
    take(type: string, data: unknown, sequence: number) {
      if (broken) return;
      if (queue.length >= MAX_WAITING)
        return void giveUp(new Error("The store has fallen behind."));
      const event: Waiting = { id: `${session.id}:${sequence}`, type, data, sequence };
      if (type === "INTERACTION_CREATE") event.claim = impatient(event);
      queue.push(event);
      working ??= work().catch((error) => void giveUp(error));
    },
  };
}
