import {
  type APIMessage,
  ComponentType,
  type RESTPostAPIChannelMessageJSONBody,
} from "discord-api-types/v10";
import type { Seen } from "../emulator.ts";
import type { Screen } from "../screen.ts";
import { notified, shownText } from "./markup.ts";
import { placeOf, type Room, type World } from "./world.ts";

export type Draft = RESTPostAPIChannelMessageJSONBody;
export type Upload = { name: string; mime: string; bytes: Buffer };
export type Posts = ReturnType<typeof createPosts>;

/** The buttons of a message or a draft, row after row. */
export function buttonsOf({ components }: Pick<Draft, "components">) {
  return (components ?? [])
    .flatMap((row) => (row.type === ComponentType.ActionRow ? row.components : []))
    .flatMap((item) => (item.type === ComponentType.Button && "custom_id" in item ? [item] : []));
}

/** The bot's messages, each as the API gives it and as people see it. */
export function createPosts(world: World, screen: Screen) {
  const all = new Map<string, { message: APIMessage; seen: Seen; room: Room; raws: string[] }>();
  /** The value of every button ever shown, since a slow screen still shows a removed one. */
  const buttons = new Map<string, string>();

  function show(seen: Seen, message: APIMessage, draft: Draft) {
    seen.raw = message.content;
    seen.buttons = buttonsOf(message).map((button) => button.label ?? "");
    for (const { label, custom_id } of buttonsOf(message)) {
      buttons.set(`${seen.id} ${label}`, custom_id);
    }
    const allowed = draft.allowed_mentions;
    const replied = !allowed || allowed.replied_user ? message.referenced_message?.author.id : "";
    const pinged = [...seen.pinged, ...notified(seen.raw, allowed), ...(replied ? [replied] : [])];
    seen.pinged = [...new Set(pinged)];
    screen.show(seen);
  }

  function add(room: Room, draft: Draft, extras: { uploads: Upload[]; host: string; to?: string }) {
    const wanted = draft.message_reference?.message_id;
    const replyTo = wanted && world.messages.has(wanted) ? wanted : undefined;
    const message = world.compose(room, world.bot, draft.content?.trim() ?? "", replyTo);
    message.components = draft.components ?? [];
    message.attachments = extras.uploads.map((file) => world.attach(extras.host, file));
    const raws = [message.content];
    const seen: Seen = {
      id: message.id,
      place: placeOf(room),
      raw: message.content,
      get text() {
        return shownText(this.raw);
      },
      get versions() {
        return raws.map(shownText);
      },
      streaming: false,
      pinged: [],
      buttons: [],
      files: extras.uploads.map(({ name, bytes }) => ({ name, bytes })),
      replyTo,
      privateTo: extras.to,
    };
    all.set(message.id, { message, seen, room, raws });
    if (!extras.to) world.publish(room, message, draft.nonce);
    show(seen, message, draft);
    return message;
  }

  function change(id: string, draft: Draft) {
    const post = all.get(id);
    if (!post) return undefined;
    const { message, seen, room, raws } = post;
    message.components = draft.components ?? message.components;
    world.revise(room, message, draft.content?.trim() ?? message.content);
    if (message.content !== seen.raw) raws.push(message.content);
    show(seen, message, draft);
    return message;
  }

  function remove(id: string) {
    const post = all.get(id);
    if (!post) return;
    all.delete(id);
    screen.hide(post.seen);
    world.retract(post.room, id);
  }

  return { all, buttons, add, change, remove };
}
