import { type GrowingText, growingText } from "../../markdown/index.ts";
import type { Block, Capabilities, Post } from "../../protocol/index.ts";
import { fitFor, withSpeaker } from "./parts.ts";

/** The text of a preview. Writing to it costs next to nothing; the work is done on reading. */
export interface PreviewText {
  push(text: string): void;
  restart(): void;
  speak(speaker: Post["speaker"]): void;
  /** The text so far, without secrets, message by message. */
  parts(): Block[][];
}

/** The longest secret that is still found when it arrives in pieces. */
const LONGEST_SECRET = 1024;
const PLAIN_WORD = /^[*_("']*[A-Za-z][a-z']{0,15}[*_)"'.,:;!?]*$/;

export function previewText(
  capabilities: Capabilities,
  redact: (text: string) => string,
  firstSpeaker: Post["speaker"],
): PreviewText {
  let speaker = firstSpeaker;
  let unread = "";
  let read = "";
  let recent = "";
  let growing: GrowingText | undefined;
  let parts: Block[][] = [];

  return {
    push(text) {
      unread += text;
    },
    restart() {
      unread = read = recent = "";
      growing = undefined;
      parts = [];
    },
    speak(next) {
      speaker = next;
      growing = undefined;
    },
    parts() {
      const fresh = unread.slice(0, safeLength(unread));
      if (growing && fresh === "") return parts;
      unread = unread.slice(fresh.length);
      read += fresh;
      recent = recent.slice(-LONGEST_SECRET) + fresh;
      if (growing && redact(recent) === recent) {
        growing.push(fresh);
      } else {
        // Also when a secret has come, since its beginning may have been pushed already.
        growing = growingText(fitFor(capabilities, { speaker }));
        growing.push(redact(read));
      }
      parts = withSpeaker(capabilities, { speaker }, growing.parts());
      return parts;
    },
  };
}

/** Half a secret cannot be recognised, so an unfinished word waits unless it is a plain one. */
function safeLength(text: string): number {
  const earliest = Math.max(0, text.length - LONGEST_SECRET);
  let start = text.length;
  while (start > earliest && /[!-~]/.test(text.charAt(start - 1))) start--;
  return PLAIN_WORD.test(text.slice(start)) ? text.length : start;
}
