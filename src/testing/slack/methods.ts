import type { AuthTestResponse, ConversationsRepliesResponse } from "@slack/web-api";
import { type Args, additionOf, contentOf, metadataOf, refuse } from "./content.ts";
import { BOT, type Content, type Message, sourceOf, TEAM, type Workspace } from "./workspace.ts";

/** What a test can change about the workspace's plan and the app's settings. */
export interface Settings {
  streaming: boolean;
  agentSessions: boolean;
  scopes: string[];
  /** Each thread's status, under `channel/thread`. */
  statuses: Map<string, string>;
}

export type Methods = Record<string, (args: Args) => object>;

/** The Web API. A method gives its answer without `ok`, or throws a `Refusal`. */
export function webApi(workspace: Workspace, settings: Settings, url: () => string): Methods {
  const { publish, revise } = workspace;

  const channelOf = (id = "") => workspace.channels.get(id) ?? refuse("channel_not_found");
  const userOf = (id = "") => workspace.users.get(id) ?? refuse("user_not_found");
  const speakerOf = (args: Args) =>
    settings.scopes.includes("chat:write.customize") ? args.username : undefined;
  const streamed = (source: string): Content => ({
    pieces: [{ dialect: "markdown", source }],
    buttons: [],
  });

  function own(args: Args) {
    const channel = channelOf(args.channel);
    const message = channel.messages.get(args.ts ?? "") ?? refuse("message_not_found");
    return { channel, post: workspace.posts.get(message.ts) ?? refuse("cant_update_message") };
  }

  function extend(args: Args, open: boolean) {
    const { channel, post } = own(args);
    if (!post.seen.streaming) refuse(post.closedBy ?? "message_not_in_streaming_state");
    const { text, tasks } = additionOf(args);
    if (open && !text && tasks.size === 0) refuse("no_text");
    const content = streamed(sourceOf(post.history.at(-1)) + text);
    if (!open && args.blocks) {
      const footer = contentOf({ blocks: args.blocks });
      content.pieces.push(...footer.pieces);
      content.buttons = footer.buttons;
    }
    for (const [id, task] of tasks) post.tasks.set(id, task);
    if (!open) post.message.metadata = metadataOf(args);
    revise(channel, post, content, open);
    return { channel: channel.id, ts: args.ts };
  }

  /** One page of messages. Metadata shows only when it is asked for. */
  function page(messages: Message[], args: Args, newestFirst: boolean) {
    const { oldest = "0", latest = "9" } = args;
    const matching = messages.filter(({ ts }) => ts > oldest && ts < latest);
    if (newestFirst) matching.reverse();
    const start = Number(args.cursor ?? 0);
    const end = start + Math.min(Number(args.limit ?? 100), 1000);
    const has_more = end < matching.length;
    return {
      messages: matching.slice(start, end).map((message) => ({
        ...message,
        metadata: args.include_all_metadata === "true" ? message.metadata : undefined,
      })),
      has_more,
      response_metadata: { next_cursor: has_more ? String(end) : "" },
    } satisfies Partial<ConversationsRepliesResponse>;
  }

  function setStatus(args: Args) {
    const thread = args.thread_ts ?? refuse("invalid_arguments");
    settings.statuses.set(`${channelOf(args.channel_id).id}/${thread}`, args.status ?? "");
    return {};
  }

  return {
    "auth.test": (): Partial<AuthTestResponse> => ({
      team: "Party",
      team_id: TEAM,
      user: "partyline",
      user_id: BOT.user,
      bot_id: BOT.bot_id,
    }),
    "apps.connections.open": () => ({ url: `${url().replace("http", "ws")}/link` }),
    "users.info": (args) => ({ user: userOf(args.user) }),
    "conversations.info"(args) {
      const { id, name, user } = channelOf(args.channel);
      return { channel: { id, name, user, is_im: Boolean(user), is_channel: !user } };
    },
    "conversations.open": (args) => ({
      channel: { id: workspace.dm(userOf(args.users).id ?? "").id },
    }),
    "conversations.history": (args) =>
      page([...(channelOf(args.channel).lines.get("")?.values() ?? [])], args, true),
    "conversations.replies"(args) {
      const { messages, lines } = channelOf(args.channel);
      const root = messages.get(args.ts ?? "");
      const replies = lines.get(args.ts ?? "");
      if (!root && !replies) refuse("thread_not_found");
      const found = page([...(replies?.values() ?? [])], args, false);
      // The root leads every page, whatever range was asked for.
      return { ...found, messages: root ? [root, ...found.messages] : found.messages };
    },

    "chat.postMessage"(args) {
      const direct = workspace.users.has(args.channel ?? "");
      const channel = direct ? workspace.dm(args.channel ?? "") : channelOf(args.channel);
      const fields = { thread_ts: args.thread_ts, metadata: metadataOf(args) };
      const { message } = publish(channel, fields, contentOf(args), { speaker: speakerOf(args) });
      return { channel: channel.id, ts: message.ts, message };
    },
    "chat.postEphemeral"(args) {
      const extras = { privateTo: userOf(args.user).id, speaker: speakerOf(args) };
      const fields = { thread_ts: args.thread_ts };
      const post = publish(channelOf(args.channel), fields, contentOf(args), extras);
      return { message_ts: post.message.ts };
    },
    "chat.update"(args) {
      const { channel, post } = own(args);
      if (post.seen.streaming) refuse("streaming_state_conflict");
      if ((args.text?.length ?? 0) > 4000) refuse("msg_too_long");
      const content = contentOf(args);
      post.message.metadata = metadataOf(args) ?? post.message.metadata;
      post.tasks.clear();
      revise(channel, post, content, false);
      return { channel: channel.id, ts: args.ts };
    },
    "chat.delete"(args) {
      const { channel, post } = own(args);
      workspace.remove(channel, post.message);
      return { channel: channel.id, ts: args.ts };
    },

    "chat.startStream"(args) {
      const channel = channelOf(args.channel);
      if (!settings.streaming) refuse("feature_disabled");
      if (!args.thread_ts) refuse("invalid_thread_ts");
      if (!channel.user && !args.recipient_team_id) refuse("missing_recipient_team_id");
      if (!channel.user && !args.recipient_user_id) refuse("missing_recipient_user_id");
      const { text, tasks } = additionOf(args);
      const fields = { thread_ts: args.thread_ts, streaming_state: "in_progress" } as const;
      const extras = { streaming: true, speaker: speakerOf(args) };
      const post = publish(channel, fields, streamed(text), extras);
      post.tasks = tasks;
      return { channel: channel.id, ts: post.message.ts };
    },
    "chat.appendStream": (args) => extend(args, true),
    "chat.stopStream": (args) => extend(args, false),

    "agents.sessions.setStatus": (args) =>
      settings.agentSessions ? setStatus(args) : refuse("feature_disabled"),
    "assistant.threads.setStatus": setStatus,

    "files.getUploadURLExternal"({ filename, length }) {
      if (!filename || !Number(length)) refuse("missing_argument");
      if (Number(length) > 2 ** 30) refuse("file_upload_size_restricted");
      const id = workspace.newId("F");
      workspace.files.set(id, { name: filename, mime: "application/octet-stream" });
      return { file_id: id, upload_url: `${url()}/upload/${id}` };
    },
    "files.completeUploadExternal"(args) {
      const listed: { id: string }[] = JSON.parse(args.files ?? "[]");
      const uploads = listed.map(({ id }) => {
        const { name, mime, bytes } = workspace.files.get(id) ?? refuse("file_not_found");
        return { id, name, mime, bytes: bytes ?? refuse("file_not_found") };
      });
      const files = uploads.map(({ id, name, mime, bytes }) => ({
        id,
        name,
        mimetype: mime,
        size: bytes.length,
        url_private: `${url()}/files/${id}`,
      }));
      const extras = { files: uploads.map(({ name, bytes }) => ({ name, bytes })) };
      const fields = { thread_ts: args.thread_ts, files };
      publish(channelOf(args.channel_id), fields, { pieces: [], buttons: [] }, extras);
      return { files: listed };
    },
  };
}
