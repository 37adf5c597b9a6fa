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
   * array as last time. The finished text still needs `split`, which holds nothing back.
   */
  parts(): Block[][];
}

/** A part is settled once this much text has come after all that decided its end. */
const SETTLED_AFTER = 100;

/** The Markdown that is still read on each call. */
interface Tail {
  source: string;
  /** How many parts come before it. */
  settled: number;
  /** The beginning of its tape, which those parts already hold. */
  overlap: string;
  /** The tail that it replaced, and how long its own source was then. */
  earlier?: { tail: Tail; length: number };
}

const shows = (cut: Cut): boolean => hasText(cut.blocks);

/** Splits a text as it streams in, at a cost that depends only on its last part or two. */
export function growingText(fit: Fit): GrowingText {
  let tail: Tail = { source: "", settled: 0, overlap: "" };
  let parts: Block[][] = [];
  let grown = false;

  const read = (source: string): Tape => toTape(parseFinished(source), fit);

  function update(): void {
    let tape = read(tail.source);
    // Markup that closes very late can change settled text. Then that text is split again.
    while (tail.earlier && !tape.text.startsWith(tail.overlap)) {
      const { tail: earlier, length } = tail.earlier;
      tail = { ...earlier, source: earlier.source + tail.source.slice(length) };
      tape = read(tail.source);
    }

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
    const { source, overlap } = shorten(tail.source, tape, place);
    tail = {
      source,
      overlap,
      settled: settled + cuts.slice(0, last + 1).filter(shows).length,
      earlier: { tail, length: source.length },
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
      tail.source += text;
      grown = true;
    },
    parts() {
      if (grown) update();
      grown = false;
      return parts;
    },
  };
}
