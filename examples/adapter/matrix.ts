import {
  type Adapter,
  type Inbound,
  PlatformError,
  type Post,
  plainText,
  type Surroundings,
  z,
} from "partyline";
import { type Homeserver, matrixClient } from "./client.ts";

const POLL_MS = 20_000;
const FILTER = JSON.stringify({ room: { timeline: { types: ["m.room.message"], limit: 100 } } });

const room = z.object({ timeline: z.object({ events: z.array(z.unknown()) }).optional() });
const syncSchema = z.object({
  next_batch: z.string(),
  rooms: z
    .object({
      join: z.record(z.string(), room).default({}),
      invite: z.record(z.string(), z.unknown()).default({}),
    })
    .prefault({}),
});

const textSchema = z.object({
  event_id: z.string(),
  sender: z.string(),
  content: z.object({
    msgtype: z.literal("m.text"),
    body: z.string(),
    "m.mentions": z.object({ user_ids: z.array(z.string()).default([]) }).prefault({}),
    // An edit is not a new question.
    "m.new_content": z.never().optional(),
  }),
});

/**
 * Partyline in unencrypted Matrix rooms, where it answers mentions in plain text. It only
 * translates: the hub deduplicates, checks access, splits, paces and retries.
 */
export function matrix(homeserver: Homeserver) {
  return (surroundings: Surroundings): Adapter => {
    const call = matrixClient(homeserver, surroundings);
    const path = (...parts: string[]) => `/${parts.map(encodeURIComponent).join("/")}`;
    const whoAmI = async () =>
      z.object({ user_id: z.string() }).parse(await call("GET", "/account/whoami")).user_id;

    /** Matrix ignores a repeated transaction id, so a send can be tried again without a double. */
    async function put({ address }: Post, transaction: string, body: object) {
      const url = path("rooms", address.channel, "send", "m.room.message", transaction);
      return z.object({ event_id: z.string() }).parse(await call("PUT", url, { body })).event_id;
    }

    return {
      platform: "matrix",
      capabilities: {
        // An event holds 65,536 bytes, and an edit carries its text twice.
        limit: 30_000,
        measure: (blocks) => Buffer.byteLength(JSON.stringify(plainText(blocks))),
        receiving: "connection",
        speakers: false,
        uploadLimit: 0,
        typingLasts: 0,
        preview: () => "edit",
        pace: () => [{ scope: "account", calls: 10, ms: 50_000 }],
      },

      async listen(link, signal) {
        try {
          const account = await whoAmI();
          let { since } = await link.cursors(account);
          for (let timeout = 0; !signal.aborted; timeout = POLL_MS) {
            const query = new URLSearchParams({ filter: FILTER, timeout: `${timeout}` });
            if (since) query.set("since", since);
            const answer = await call("GET", `/sync?${query}`, { signal });
            const { next_batch: next, rooms } = syncSchema.parse(answer);
            for (const id of Object.keys(rooms.invite)) {
              await call("POST", path("join", id), { body: {} }).catch((error) =>
                surroundings.log.warn({ error }, "Could not join a Matrix room"),
              );
            }
            // The very first answer holds the rooms' past, which asks for nothing.
            const items = Object.entries(since ? rooms.join : {}).flatMap(([id, { timeline }]) =>
              (timeline?.events ?? []).flatMap((event) => decode(account, id, event)),
            );
            // The cursor shares a commit with the messages, so a crash loses none.
            await link.receive(account, items, { since: next });
            if (timeout === 0) link.ready();
            since = next;
          }
        } catch (error) {
          if (!signal.aborted) throw error;
        }
      },

      send: async (post) => ({ id: await put(post, post.key, encode(post)) }),

      async edit(id, post) {
        const content = encode(post);
        const relation = { rel_type: "m.replace", event_id: id };
        const edit = { ...content, "m.new_content": content, "m.relates_to": relation };
        await put(post, crypto.randomUUID(), edit);
      },

      async remove({ channel }, id) {
        await call("PUT", path("rooms", channel, "redact", id, `remove-${id}`), { body: {} });
      },

      async locate(target) {
        if ("user" in target) {
          throw new PlatformError("This adapter opens no DMs.", { kind: "permanent" });
        }
        return { platform: "matrix", account: await whoAmI(), channel: target.channel, dm: false };
      },
    };
  };
}

function decode(account: string, channel: string, event: unknown): Inbound[] {
  const { data } = textSchema.safeParse(event);
  if (!data || data.sender === account) return [];
  const { event_id: id, sender, content } = data;
  const address = { platform: "matrix", account, channel, dm: false };

  const to = content["m.mentions"].user_ids.includes(account) ? "bot" : "nobody";
  // Clients write a mention as "Name: ".
  const text = to === "bot" ? content.body.replace(/^\S+: /, "") : content.body;
  const author = { platform: "matrix", id: sender, name: sender };
  return [{ type: "message", id, address, author, text, to }];
}

/** Bots send notices, which other bots do not answer. With `m.mentions` set, no text notifies. */
function encode({ body, mentions = [] }: Post) {
  return { msgtype: "m.notice", body: plainText(body), "m.mentions": { user_ids: mentions } };
}
