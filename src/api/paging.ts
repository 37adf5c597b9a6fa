import { z } from "zod";
import type { Mark } from "../store/browse.ts";

/** A filter in a query string. No stored text holds a NUL. */
export const words = z
  .string()
  .trim()
  .max(200)
  .refine((text) => !text.includes("\0"), "it holds a NUL character")
  .optional();

const BEFORE = "The `next` of the last page";
const limit = z.coerce.number().int().min(1).max(200).default(50);

/** For listings in the order of a number, such as a position in a log. */
export const byNumber = z.object({
  before: z.coerce.number().int().positive().optional().describe(BEFORE),
  limit: z.coerce.number().int().min(1).max(1000).default(100),
});

/** For listings in the order of their ids. */
export const byId = z.object({ before: words.describe(BEFORE), limit });

/** For listings in the order of a time. `markOf` makes their `next`. */
export const byTime = z.object({
  before: z
    .string()
    .regex(/^\d{1,15}~[^\0]{1,400}$/, "pass the `next` of the last page")
    .transform((text): Mark => {
      const cut = text.indexOf("~");
      return { at: Number(text.slice(0, cut)), id: text.slice(cut + 1) };
    })
    .optional()
    .describe(BEFORE),
  limit,
});

export const markOf = (at: number, id: string) => `${at}~${id}`;

/** Reads one row more than a page holds, so that there is a `next` only if more follows. */
export async function pageOf<Row, Next>(
  limit: number,
  read: (limit: number) => Promise<Row[]>,
  nextOf: (last: Row) => Next,
) {
  const rows = await read(limit + 1);
  const last = rows.length > limit ? rows[limit - 1] : undefined;
  return { rows: rows.slice(0, limit), next: last && nextOf(last) };
}
