import { parse, plain, split } from "../../markdown/index.ts";
import type { Block, Capabilities, Fit, Post, Span } from "../../protocol/index.ts";
import type { Letter, Progress } from "../../store/outbox.ts";

/** What one mention may take up, in any platform's units. */
const MENTION = 32;

/** What goes before the text of a message. */
type Prefix = Pick<Post, "speaker" | "mentions">;

/** The name that goes into the text, where a post cannot carry its own. */
function nameOf(capabilities: Capabilities, { speaker }: Prefix): Span | undefined {
  return speaker && !capabilities.speakers ? { text: `${speaker.name}:`, bold: true } : undefined;
}

/** The room for text, once the speaker's name and the mentions have theirs. */
export function fitFor(capabilities: Capabilities, prefix: Prefix): Fit {
  const name = nameOf(capabilities, prefix);
  if (!name && !prefix.mentions) return capabilities;
  const forName = name ? capabilities.measure([{ type: "paragraph", spans: [name] }]) + 4 : 0;
  const taken = forName + MENTION * (prefix.mentions?.length ?? 0);
  return {
    limit: Math.max(capabilities.limit - taken, Math.ceil(capabilities.limit / 10)),
    measure: (blocks) => capabilities.measure(blocks),
  };
}

/** Puts the speaker's name before the first part, where the platform needs that. */
export function withSpeaker(
  capabilities: Capabilities,
  prefix: Prefix,
  parts: Block[][],
): Block[][] {
  const name = nameOf(capabilities, prefix);
  if (!name || !parts[0]) return parts;
  const [first, ...rest] = parts[0];
  const opening: Block[] =
    first?.type === "paragraph"
      ? [{ type: "paragraph", spans: [name, { text: " " }, ...first.spans] }, ...rest]
      : [{ type: "paragraph", spans: [name] }, ...parts[0]];
  return parts.with(0, opening);
}

/** A letter's text, message by message. Every node gets the same, so progress can be a count. */
export function partsOf(capabilities: Capabilities, letter: Letter, progress: Progress): Block[][] {
  const fit = fitFor(capabilities, letter);
  const words = (text: string) =>
    split([{ type: "paragraph", spans: [{ text: text.toWellFormed() }] }], fit);

  const text = split(parse(letter.text), fit);
  // A click is answered even where there is nothing to say.
  if (text.length === 0 && letter.privateTo?.handle && !letter.file) return [[]];
  // No platform takes buttons without a text.
  const body = text.length === 0 && letter.buttons?.length ? words("…") : text;
  const apology = progress.apology ? words(progress.apology) : [];
  const parts = withSpeaker(capabilities, letter, [...body, ...apology]);
  for (const index of progress.plain ?? []) {
    parts.splice(index, 1, ...split(plain(parts[index] ?? []), fit));
  }
  return parts;
}
