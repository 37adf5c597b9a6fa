import { isDeepStrictEqual } from "node:util";
import type { Block, Fit } from "../protocol/index.ts";
import { hasText } from "./plain.ts";
import { reopenAt } from "./reopen.ts";
import { type Cut, cutTape } from "./split.ts";
import { type Tape, toTape } from "./tape.ts";
import { parseFinished } from "./unfinished.ts";

/** An answer that is still being written. */
export interface GrowingText {
  /** Adds to the Markdown. Nothing is parsed until `parts` is called. */
  push(text: string): void;
  /**
   * The messages so far, without half-written markup. A part that has not changed is the same
   * array as last time. They lag where the text is costly to read again. The finished text still
   * needs `split`, which holds nothing back.
   */
  parts(): Block[][];
}

/** A part is settled once this much text has come after all that decided its end. */
const SETTLED_AFTER = 100;
/** An update may reread this many characters, some four of Slack's messages, and delay nothing. */
const FREE_REREADING = 50_000;
/** After one that reread more, the next waits for this share of that length in new text. */
const AWAITED_SHARE = 0.1;

/** The Markdown that is still read on each call. */
interface Tail {
  source: string;
  /** How many parts come before it. */
  settled: number;
  /** The beginning of its tape, which those parts already hold. */
  overlap: string;
}

const shows = (cut: Cut): boolean => hasText(cut.blocks);

/**
 * Splits a text as it streams in, usually by reading only its last part or two. Where more has to
 * be read, as in a giant table cell, updates are spaced out so that the total cost stays linear.
 */
export function growingText(fit: Fit): GrowingText {
  let whole = "";
  let tail: Tail = { source: "", settled: 0, overlap: "" };
  let parts: Block[][] = [];
  /** How many characters have come since the last update, and how many the next one waits for. */
  let unread = 0;
  let awaited = 0;

  const read = (source: string): Tape => toTape(parseFinished(source), fit);

  function update(): void {
    let tape = read(tail.source);
    // Markup that closes very late can change settled text. Then all of it is split again.
    if (!tape.text.startsWith(tail.overlap)) {
      tail = { source: whole, settled: 0, overlap: "" };
      tape = read(whole);
    }
    const reread = tail.source.length - unread;
    awaited = reread > FREE_REREADING ? reread * AWAITED_SHARE : 0;
    unread = 0;

    const { settled } = tail;
    const cuts = cutTape(tape, tail.overlap.length, fit);
    const fresh = cuts.filter(shows).map(({ blocks }, index) => {
      const before = parts[settled + index];
      return before && isDeepStrictEqual(before, blocks) ? before : blocks;
    });
    parts = parts.slice(0, settled).concat(fresh);

    const last = cuts.findIndex((cut) => cut.reach + SETTLED_AFTER >= tape.text.length) - 1;
    const place = cuts[last]?.to;
    if (place === undefined) return;
    tail = {
      ...shorten(tail.source, tape, place),
      settled: settled + cuts.slice(0, last + 1).filter(shows).length,
    };
  }

  /** Finds a shorter source that reads exactly alike from `place` on, going back ever further. */
  function shorten(source: string, tape: Tape, place: number): Pick<Tail, "source" | "overlap"> {
    const wanted = tape.slice(place, tape.text.length);
    const estimate = Math.floor((source.length * place) / tape.text.length);
    for (let back = 40; back < estimate; back *= 2) {
      const shorter = reopenAt(source, estimate - back);
      const { text, slice } = read(shorter);
      const from = text.length - (tape.text.length - place);
      if (from >= 0 && isDeepStrictEqual(slice(from, text.length), wanted)) {
        return { source: shorter, overlap: text.slice(0, from) };
      }
    }
    return { source, overlap: tape.text.slice(0, place) };
  }

  return {
    push(text) {
      whole += text;
      tail.source += text;
      unread += text.length;
    },
    parts() {
      if (unread > awaited) update();
      return parts;
    },
  };
}
