import type { Block, Fit } from "../protocol/index.ts";
import { hasText, plain, plainText } from "./plain.ts";
import { BLOCK_END, INNER_END, type Tape, toTape } from "./tape.ts";

/**
 * Cuts a document into messages that each fit, are valid alone and are not blank. It cuts between
 * blocks if it can, and otherwise between items, lines, sentences, words or graphemes. Code blocks
 * and tables reopen, and numbering carries on. The same input always gives the same parts.
 */
export function split(blocks: Block[], fit: Fit): Block[][] {
  if (!hasText(blocks)) return [];
  if (fit.measure(blocks) <= fit.limit) return [blocks];
  return cutTape(toTape(blocks, fit), 0, fit)
    .map((cut) => cut.blocks)
    .filter(hasText);
}

export interface Cut {
  blocks: Block[];
  /** Where the next part begins. */
  to: number;
  /** How far the tape had to be read. What comes after has no say in this part. */
  reach: number;
}

/** The parts of a tape from one place on, blank ones included. */
export function cutTape(tape: Tape, start: number, fit: Fit): Cut[] {
  const cuts: Cut[] = [];
  for (let from = start; from < tape.text.length; ) {
    const { blocks, to, reach, oversized } = nextCut(tape, from, fit);
    for (const part of oversized ? withoutMarkup(blocks, fit) : [blocks]) {
      cuts.push({ blocks: part, to, reach });
    }
    from = to;
  }
  return cuts;
}

function nextCut(tape: Tape, from: number, fit: Fit): Cut & { oversized?: true } {
  const end = tape.text.length;
  const fits = (blocks: Block[]) => fit.measure(blocks) <= fit.limit;
  // No unit is larger than a code point, which is at most two of a string's.
  const beyond = from + 2 * fit.limit + 2;
  if (end < beyond) {
    const blocks = tape.slice(from, end);
    if (fits(blocks)) return { blocks, to: end, reach: end };
  }
  let { most, reach } = farthestFit(tape, from, beyond, fit);

  // A shorter text can render longer, as when a table's layout changes, so each cut is measured.
  while (most > from) {
    const to = from + bestBreak(tape.text.slice(from, most + 2), most - from);
    if (to === from) break;
    const blocks = tape.slice(from, to);
    if (fits(blocks)) return { blocks, to, reach };
    most = to - 1;
  }

  const to = from + ((tape.text.codePointAt(from) ?? 0) > 0xffff ? 2 : 1);
  return { blocks: tape.slice(from, to), to, reach, oversized: true };
}

/** For a character or a table's row that does not fit inside its markup. */
function withoutMarkup(blocks: Block[], fit: Fit): Block[][] {
  const bare = plain(blocks);
  return plainText(bare).length > 2 ? split(bare, fit) : [bare];
}

/**
 * Finds a place near the last that fits. Size is about proportional to length, so a few guesses
 * usually do. They depend only on what was measured, so a text that grows is cut alike.
 */
function farthestFit(
  tape: Tape,
  from: number,
  beyond: number,
  fit: Fit,
): { most: number; reach: number } {
  const slack = fit.limit >> 6;
  let most = from;
  let tooFar = beyond;
  let reach = from;
  let guess = from + (fit.limit >> 3) + 1;
  for (let round = 1; tooFar - most > Math.max(1, (most - from) >> 5); round++) {
    const place = Math.min(guess, tape.text.length);
    const size = fit.measure(tape.slice(from, place));
    reach = Math.max(reach, place);
    if (size > fit.limit) tooFar = place;
    else {
      most = place;
      if (size >= fit.limit - 2 * slack || place === tape.text.length) break;
    }
    guess = from + Math.floor(((place - from) * (fit.limit - slack)) / size);
    if (round > 4 || !(guess > most && guess < tooFar)) guess = (most + tooFar) >> 1;
  }
  return { most, reach };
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
