import { z } from "zod";

export const name = z.string().regex(/^[\w-]{1,48}$/, "use up to 48 letters, digits, _ and -");
export const count = z.number().int().positive();
export const amount = z.number().positive();

export const identity = z.string().regex(/^[a-z][\w-]*:\S+$/, 'write it as "platform:id"');

export const timezone = z.string().refine(isTimeZone, 'use a name such as "Europe/Berlin"');

function isTimeZone(timeZone: string): boolean {
  try {
    return Boolean(new Intl.DateTimeFormat("en", { timeZone }));
  } catch {
    return false;
  }
}
