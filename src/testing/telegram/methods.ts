import type { ChatMember, File, ForumTopic, Message, Opts, UserFromGetMe } from "grammy/types";
import type { Place, Seen } from "../emulator.ts";
import { keyOf } from "../screen.ts";
import { badRequest, Refusal, type Upload } from "./request.ts";
import { pingsIn, validate, withDetected } from "./text.ts";
import { BOT, openTopic, placeOf, type World, write } from "./world.ts";

/** How long a press or an ephemeral command can be answered. */
const ANSWER_MS = 15_000;

type Target = { chat_id?: number | string; message_thread_id?: number };
type Content = Pick<Message, "text" | "entities" | "reply_markup">;
type Sent = Omit<Opts<"sendMessage">, "text">;

/** The Bot API's methods, besides those that receive updates. */
export function createMethods(world: World) {
  function roomOf({ chat_id, message_thread_id: topic }: Target) {
    const room = world.rooms.get(String(chat_id));
    if (!room) throw badRequest("chat not found");
    if (room.movedTo) {
      const words = "Bad Request: group chat was upgraded to a supergroup chat";
      throw new Refusal(400, words, { migrate_to_chat_id: room.movedTo });
    }
    if (topic && !room.messages.get(topic)?.forum_topic_created) {
      throw badRequest("message thread not found");
    }
    return room;
  }

  function contentOf(params: Pick<Opts<"editMessageText">, "text" | "entities">): Content {
    const text = String(params.text ?? "");
    validate(text, params.entities ?? []);
    const entities = withDetected(text, params.entities);
    return { text, entities: entities.length > 0 ? entities : undefined };
  }

  function keyboardOf({ reply_markup }: Pick<Sent, "reply_markup">) {
    if (!reply_markup || !("inline_keyboard" in reply_markup)) return undefined;
    for (const button of reply_markup.inline_keyboard.flat()) {
      const size = "callback_data" in button ? Buffer.byteLength(button.callback_data) : 1;
      if (size < 1 || size > 64) throw badRequest("BUTTON_DATA_INVALID");
    }
    return reply_markup;
  }

  function display(seen: Seen, { text = "", entities = [], reply_markup }: Content) {
    seen.raw = text;
    seen.text = text.trimEnd();
    seen.versions.push(seen.text);
    seen.pinged = [...new Set([...seen.pinged, ...pingsIn(text, entities, world.idsByUsername)])];
    const buttons = reply_markup?.inline_keyboard.flat() ?? [];
    seen.buttons = buttons.map((button) => button.text);
    for (const button of buttons) {
      if (!("callback_data" in button)) continue;
      world.buttons.set(`${seen.place.channel}/${seen.id}/${button.text}`, button.callback_data);
    }
    world.screen.show(seen);
  }

  function blank(id: string, place: Place): Seen {
    const lists = { versions: [], pinged: [], buttons: [], files: [] };
    return { id, place, text: "", raw: "", streaming: false, ...lists };
  }

  /** The fields that make a message ephemeral, if it is to be and may be. */
  function whisperOf({ ephemeral_message_parameters: to, reply_parameters, chat_id }: Sent) {
    if (!to) return undefined;
    const receiver_user = world.users.get(String(to.receiver_user_id));
    if (!receiver_user || Number(chat_id) > 0) throw badRequest("USER_ID_INVALID");
    const cause = to.callback_query_id ?? reply_parameters?.ephemeral_message_id;
    const act = world.acts.get(String(cause));
    const timely = act?.user === String(receiver_user.id) && Date.now() - act.at < ANSWER_MS;
    if (cause && !timely) throw badRequest("message to be replied not found");
    if (!cause && world.settings.privacy) throw badRequest("BOT_NOT_ADMIN");
    return { receiver_user, ephemeral_message_id: world.fresh() };
  }

  function send(params: Sent, content: Partial<Message>, files: Upload[] = []) {
    const room = roomOf(params);
    const { message_thread_id: topic, reply_parameters: reply } = params;
    const replyTo = room.messages.get(reply?.message_id ?? 0)?.message_id;
    if (reply?.message_id && !replyTo && !reply.allow_sending_without_reply) {
      throw badRequest("message to be replied not found");
    }
    const whisper = whisperOf(params);
    const whole = { ...content, ...whisper, reply_markup: keyboardOf(params) };
    const message = write(room, BOT, whole, { topic, replyTo });
    const id = whisper ? `e${whisper.ephemeral_message_id}` : String(message.message_id);
    const seen = { ...blank(id, placeOf(room.chat.id, topic)), files };
    if (replyTo) seen.replyTo = String(replyTo);
    if (whisper) seen.privateTo = String(whisper.receiver_user.id);
    world.posts.set(`${room.chat.id}/${id}`, { seen, message });
    display(seen, message);
    return message;
  }

  function sendFile(params: Sent, upload: Upload | undefined, kind: "photo" | "document") {
    if (!upload) throw badRequest(`there is no ${kind} in the request`);
    const { bytes, name: file_name } = upload;
    if (bytes.length === 0) throw badRequest("file must be non-empty");
    if (bytes.length > 50 * 2 ** 20) throw new Refusal(413, "Request Entity Too Large");
    const file_id = `file${world.fresh()}`;
    const file = { file_id, file_unique_id: file_id, file_size: bytes.length };
    world.files.set(file_id, upload);
    if (kind === "document") return send(params, { document: { ...file, file_name } }, [upload]);
    const isPicture = /^(ffd8ff|89504e47)/.test(bytes.toString("hex", 0, 4));
    if (!isPicture || bytes.length > 10 * 2 ** 20) throw badRequest("IMAGE_PROCESS_FAILED");
    return send(params, { photo: [{ ...file, width: 1280, height: 960 }] }, [upload]);
  }

  function postOf(params: Target, id: number | string | undefined, verb: string) {
    const post = world.posts.get(`${roomOf(params).chat.id}/${id}`);
    if (!post) throw badRequest(`message to ${verb} not found`);
    return post;
  }

  function edit(params: Opts<"editMessageText">, id: number | string | undefined) {
    const { seen, message } = postOf(params, id, "edit");
    if (message.text === undefined) throw badRequest("there is no text in the message to edit");
    const next = { ...contentOf(params), reply_markup: keyboardOf(params) };
    const look = (it: Content) => JSON.stringify([it.text, it.entities, it.reply_markup]);
    if (look(next) === look(message)) {
      throw badRequest(
        "message is not modified: specified new message content and reply markup are exactly " +
          "the same as a current content and reply markup of the message",
      );
    }
    display(seen, Object.assign(message, next, { edit_date: Math.floor(Date.now() / 1000) }));
    return message;
  }

  function remove(params: Target, id: number | string) {
    const { seen, message } = postOf(params, id, "delete");
    world.posts.delete(`${message.chat.id}/${id}`);
    roomOf(params).messages.delete(message.message_id);
    world.screen.hide(seen);
    return true;
  }

  return {
    getMe: (): UserFromGetMe => ({
      ...BOT,
      can_join_groups: true,
      can_read_all_group_messages: !world.settings.privacy,
      supports_inline_queries: false,
      supports_join_request_queries: false,
      can_connect_to_business: false,
      can_manage_bots: false,
      has_main_web_app: false,
      has_topics_enabled: true,
      allows_users_to_create_topics: true,
    }),
    sendMessage: (params: Opts<"sendMessage">) => send(params, contentOf(params)),
    sendPhoto: (params: Sent, upload?: Upload) => sendFile(params, upload, "photo"),
    sendDocument: (params: Sent, upload?: Upload) => sendFile(params, upload, "document"),
    editMessageText: (params: Opts<"editMessageText">) => edit(params, params.message_id),
    editEphemeralMessageText: (params: Opts<"editEphemeralMessageText">) =>
      Boolean(edit(params, `e${params.ephemeral_message_id}`)),
    deleteMessage: (params: Opts<"deleteMessage">) => remove(params, params.message_id),
    deleteEphemeralMessage: (params: Opts<"deleteEphemeralMessage">) =>
      remove(params, `e${params.ephemeral_message_id}`),
    sendChatAction: (params: Opts<"sendChatAction">) => Boolean(roomOf(params)),
    sendMessageDraft(params: Opts<"sendMessageDraft">) {
      const { chat } = roomOf(params);
      const { draft_id: id, text = "" } = params;
      if (chat.type !== "private") throw badRequest("TEXTDRAFT_PEER_INVALID");
      if (!id) throw badRequest("RANDOM_ID_INVALID");
      if (text) contentOf(params);
      const key = keyOf(placeOf(chat.id, params.message_thread_id));
      const texts = world.drafts.get(key)?.texts ?? [];
      texts.push(text);
      world.drafts.set(key, { id, texts });
      return true;
    },
    answerCallbackQuery({ callback_query_id: id, text }: Opts<"answerCallbackQuery">) {
      const press = world.acts.get(id);
      if (!press || press.answered || Date.now() - press.at > ANSWER_MS) {
        throw badRequest("query is too old and response timeout expired or query ID is invalid");
      }
      if (text && [...text].length > 200) throw badRequest("MESSAGE_TOO_LONG");
      press.answered = true;
      if (text) display({ ...blank(`q${id}`, press.place), privateTo: press.user }, { text });
      return true;
    },
    createForumTopic(params: Opts<"createForumTopic">): ForumTopic {
      const room = roomOf(params);
      const { name } = params;
      if (room.chat.type !== "private") {
        if (!room.chat.is_forum) throw badRequest("the chat is not a forum");
        if (world.settings.privacy) throw badRequest("not enough rights to create a topic");
      }
      if (!name?.trim()) throw badRequest("TOPIC_TITLE_EMPTY");
      const message_thread_id = openTopic(room, BOT, name).message_id;
      return { message_thread_id, name, icon_color: 0x6fb9f0 };
    },
    setMyCommands({ commands, scope }: Opts<"setMyCommands">) {
      for (const { command, description } of commands) {
        if (!/^[a-z0-9_]{1,32}$/.test(command)) throw badRequest("BOT_COMMAND_INVALID");
        if (!description || description.length > 256) {
          throw badRequest("BOT_COMMAND_DESCRIPTION_INVALID");
        }
      }
      world.menus.set(scope?.type ?? "default", commands);
      return true;
    },
    getChatMember(params: Opts<"getChatMember">): ChatMember {
      const user = roomOf(params) && world.users.get(String(params.user_id));
      if (!user) throw badRequest("member not found");
      return { status: "member", user };
    },
    getFile({ file_id }: Opts<"getFile">): File {
      const file_size = world.files.get(file_id)?.bytes.length;
      if (file_size === undefined) throw badRequest("invalid file_id");
      if (file_size > 20 * 2 ** 20) throw badRequest("file is too big");
      return { file_id, file_unique_id: file_id, file_size, file_path: `documents/${file_id}` };
    },
  };
}
