import type { Span } from "../protocol/index.ts";

export const textOf = (spans: Span[]): string => spans.map((span) => span.text).join("");

export const embolden = (spans: Span[]): Span[] => spans.map((span) => ({ ...span, bold: true }));

export const sameEmphasis = (a: Span, b: Span): boolean =>
  a.bold === b.bold && a.italic === b.italic && a.strike === b.strike;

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
  const shows = (span: Span) => /\S/.test(span.text);
  const joined = runsOf(
    spans.slice(spans.findIndex(shows), spans.findLastIndex(shows) + 1).filter((span) => span.text),
    (a, b) => sameEmphasis(a, b) && a.code === b.code && a.href === b.href,
  ).map((run) => ({ ...run[0], text: textOf(run) }));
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
