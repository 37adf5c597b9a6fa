import type { Message } from "grammy/types";
import type { Place, Said, Saying, Seen, User } from "../emulator.ts";
import { keyOf, known } from "../screen.ts";
import { withDetected } from "./text.ts";
import type { Updates } from "./updates.ts";
import { BOT, type ChatMessage, openTopic, placeOf, type World, write } from "./world.ts";

const OWNER = { id: 99, is_bot: false, first_name: "Owner" };

/** What people do on the emulated Telegram, and the updates that follow from it. */
export function createPeople(world: World, updates: Updates) {
  const roomAt = ({ channel }: Place) => known(world.rooms.get(channel), `chat ${channel}`);
  const accountOf = ({ id }: User) => known(world.users.get(id), `user ${id}`);
  const topicAt = ({ thread }: Place) => (thread ? Number(thread) : undefined);

  /** In privacy mode the bot hears only commands and replies, and not a plain mention. */
  function hears({ chat, text = "", reply_to_message }: ChatMessage) {
    if (!world.settings.privacy || chat.type === "private") return true;
    const [command, bot = BOT.username] = /^\/\w+(?:@(\w+))?/.exec(text) ?? [];
    return command ? bot === BOT.username : reply_to_message?.from?.id === BOT.id;
  }

  function announce(message: ChatMessage) {
    if (hears(message)) updates.push(message.chat.id, { message });
  }

  function wording(text: string, { mention, mentionUser, files }: Saying): Partial<Message> {
    const names = [mention && BOT, mentionUser && accountOf(mentionUser)];
    const whole = [...names.map((it) => (it ? `@${it.username} ` : "")), text].join("").trim();
    const found = withDetected(whole);
    const entities = found.length > 0 ? found : undefined;
    if (!files?.length) return { text: whole, entities };
    return whole ? { caption: whole, caption_entities: entities } : {};
  }

  function media(file: NonNullable<Saying["files"]>[number]): Partial<Message> {
    const keep = (bytes: Buffer) => {
      const file_id = `file${world.fresh()}`;
      world.files.set(file_id, { bytes, delayMs: file.delayMs });
      return { file_id, file_unique_id: file_id, file_size: bytes.length };
    };
    const { name: file_name, mime: mime_type, bytes } = file;
    if (mime_type === "audio/ogg") return { voice: { ...keep(bytes), mime_type, duration: 1 } };
    if (!/^image\/(jpeg|png)$/.test(mime_type)) {
      return { document: { ...keep(bytes), file_name, mime_type } };
    }
    const thumbnail = { ...keep(bytes.subarray(0, 8)), width: 90, height: 68 };
    return { photo: [thumbnail, { ...keep(bytes), width: 1280, height: 960 }] };
  }

  function say(user: User, place: Place, text: string, saying: Saying = {}): Said {
    const room = roomAt(place);
    const [first, ...others] = saying.files?.map(media) ?? [];
    const album = others.length > 0 && { media_group_id: String(world.fresh()) };
    const where = { topic: topicAt(place), replyTo: Number(saying.replyTo) || undefined };
    const add = (content?: Partial<Message>) =>
      write(room, accountOf(user), { ...album, ...content }, where);
    const message = add({ ...first, ...wording(text, saying) });
    const messages = [message, ...others.map(add)];
    messages.forEach(announce);
    return {
      id: String(message.message_id),
      place,
      edit(next) {
        const edit_date = Math.floor(Date.now() / 1000);
        const edited = Object.assign({}, message, wording(next, saying), { edit_date });
        room.messages.set(message.message_id, edited);
        if (hears(edited)) updates.push(room.chat.id, { edited_message: edited });
      },
      delete: () => void room.messages.delete(message.message_id),
      redeliver: () => messages.forEach(announce),
    };
  }

  function send(user: User, place: Place, content: Partial<Message>) {
    const message = write(roomAt(place), accountOf(user), content, { topic: topicAt(place) });
    announce(message);
    return String(message.message_id);
  }

  function supergroup(title: string, is_forum?: true) {
    const id = -1_001_000_000_000 - world.fresh();
    return world.open({ id, type: "supergroup", title, is_forum });
  }

  return {
    say,
    send,
    forward(user: User, place: Place, { id, place: source }: Said) {
      const original = known(roomAt(source).messages.get(Number(id)), `message ${id}`);
      const { text, entities, caption, caption_entities, document, photo, date } = original;
      const sender_user = known(original.from, `the sender of ${id}`);
      const content = { text, entities, caption, caption_entities, document, photo };
      return send(user, place, { ...content, forward_origin: { type: "user", date, sender_user } });
    },
    user(name: string, traits?: { bot?: boolean }): User {
      const id = 100_000 + world.fresh();
      const is_bot = traits?.bot ?? false;
      const wanted = name.toLowerCase().replace(/\W/g, "").slice(0, 16) + (is_bot ? "_bot" : "");
      const free = wanted.length > 1 && !world.idsByUsername.has(wanted);
      const username = free ? wanted : `u${id}${wanted}`;
      world.users.set(String(id), { id, is_bot, first_name: name, username });
      world.idsByUsername.set(username, String(id));
      // Everyone has pressed Start, so the bot may write first.
      world.open({ id, type: "private", first_name: name, username });
      return { id: String(id), name };
    },
    dm: (user: User) => placeOf(accountOf(user).id),
    channel: (title: string) => placeOf(supergroup(title, true).chat.id),
    group(title: string) {
      return placeOf(world.open({ id: -4_000_000 - world.fresh(), type: "group", title }).chat.id);
    },
    thread(channel: Place) {
      return placeOf(channel.channel, openTopic(roomAt(channel), OWNER, "A topic").message_id);
    },
    upgrade(group: Place) {
      const old = roomAt(group);
      const next = supergroup(old.chat.title ?? "");
      const notices = [
        write(old, OWNER, { migrate_to_chat_id: next.chat.id }),
        write(next, OWNER, { migrate_from_chat_id: old.chat.id }),
      ];
      old.movedTo = next.chat.id;
      for (const message of notices) updates.push(message.chat.id, { message });
      return placeOf(next.chat.id);
    },
    replyInGeneral(user: User, { channel }: Place, text: string, saying?: Saying) {
      const earlier = write(roomAt({ channel }), OWNER, { text: "An earlier message" });
      return say(user, { channel }, text, { replyTo: String(earlier.message_id), ...saying });
    },
    command(user: User, place: Place, line: string) {
      const [, name = "", rest] = /^\/?(\w*)(.*)$/s.exec(line) ?? [];
      const inGroup = roomAt(place).chat.type !== "private";
      const suffix = inGroup && !rest?.startsWith("@") ? `@${BOT.username}` : "";
      const content = wording(`/${name}${suffix}${rest}`, {});
      const menu = world.menus.get("all_group_chats") ?? world.menus.get("default");
      if (suffix && menu?.find(({ command }) => command === name)?.is_ephemeral) {
        const ephemeral_message_id = world.fresh();
        world.acts.set(String(ephemeral_message_id), { user: user.id, place, at: Date.now() });
        Object.assign(content, { ephemeral_message_id, receiver_user: BOT });
      }
      send(user, place, content);
    },
    click(user: User, { id: postId, place }: Seen, label: string) {
      const { message } = known(world.posts.get(`${place.channel}/${postId}`), `post ${postId}`);
      // A client may still show a button that an edit has removed.
      const data = known(
        world.buttons.get(`${place.channel}/${postId}/${label}`),
        `button "${label}"`,
      );
      const id = String(world.fresh());
      world.acts.set(id, { user: user.id, place, at: Date.now() });
      const query = { id, from: accountOf(user), chat_instance: place.channel, data };
      updates.push(message.chat.id, { callback_query: { ...query, message: { ...message } } });
    },
    pressStop(_: User, place: Place) {
      const { chat } = roomAt(place);
      if (chat.type !== "private") throw new Error("Only private chats have a Stop button");
      const draft_id = world.drafts.get(keyOf(place))?.id ?? 1;
      const stopped_message_generation = { chat, message_thread_id: topicAt(place), draft_id };
      updates.push(chat.id, { stopped_message_generation });
    },
  };
}
