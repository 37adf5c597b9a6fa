import type { Ending, Message, Usage } from "../protocol/index.ts";

export type Tone = "good" | "warn" | "bad" | "busy" | "plain";

const formatter = (options: Intl.NumberFormatOptions) =>
  new Intl.NumberFormat("en", options).format;

export const count = formatter({});
export const compact = formatter({ notation: "compact", maximumFractionDigits: 1 });
const cents = formatter({ minimumFractionDigits: 2, maximumFractionDigits: 2 });
const fraction = formatter({ maximumSignificantDigits: 2 });

/** The config's prices name no currency. */
export const cost = (amount: number) => (amount > 0 && amount < 0.1 ? fraction : cents)(amount);

export const plural = (amount: number, noun: string) =>
  `${count(amount)} ${noun}${amount === 1 ? "" : "s"}`;

export const tokens = ({ input, output }: Usage) => plural(input + output, "token");

export function duration(ms: number): string {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  return ms < 90_000 ? `${Number((ms / 1000).toFixed(1))} s` : `${Math.round(ms / 60_000)} min`;
}

export const moment = new Intl.DateTimeFormat(undefined, {
  dateStyle: "medium",
  timeStyle: "medium",
}).format;
const date = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" }).format;

export function relative(at: number): string {
  const minutes = Math.round(Math.abs(at - Date.now()) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes > 14 * 1440) return date(at);
  const hours = Math.round(minutes / 60);
  const long = hours < 36 ? `${hours} h` : plural(Math.round(hours / 24), "day");
  const span = minutes < 60 ? `${minutes} min` : long;
  return at > Date.now() ? `in ${span}` : `${span} ago`;
}

export const capital = (word: string) => word.charAt(0).toUpperCase() + word.slice(1);

export const platformName = (platform: string) => (platform === "api" ? "API" : capital(platform));

export const ENDINGS: Record<Ending, [label: string, tone: Tone]> = {
  answered: ["Answered", "good"],
  waiting: ["Waiting", "warn"],
  stopped: ["Stopped", "plain"],
  step_limit: ["Step limit", "bad"],
  repeating: ["Repeating", "bad"],
  timed_out: ["Timed out", "bad"],
  over_budget: ["Over budget", "bad"],
  failed: ["Failed", "bad"],
};

export const partsOf = ({ content }: Message) =>
  typeof content === "string" ? [{ type: "text", text: content } as const] : content;

/** As the protocol's, whose file would bring zod into the bundle. */
export const reasonOf = (error: unknown) =>
  error instanceof Error ? error.message : String(error);
