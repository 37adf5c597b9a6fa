import type { IncomingMessage } from "node:http";
import {
  type APIMessage,
  ApplicationFlags,
  ChannelType,
  InteractionResponseType,
  MessageFlags,
} from "discord-api-types/v10";
import { type Answer, type Handling, rateLimiter, serveFile, type WireCall } from "../wire.ts";
import type { Draft, Posts, Upload } from "./posts.ts";
import { invalid, longer, objection, refusal, refuse, tooFast } from "./rules.ts";
import type { Interaction, Room, World } from "./world.ts";

const NONCE_MS = 180_000;
const TOKEN_MS = 15 * 60_000;
const NO_CONTENT = { status: 204 };
const UNKNOWN_MESSAGE = refusal(404, 10008, "Unknown Message");
const ok = (body: unknown, status = 200): Answer => ({ status, body });

interface Call {
  /** The parts of the path that stand for ids and tokens. */
  ids: string[];
  query: URLSearchParams;
  json: string;
  uploads: Upload[];
  host: string;
}

type Perform = (call: Call) => Answer | Promise<Answer>;

/** The HTTP API. Calls are named as in Discord's OpenAPI description, such as `create_message`. */
export function createRest(
  world: World,
  posts: Posts,
  options: { rateLimits?: boolean; intentsRefused(): boolean },
) {
  const limit = rateLimiter();
  const nonces = new Map<string, { message: APIMessage; at: number }>();

  const inRoom = (act: (room: Room, call: Call) => Answer) => (call: Call) => {
    const room = world.rooms.get(call.ids[0] ?? "");
    return room ? act(room, call) : refusal(404, 10003, "Unknown Channel");
  };

  const onMessage = (act: (message: APIMessage, call: Call, room: Room) => Answer) =>
    inRoom((room, call) => {
      const message = world.messages.get(call.ids[1] ?? "");
      return message?.channel_id === room.id ? act(message, call, room) : UNKNOWN_MESSAGE;
    });

  const byToken = (act: (interaction: Interaction, call: Call) => Answer) => (call: Call) => {
    const interaction = world.interactions.get(call.ids[1] ?? "");
    if (!interaction?.acknowledged) return refusal(404, 10015, "Unknown Webhook");
    if (Date.now() - interaction.at > TOKEN_MS) return refusal(401, 50027, "Invalid Webhook Token");
    return act(interaction, call);
  };

  function create(room: Room, call: Call) {
    const draft: Draft = JSON.parse(call.json);
    const earlier = draft.enforce_nonce ? nonces.get(String(draft.nonce)) : undefined;
    const { nonce, message_reference: reference } = draft;
    if (earlier && Date.now() - earlier.at < NONCE_MS) return ok({ ...earlier.message, nonce });
    if (reference && reference.fail_if_not_exists !== false) {
      if (!world.messages.has(reference.message_id)) {
        return invalid("message_reference", "Unknown message");
      }
    }
    const refused = objection(draft, call.uploads);
    if (refused) return refused;
    const message = posts.add(room, draft, call);
    if (nonce !== undefined) nonces.set(String(nonce), { message, at: Date.now() });
    return ok({ ...message, nonce });
  }

  function update(id: string, call: Call) {
    const old = posts.all.get(id)?.message;
    if (!old) return UNKNOWN_MESSAGE;
    const draft: Draft = JSON.parse(call.json);
    const whole = { content: old.content, components: old.components, ...draft };
    return objection(whole, [], old.attachments.length > 0) ?? ok(posts.change(id, draft));
  }

  /** Newest first, whichever way the page was cut. */
  function list({ history }: Room, { query }: Call) {
    const size = Number(query.get("limit") ?? 50);
    const after = query.get("after");
    const edge = after ?? query.get("before");
    if (!(size >= 1 && size <= 100)) return invalid("limit", "Must be between 1 and 100.");
    if (edge !== null && !/^\d+$/.test(edge)) return invalid("after", "Value is not snowflake.");
    const older = edge === null ? undefined : BigInt(edge) + (after ? 1n : 0n);
    let at = history.findLastIndex((id) => older === undefined || BigInt(id) < older);
    const page: APIMessage[] = [];
    if (after) at++;
    for (; at >= 0 && at < history.length && page.length < size; at += after ? 1 : -1) {
      const message = world.messages.get(history[at] ?? "");
      if (message) page.push(message);
    }
    return ok(after ? page.reverse() : page);
  }

  function openThread({ id }: APIMessage, call: Call, room: Room) {
    const { name }: { name?: string } = JSON.parse(call.json);
    if (room.type !== ChannelType.GuildText) {
      return refusal(400, 50024, "Cannot execute action on this channel type");
    }
    if (!name?.trim() || longer(name, 100)) return invalid("name", "Must be 1 to 100 in length.");
    if (world.rooms.has(id)) {
      return refusal(400, 160004, "A thread has already been created for this message");
    }
    const thread = world.addRoom({ type: ChannelType.PublicThread, name, parent: room.id }, id);
    return ok(world.describe(thread), 201);
  }

  /** The first answer after "thinking…" takes its place, and is as private as that was. */
  function answer(interaction: Interaction, draft: Draft, call: Call) {
    const refused = objection(draft, call.uploads);
    if (refused) return refused;
    const hidden = ((interaction.thinking ?? draft).flags ?? 0) & MessageFlags.Ephemeral;
    const to = hidden ? interaction.user : undefined;
    const message = posts.add(interaction.room, draft, { ...call, to });
    interaction.thinking = undefined;
    interaction.original ??= message.id;
    return ok(message);
  }

  function respond(call: Call) {
    const interaction = world.interactions.get(call.ids[1] ?? "");
    if (interaction?.acknowledged) {
      return refusal(400, 40060, "Interaction has already been acknowledged.");
    }
    if (!interaction || interaction.id !== call.ids[0] || Date.now() - interaction.at > 3000) {
      return refusal(404, 10062, "Unknown interaction");
    }
    const { type, data = {} }: { type: number; data?: Draft } = JSON.parse(call.json);
    if (type === InteractionResponseType.ChannelMessageWithSource) {
      const answered = answer(interaction, data, call);
      if (answered.status !== 200) return answered;
    } else if (type === InteractionResponseType.DeferredChannelMessageWithSource) {
      interaction.thinking = { flags: data.flags ?? 0 };
    }
    interaction.acknowledged = true;
    return NO_CONTENT;
  }

  const answerId = ({ original = "" }: Interaction, { ids: [, , id = ""] }: Call) =>
    /^\d+$/.test(id) ? id : original;

  function register({ json }: Call) {
    const commands: { name: string; description: string }[] = JSON.parse(json);
    const wrong = commands.some(
      ({ name, description }) =>
        !/^[-_\p{Ll}\p{Lo}\p{N}]{1,32}$/u.test(name) || !description || longer(description, 100),
    );
    if (wrong) return invalid("name", "Command name or description is invalid");
    world.commands.splice(0, world.commands.length, ...commands);
    return ok(commands);
  }

  function openDm({ json }: Call) {
    const user = world.users.get(JSON.parse(json).recipient_id);
    return user ? ok(world.describe(world.dmWith(user))) : refusal(404, 10013, "Unknown User");
  }

  function gateway({ host }: Call) {
    const session_start_limit = {
      total: 1000,
      remaining: 1000,
      reset_after: 0,
      max_concurrency: 1,
    };
    return ok({ url: host.replace("http", "ws"), shards: 1, session_start_limit });
  }

  function application() {
    const flags = options.intentsRefused() ? 0 : ApplicationFlags.GatewayMessageContentLimited;
    return ok({ id: world.bot.id, name: world.bot.username, bot: world.bot, flags });
  }

  async function download({ ids: [id = ""] }: Call): Promise<Answer> {
    const file = world.files.get(id);
    if (!file) return { status: 404, body: Buffer.from("This content is no longer available.") };
    return serveFile(file, file.mime);
  }

  const route = (
    name: string,
    line: string,
    perform: Perform,
    kind: WireCall["kind"] = "other",
  ) => {
    const pattern = new RegExp(`^${line.replaceAll("*", "([^/]+)")}$`);
    return { name, pattern, perform, kind };
  };

  const edit = onMessage(({ id, author }, call) =>
    author === world.bot
      ? update(id, call)
      : refusal(403, 50005, "Cannot edit a message authored by another user"),
  );
  const remove = onMessage(({ id, author }) => {
    if (author !== world.bot) return refusal(403, 50013, "Missing Permissions");
    posts.remove(id);
    return NO_CONTENT;
  });
  const followUp = byToken((interaction, call) => answer(interaction, JSON.parse(call.json), call));
  const editAnswer = byToken((interaction, call) =>
    interaction.thinking
      ? answer(interaction, JSON.parse(call.json), call)
      : update(answerId(interaction, call), call),
  );
  const removeAnswer = byToken((interaction, call) => {
    interaction.thinking = undefined;
    posts.remove(answerId(interaction, call));
    return NO_CONTENT;
  });
  const typing = inRoom(() => NO_CONTENT);
  const channel = inRoom((room) => ok(world.describe(room)));
  const message = onMessage((found) => ok(found));
  const threads = onMessage(openThread);

  const routes = [
    route("create_message", "POST /channels/*/messages", inRoom(create), "send"),
    route("update_message", "PATCH /channels/*/messages/*", edit, "edit"),
    route("trigger_typing_indicator", "POST /channels/*/typing", typing, "typing"),
    route("delete_message", "DELETE /channels/*/messages/*", remove),
    route("get_message", "GET /channels/*/messages/*", message),
    route("list_messages", "GET /channels/*/messages", inRoom(list)),
    route("get_channel", "GET /channels/*", channel),
    route("create_thread_from_message", "POST /channels/*/messages/*/threads", threads),
    route("create_interaction_response", "POST /interactions/*/*/callback", respond),
    route("execute_webhook", "POST /webhooks/*/*", followUp, "send"),
    route("update_webhook_message", "PATCH /webhooks/*/*/messages/*", editAnswer, "edit"),
    route("delete_webhook_message", "DELETE /webhooks/*/*/messages/*", removeAnswer),
    route("bulk_set_application_commands", "PUT /applications/*/commands", register),
    route("get_my_application", "GET /applications/@me", application),
    route("get_my_user", "GET /users/@me", () => ok(world.bot)),
    route("list_my_guilds", "GET /users/@me/guilds", () =>
      ok([{ id: world.guild, name: "Emulated", permissions: "309237763072" }]),
    ),
    route("create_dm", "POST /users/@me/channels", openDm),
    route("list_guild_roles", "GET /guilds/*/roles", () => ok(world.roles)),
    route("get_bot_gateway", "GET /gateway/bot", gateway),
    route("download", "GET /attachments/*/*", download),
  ];

  function overLimit(kind: WireCall["kind"], channel?: string) {
    const everywhere = limit({ scope: "global", calls: 50, ms: 1000 });
    if (everywhere) return tooFast(everywhere, true);
    const here = kind === "other" ? 0 : limit({ scope: `${kind} ${channel}`, calls: 5, ms: 5000 });
    return here ? tooFast(here) : undefined;
  }

  async function recognise(request: IncomingMessage, body: Buffer): Promise<Handling> {
    const host = `http://${request.headers.host}`;
    const url = new URL(request.url ?? "/", host);
    const path = url.pathname.replace(/^\/api\/v10/, "");
    const line = `${request.method} ${path}`;
    const found = routes.find(({ pattern }) => pattern.test(line));
    const ids = found?.pattern.exec(line)?.slice(1) ?? [];
    const call = { ids, host, query: url.searchParams, ...(await readBody(request, body)) };
    const room = world.rooms.get(ids[0] ?? "") ?? world.interactions.get(ids[1] ?? "")?.room;
    function perform() {
      if (!found) return refusal(404, 0, "404: Not Found");
      if (/^\/(interactions|webhooks|attachments)\//.test(path)) return found.perform(call);
      if (request.headers.authorization !== `Bot ${world.token}`) {
        return refusal(401, 0, "401: Unauthorized");
      }
      return (options.rateLimits && overLimit(found.kind, ids[0])) || found.perform(call);
    }
    const channel = room?.parent ?? room?.id;
    return { method: found?.name ?? line, kind: found?.kind ?? "other", channel, perform, refuse };
  }

  return recognise;
}

async function readBody({ headers }: IncomingMessage, body: Buffer) {
  const type = headers["content-type"] ?? "";
  const uploads: Upload[] = [];
  if (!type.startsWith("multipart/")) return { json: body.toString() || "{}", uploads };
  const form = await new Response(body, { headers: { "content-type": type } }).formData();
  for (const part of form.values()) {
    if (typeof part === "string") continue;
    uploads.push({
      name: part.name,
      mime: part.type,
      bytes: Buffer.from(await part.arrayBuffer()),
    });
  }
  return { json: String(form.get("payload_json") ?? "{}"), uploads };
}
