import type { MessageEntity } from "grammy/types";
import { badRequest } from "./request.ts";

const MENTION = /(?<![\p{L}\p{N}_])@\w{2,32}(?![\p{L}\p{N}_])/gu;
const COMMAND = /(?<![\p{L}\p{N}_/<>])\/\w{1,64}(@\w{3,32})?(?![\p{L}\p{N}_/<>])/gu;
const OPAQUE = new Set(["code", "pre", "text_link", "text_mention", "url"]);

/** Refuses a text as Telegram does. */
export function validate(text: string, entities: MessageEntity[]): void {
  if (!text.trim()) throw badRequest("message text is empty");
  if (/\p{Surrogate}/u.test(text)) throw badRequest("text must be encoded in UTF-8");
  if (text.length > 4096 && [...text].length > 4096) throw badRequest("message is too long");
  const splitsPair = (at: number) => /[\udc00-\udfff]/.test(text.charAt(at));
  for (const entity of entities) {
    const { offset, length } = entity;
    const which = `entity beginning at UTF-16 offset ${offset}`;
    if (!(offset >= 0 && length >= 0 && offset + length <= text.length)) {
      throw badRequest(`${which} ends after the end of the text`);
    }
    if (splitsPair(offset) || splitsPair(offset + length)) {
      throw badRequest(`${which} ends in a middle of a UTF-16 symbol`);
    }
    if (entity.type === "text_link" && !isLink(entity.url)) {
      throw badRequest(`entity URL '${entity.url}' is invalid: Wrong HTTP URL`);
    }
  }
}

function isLink(url: string): boolean {
  if (/^(tg|ton|tonsite):/i.test(url)) return true;
  const whole = url.includes("://") ? url : `http://${url}`;
  if (/^[/?#.]/.test(url) || !URL.canParse(whole)) return false;
  const { protocol, hostname } = new URL(whole);
  return /^https?:$/.test(protocol) && /[.[]/.test(hostname);
}

/** The given entities, and the mentions and commands that Telegram finds outside code and links. */
export function withDetected(text: string, given: MessageEntity[] = []): MessageEntity[] {
  const entities = given.slice(0, 100);
  if (!/[@/]/.test(text)) return entities;
  const urls = [...text.matchAll(/https?:\/\/\S+/g)];
  const taken = [
    ...entities.filter(({ type }) => OPAQUE.has(type)),
    ...urls.map((url) => ({ offset: url.index, length: url[0].length })),
  ];
  for (const [type, pattern] of [
    ["bot_command", COMMAND],
    ["mention", MENTION],
  ] as const) {
    for (const { index: offset, 0: found } of text.matchAll(pattern)) {
      const { length } = found;
      const overlaps = taken.some(
        (it) => it.offset < offset + length && offset < it.offset + it.length,
      );
      if (!overlaps) entities.push({ type, offset, length });
    }
  }
  return entities.sort((a, b) => a.offset - b.offset);
}

/** Whom a message notifies: ids, or the bare username where nobody known has it. */
export function pingsIn(text: string, entities: MessageEntity[], ids: Map<string, string>) {
  return entities.flatMap((entity) => {
    if (entity.type === "text_mention") return String(entity.user.id);
    if (entity.type === "text_link") return /^tg:\/\/user\?id=(\d+)/.exec(entity.url)?.[1] ?? [];
    if (entity.type !== "mention") return [];
    const username = text.slice(entity.offset + 1, entity.offset + entity.length).toLowerCase();
    return ids.get(username) ?? username;
  });
}
