import type { Span } from "../protocol/index.ts";

export const textOf = (spans: Span[]): string => spans.map((span) => span.text).join("");

/** `Array.prototype.flatMap` is several times slower, and every preview comes this way. */
export function flatMap<From, To>(
  items: From[],
  expand: (item: From, index: number) => To[],
): To[] {
  const all: To[] = [];
  items.forEach((item, index) => {
    for (const each of expand(item, index)) all.push(each);
  });
  return all;
}

export const embolden = (spans: Span[]): Span[] => spans.map((span) => ({ ...span, bold: true }));

export const sameEmphasis = (a: Span, b: Span): boolean =>
  a.bold === b.bold && a.italic === b.italic && a.strike === b.strike;

const sameStyle = (a: Span, b: Span): boolean =>
  sameEmphasis(a, b) && a.code === b.code && a.href === b.href;

const isFilled = (span: Span): boolean => /\S/.test(span.text);

/** Groups neighbours that are alike. */
export function runsOf<T>(items: T[], alike: (a: T, b: T) => boolean): [T, ...T[]][] {
  const runs: [T, ...T[]][] = [];
  for (const item of items) {
    const run = runs.at(-1);
    if (run && alike(run[0], item)) run.push(item);
    else runs.push([item]);
  }
  return runs;
}

/** Joins neighbours of one style, and drops the white space at both ends. */
export function tidy(spans: Span[]): Span[] {
  const joined: Span[] = [];
  for (const span of spans.slice(spans.findIndex(isFilled), spans.findLastIndex(isFilled) + 1)) {
    const before = joined.at(-1);
    if (before && sameStyle(before, span)) before.text += span.text;
    else if (span.text) joined.push({ ...span });
  }
  const first = joined[0];
  const last = joined.at(-1);
  if (first && !first.code) first.text = first.text.trimStart();
  if (last && !last.code) last.text = last.text.trimEnd();
  return joined;
}

/** Writes the chosen links out as `text (address)`. If there are none, gives the same array. */
export function spellOutLinks(spans: Span[], chosen: (href: string) => boolean): Span[] {
  if (!spans.some(({ href }) => href !== undefined && chosen(href))) return spans;
  return runsOf(spans, (a, b) => a.href === b.href).flatMap((run) => {
    const { href } = run[0];
    if (href === undefined || !chosen(href)) return run;
    const words = run.map(({ href: _, ...span }) => span);
    return textOf(run) === href ? words : [...words, { text: ` (${href})` }];
  });
}

/** For a platform that links only to the web. */
export const spellOutOtherLinks = (spans: Span[]): Span[] =>
  spellOutLinks(spans, (href) => !/^https?:/i.test(href));

/** The cells of a table's row on one line. */
export const joinCells = (cells: Span[][]): Span[] =>
  cells.flatMap((cell, column) => (column ? [{ text: " | " }, ...cell] : cell));
