import type { Message, MessageEntity, MessageOrigin } from "grammy/types";
import type { Attachment } from "../../src/protocol/index.ts";

/** Text and its entities as Markdown, without the first `skip` characters. */
export function toMarkdown(text: string, entities: MessageEntity[] = [], skip = 0): string {
  const outerFirst = entities.toSorted((a, b) => a.offset - b.offset || b.length - a.length);
  // At one place, inner entities close first, and then outer ones open first.
  const marks: { at: number; order: number; text: string }[] = [];
  for (const [index, entity] of outerFirst.entries()) {
    let start = Math.max(entity.offset, skip);
    let inside = text.slice(start, entity.offset + entity.length);
    if (entity.type !== "pre") {
      // Markdown ignores emphasis that begins or ends with a space.
      start += inside.length - inside.trimStart().length;
      inside = inside.trim();
    }
    const end = start + inside.length;
    const pair = inside && markupFor(entity, inside);
    if (!pair) continue;
    const block = entity.type === "pre" || entity.type.endsWith("blockquote");
    const before = block && start > skip && text[start - 1] !== "\n" ? "\n" : "";
    const after = block && end < text.length && text[end] !== "\n" ? "\n" : "";
    marks.push({ at: start, order: index, text: before + pair[0] });
    marks.push({ at: end, order: -1 - index, text: pair[1] + after });
    if (!entity.type.endsWith("blockquote")) continue;
    for (const line of inside.matchAll(/\n/g)) {
      marks.push({ at: start + line.index + 1, order: -Infinity, text: "> " });
    }
  }
  let markdown = "";
  let done = skip;
  for (const mark of marks.sort((a, b) => a.at - b.at || a.order - b.order)) {
    markdown += text.slice(done, mark.at) + mark.text;
    done = mark.at;
  }
  return (markdown + text.slice(done)).trimEnd();
}

function markupFor(entity: MessageEntity, inside: string): [string, string] | undefined {
  switch (entity.type) {
    case "bold":
      return ["**", "**"];
    case "italic":
      return ["*", "*"];
    case "strikethrough":
      return ["~~", "~~"];
    case "text_link":
      return ["[", /[\s()]/.test(entity.url) ? `](<${entity.url}>)` : `](${entity.url})`];
    case "text_mention":
      return ["@", ""];
    case "blockquote":
    case "expandable_blockquote":
      return ["> ", "\n"];
    case "code": {
      const fence = fenceFor(inside, 1);
      return fence === "`" ? [fence, fence] : [`${fence} `, ` ${fence}`];
    }
    case "pre": {
      const fence = fenceFor(inside, 3);
      return [`${fence}${entity.language ?? ""}\n`, inside.endsWith("\n") ? fence : `\n${fence}`];
    }
    default:
      return undefined;
  }
}

function fenceFor(code: string, shortest: number) {
  const runs = code.match(/`+/g) ?? [];
  return "`".repeat(runs.reduce((length, run) => Math.max(length, run.length + 1), shortest));
}

/** The file in a message, if it is of a kind that the hub can read. */
export function attachmentsOf(message: Message): Attachment[] | undefined {
  const { photo, voice, audio, document, animation } = message;
  const largest = photo?.reduce((a, b) => (b.width * b.height > a.width * a.height ? b : a));
  if (largest) return attach(largest, "photo.jpg", "image/jpeg");
  // Telegram's own name ends in .oga, which transcription services refuse.
  if (voice) return attach(voice, "voice.ogg", voice.mime_type ?? "audio/ogg");
  // A GIF comes with a `document` too, for old bots.
  const file = audio ?? (animation ? undefined : document);
  return file ? attach(file, file.file_name ?? "file", file.mime_type) : undefined;
}

function attach(file: { file_id: string; file_size?: number }, name: string, mime?: string) {
  const size = Number(file.file_size) || undefined;
  return [{ ref: String(file.file_id), name: String(name), mime: mime?.toString(), size }];
}

/** A few words for what is neither text nor a file, so that the agent has something to answer. */
export function describe(message: Message): string | undefined {
  const thing = thingIn(message);
  const { forward_origin: origin } = message;
  if (!origin) return thing && `[${thing}]`;
  return `[Forwarded from ${sourceOf(origin)}]${thing ? `\n[${thing}]` : ""}`;
}

function thingIn(message: Message): string | undefined {
  const { sticker, location, venue, contact, poll, dice, checklist, rich_message } = message;
  if (sticker) return `Sticker ${sticker.emoji ?? ""}`.trim();
  if (location) {
    const place = venue ? `${venue.title}, ${venue.address}, ` : "";
    return `Location: ${place}${location.latitude}, ${location.longitude}`;
  }
  if (contact) return `Contact: ${nameOf(contact)}, ${contact.phone_number}`;
  if (poll) return `Poll: ${poll.question} (${poll.options.map(({ text }) => text).join("; ")})`;
  if (dice) return `Dice ${dice.emoji}: ${dice.value}`;
  if (checklist) {
    return `Checklist: ${checklist.title} (${checklist.tasks.map(({ text }) => text).join("; ")})`;
  }
  if (rich_message) return `Rich message: ${rich_message.blocks.map(wordsIn).join("\n")}`;
  if (message.animation) return "GIF";
  if (message.video || message.video_note) return "Video";
  if (message.story) return "Story";
  if (message.game) return "Game";
  if (message.invoice) return "Invoice";
  return message.paid_media ? "Paid media" : undefined;
}

/** The text of a rich block, whichever of its many kinds it is. */
function wordsIn(node: unknown): string {
  if (typeof node === "string") return node;
  if (typeof node !== "object" || node === null) return "";
  if (Array.isArray(node)) return node.map(wordsIn).join("");
  if ("text" in node) return wordsIn(node.text);
  const parts = Object.values(node).filter((value) => typeof value === "object");
  return `${parts.flat(2).map(wordsIn).join(" ")} `;
}

function sourceOf(origin: MessageOrigin): string {
  if (origin.type === "hidden_user") return origin.sender_user_name;
  if (origin.type === "user") return nameOf(origin.sender_user);
  return nameOf(origin.type === "chat" ? origin.sender_chat : origin.chat);
}

/** What a person or a chat is called. */
export function nameOf(who: { first_name?: string; last_name?: string; title?: string }): string {
  const name = who.title ?? who.first_name ?? "Someone";
  return who.last_name ? `${name} ${who.last_name}` : String(name);
}
