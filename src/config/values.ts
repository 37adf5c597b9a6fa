import { z } from "zod";

export const name = z.string().regex(/^[\w-]{1,48}$/, "use up to 48 letters, digits, _ and -");
export const count = z.number().int().positive();
export const amount = z.number().positive();

/** A timer that is set for more than 24 days fires at once. */
export const seconds = amount.max(2_000_000);

/** Without the protocol, "localhost:11434" would pass as a URL whose scheme is "localhost". */
export const httpUrl = z.url({ protocol: /^https?$/ });

export const identity = z.string().regex(/^[a-z][\w-]*:\S+$/, 'write it as "platform:id"');

export const timezone = z.string().refine(isTimeZone, 'use a name such as "Europe/Berlin"');

function isTimeZone(timeZone: string): boolean {
  try {
    return Boolean(new Intl.DateTimeFormat("en", { timeZone }));
  } catch {
    return false;
  }
}
