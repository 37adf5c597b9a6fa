import type { Readable, Writable } from "node:stream";
import { styleText } from "node:util";

/** Where a command that asks questions reads and writes. */
export interface Terminal {
  input: Readable;
  output: Writable & { columns?: number };
}

export type Style = "bold" | "dim" | "red" | "green" | "yellow";

/** Goes back to the start of the line, and empties it. */
export const CLEAR_LINE = "\r\x1b[K";

/**
 * Text that cannot give a terminal orders. Each control character is replaced by a picture of it,
 * one at a time, so a sequence that comes in pieces is as harmless as a whole one.
 */
export function tame(text: string): string {
  return text.replace(/(?![\n\t])[\p{Cc}\u202A-\u202E\u2066-\u2069]/gu, (char) => {
    if (char === "\r") return "";
    return char < " " ? String.fromCharCode(0x2400 + char.charCodeAt(0)) : "\uFFFD";
  });
}

/** Tame text on one line, cut to so many characters. */
export function oneLine(text: string, most = 200): string {
  const characters = [
    ...tame(text.slice(0, most * 4))
      .replace(/\s+/g, " ")
      .trim(),
  ];
  return characters.length > most
    ? `${characters.slice(0, most - 1).join("")}…`
    : characters.join("");
}

/** Colours text if standard output shows colours. `NO_COLOR` turns them off. */
export function paint(style: Style, text: string): string {
  return process.stdout.isTTY && process.stdout.hasColors() ? styleText(style, text) : text;
}

/** Shows what is being waited for, on a terminal, until the work is done. */
export async function meanwhile<T>(label: string, work: Promise<T>): Promise<T> {
  if (!process.stderr.isTTY) return work;
  process.stderr.write(`${label}…`);
  return work.finally(() => process.stderr.write(CLEAR_LINE));
}

/** Gives the function that reports progress: in place on a terminal, and else by tenths. */
export function progress(label: string): (done: number, total: number) => void {
  const { stderr } = process;
  const step = stderr.isTTY ? 1 : 10;
  let shown: number | undefined;
  return (done, total) => {
    const percent = total > 0 ? Math.floor((done * 100) / total / step) * step : 100;
    if (percent === shown) return;
    shown = percent;
    const line = `${label}: ${percent}%`;
    stderr.write(stderr.isTTY ? `${CLEAR_LINE}${line}${percent === 100 ? "\n" : ""}` : `${line}\n`);
  };
}
