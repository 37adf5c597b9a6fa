import type { Block, Fit } from "../protocol/index.ts";
import { hasText } from "./plain.ts";
import { BLOCK_END, INNER_END, type Tape, toTape } from "./tape.ts";

/**
 * Cuts a document into messages that each fit, are valid alone and are not blank. It cuts between
 * blocks if it can, and otherwise between items, lines, sentences, words or graphemes. Code blocks
 * and tables reopen, and numbering carries on. The same input always gives the same parts.
 */
export function split(blocks: Block[], fit: Fit): Block[][] {
  if (!hasText(blocks)) return [];
  if (fit.measure(blocks) <= fit.limit) return [blocks];
  return cutTape(toTape(blocks, fit), 0, fit).map((cut) => cut.blocks);
}

export interface Cut {
  blocks: Block[];
  /** Where the next part begins. */
  to: number;
  /** How far the tape had to be read. What comes after has no say in this part. */
  reach: number;
}

/** The parts of a tape from one place on. */
export function cutTape(tape: Tape, start: number, fit: Fit): Cut[] {
  const cuts: Cut[] = [];
  for (let from = start; from < tape.text.length; ) {
    const cut = nextCut(tape, from, fit);
    if (hasText(cut.blocks)) cuts.push(cut);
    from = cut.to;
  }
  return cuts;
}

function nextCut(tape: Tape, from: number, fit: Fit): Cut {
  const end = tape.text.length;
  const fits = (blocks: Block[]) => fit.measure(blocks) <= fit.limit;
  const aim = fit.limit - (fit.limit >> 6);
  let most = from;
  // No unit is larger than a code point, which is at most two of a string's.
  let tooFar = from + 2 * fit.limit + 2;
  let reach = from;

  // Size is about proportional to length, so a few guesses usually do. After those, halve.
  let guess = from + fit.limit;
  for (let round = 1; tooFar - most > 1; round++) {
    const place = Math.min(guess, end);
    const blocks = tape.slice(from, place);
    const size = fit.measure(blocks);
    reach = Math.max(reach, place);
    if (size > fit.limit) tooFar = place;
    else if (place === end) return { blocks, to: end, reach };
    else most = place;
    if (tooFar - most <= (most - from) >> 5) break;
    if (most === place && size >= aim - (fit.limit >> 6)) break;
    guess = from + Math.floor(((place - from) * aim) / size);
    if (round > 3 || !(guess > most && guess < tooFar)) guess = (most + tooFar) >> 1;
  }

  // The search stops a little short, and that little may be all that is left.
  const near = most + ((most - from) >> 2) + 2;
  reach = Math.max(reach, near);
  if (end <= near && fits(tape.slice(from, end)))
    return { blocks: tape.slice(from, end), to: end, reach };

  // A shorter text can render longer, as when a table's layout changes, so each cut is measured.
  while (most > from) {
    const to = from + bestBreak(tape.text.slice(from, most + 2), most - from);
    if (to === from) break;
    const blocks = tape.slice(from, to);
    if (fits(blocks)) return { blocks, to, reach };
    most = to - 1;
  }

  // Not one character fits inside its markup, so it goes without.
  const [text = ""] = tape.text.slice(from, from + 2);
  return { blocks: [{ type: "paragraph", spans: [{ text }] }], to: from + text.length, reach };
}

/** Where to cut, best first. Each matches up to the last such place. */
const BREAKS = [
  BLOCK_END,
  INNER_END,
  "[^\\n]\\n(?!\\n)",
  "\\n",
  "[.!?…][\"'”’)]? |[。！？][」』”）]?",
  "[ \\t]",
  "[、，；]",
].map((place) => new RegExp(`^.*(?:${place})`, "s"));

let graphemes: Intl.Segmenter | undefined;

/** The best place in the second half of the first `most` units of `text`. */
function bestBreak(text: string, most: number): number {
  graphemes ??= new Intl.Segmenter();
  const half = most >> 1;
  const candidates = text.slice(half, most);
  let place = most;
  for (const pattern of BREAKS) {
    const found = pattern.exec(candidates);
    if (!found) continue;
    place = half + found[0].length;
    break;
  }
  const whole = graphemes.segment(text).containing(place)?.index ?? place;
  if (whole > 0) return whole;
  // One grapheme can be longer than a message. Its code points at least stay whole.
  return (text.codePointAt(most - 1) ?? 0) > 0xffff ? most - 1 : most;
}
