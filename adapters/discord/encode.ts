import { createHash } from "node:crypto";
import {
  type APIActionRowComponent,
  type APIButtonComponent,
  ButtonStyle,
  RESTJSONErrorCodes as Code,
  ComponentType,
  Routes,
} from "discord-api-types/v10";
import {
  type Address,
  type Button,
  clip,
  failedAs,
  type Post,
  type Receipt,
  reasonOf,
  refusedWith,
} from "../../src/protocol/index.ts";
import { idOf } from "./client.ts";
import { roomOf } from "./directory.ts";
import { readPage } from "./history.ts";
import type { Parts } from "./index.ts";
import { isClick, isExpired } from "./interactions.ts";
import { compareIds, idAt, type Message } from "./payloads.ts";
import { render } from "./render.ts";

const CONTENT_LIMIT = 2000;
/** Discord keeps a nonce for "a few minutes". */
const NONCE_SURELY_LASTS = 60_000;
/** How far before a post's first try `find` looks for a twin that it could be confused with. */
const TWIN_MARGIN = 10_000;

const STYLES = { primary: ButtonStyle.Primary, danger: ButtonStyle.Danger } as const;

function nonceOf(key: string) {
  return createHash("sha256").update(key).digest("base64url").slice(0, 25);
}

function rowsOf(buttons: Button[] = []): APIActionRowComponent<APIButtonComponent>[] {
  return Array.from({ length: Math.ceil(buttons.length / 5) }, (_, row) => ({
    type: ComponentType.ActionRow,
    components: buttons.slice(row * 5, row * 5 + 5).map(({ label, value, style }) => ({
      type: ComponentType.Button,
      style: style ? STYLES[style] : ButtonStyle.Secondary,
      label: clip(label, 80),
      custom_id: value,
    })),
  }));
}

/** A private answer that went to a DM has that channel before its id. */
function messageRoute(address: Address, id: string) {
  const [message = id, channel = roomOf(address)] = id.split("/").reverse();
  return Routes.channelMessage(channel, message);
}

/** The sending half of the adapter. */
export function createSender({ client, directory, interactions, nonces, clock, log }: Parts) {
  /** Users and roles have ids of one form, and only the server's list tells them apart. */
  async function mentionsOf({ mentions = [], address }: Post) {
    if (mentions.length === 0) return { line: "", allowed: { parse: [] } };
    const known = await directory
      .channel(address.channel)
      .then((channel) => directory.roles(channel?.guild_id))
      .catch(() => []);
    const ids = [...new Set(mentions)].filter((id) => /^\d+$/.test(id)).slice(0, 50);
    const roles = ids.filter((id) => known.some((role) => role.id === id));
    const users = ids.filter((id) => !roles.includes(id));
    const line = [...users.map((id) => `<@${id}>`), ...roles.map((id) => `<@&${id}>`)].join(" ");
    return { line, allowed: { parse: [], users, roles } };
  }

  /** `overflow` is the line of mentions, when the text leaves no room for it. */
  async function compose(post: Post) {
    const { line, allowed } = await mentionsOf(post);
    const text = render(post.body);
    const whole = `${line}\n${text}`.trim();
    const overflow = line && whole.length > CONTENT_LIMIT ? line : undefined;
    const content = line && !overflow ? whole : text;
    const body = { content, components: rowsOf(post.buttons), allowed_mentions: allowed };
    return { body, overflow };
  }

  async function create(channel: string, key: string, body: object, file?: Post["file"]) {
    const nonce = nonceOf(key);
    const sent = await client.post(Routes.channelMessages(channel), {
      body: { ...body, nonce, enforce_nonce: true },
      files: filesOf(file),
    });
    const id = idOf(sent, "uncertain");
    nonces.set(id, nonce);
    return id;
  }

  /** A thread takes the id of the message that it starts from, so opening it can be repeated. */
  async function receiptFor(id: string, { address, opensThread }: Post): Promise<Receipt> {
    if (opensThread === undefined || address.dm || address.thread) return { id };
    const body = { name: clip(opensThread.trim(), 100) || "Thread" };
    try {
      await client.post(Routes.threads(address.channel, id), { body });
    } catch (error) {
      if (!failedAs(error, "permanent")) throw error;
      if (refusedWith(error, Code.ThreadAlreadyCreatedForMessage)) return { id, thread: id };
      log.warn({ reason: reasonOf(error) }, "Discord did not open a thread");
      return { id };
    }
    return { id, thread: id };
  }

  async function sendPrivately(post: Post, user: string, handle: string): Promise<Receipt> {
    if (post.body.length === 0 && !post.file && !post.buttons?.length) {
      await interactions.dismiss(handle);
      return { id: "" };
    }
    const { body } = await compose(post);
    try {
      return { id: await interactions.answer(handle, body, filesOf(post.file)) };
    } catch (error) {
      if (!isExpired(error) || isClick(handle)) throw error;
      const dm = await directory.openDm(user);
      return { id: `${dm}/${await create(dm, post.key, body, post.file)}` };
    }
  }

  async function send(post: Post): Promise<Receipt> {
    const { privateTo, replyTo, key } = post;
    if (privateTo?.handle) return sendPrivately(post, privateTo.user, privateTo.handle);
    const room = roomOf(post.address);
    const { body, overflow } = await compose(post);
    if (overflow) await create(room, `${key} call`, { ...body, content: overflow, components: [] });
    const reply = replyTo && {
      message_reference: { message_id: replyTo, fail_if_not_exists: false },
    };
    const id = await create(room, key, { ...body, ...reply }, post.file).catch((error) => {
      // Replying needs Read Message History, and posting does not.
      if (!refusedWith(error, Code.CannotReplyWithoutPermissionToReadMessageHistory)) throw error;
      return create(room, key, body, post.file);
    });
    return receiptFor(id, post);
  }

  async function edit(id: string, post: Post) {
    const { body } = await compose(post);
    const handle = post.privateTo?.handle;
    if (handle && !id.includes("/")) await interactions.edit(handle, id, body);
    else await client.patch(messageRoute(post.address, id), { body });
  }

  async function remove(address: Address, id: string) {
    await client.delete(messageRoute(address, id)).catch((error) => {
      if (!refusedWith(error, Code.UnknownMessage)) throw error;
    });
  }

  async function typing(address: Address, on: boolean) {
    // The sign cannot be cleared. It ends with the next message.
    if (on) await client.post(Routes.channelTyping(roomOf(address)));
  }

  /**
   * History has no nonces. There a message counts only if a reply or buttons tie it to this post,
   * since parts can read alike, and if it alone equals the post. In doubt, a repeat beats a loss.
   */
  async function find(post: Post, since: number): Promise<Receipt | undefined> {
    if (post.privateTo?.handle) return undefined;
    const nonce = nonceOf(post.key);
    for (const [id, known] of nonces.entries()) if (known === nonce) return receiptFor(id, post);
    const tied = post.replyTo ?? post.buttons?.[0];
    if (!tied || clock.now() - since < NONCE_SURELY_LASTS) return undefined;
    const account = await client.account();
    const { body } = await compose(post);
    const values = (post.buttons ?? []).map(({ value }) => value).join();
    const same = (message: Message) =>
      message.author.id === account &&
      !nonces.has(message.id) &&
      message.content === body.content.trim() &&
      message.message_reference?.message_id === post.replyTo &&
      message.attachments[0]?.size === post.file?.bytes.length &&
      message.components.flatMap((row) => row.components.map((it) => it.custom_id)).join() ===
        values;
    const after = idAt(since - TWIN_MARGIN);
    const page = await readPage(client, roomOf(post.address), { after }).catch((error) => {
      if (!failedAs(error, "permanent")) throw error;
    });
    const [only, twin] = page?.messages.filter(same) ?? [];
    if (!only || twin || compareIds(only.id, idAt(since)) < 0) return undefined;
    return receiptFor(only.id, post);
  }

  return { send, edit, remove, typing, find };
}

function filesOf(file: Post["file"]) {
  return file && [{ name: file.name, contentType: file.mime, data: file.bytes }];
}
