/** The parameters of an `IN`, for a short list: each length is a prepared statement. */
export function among(values: readonly unknown[]): string {
  return `(${values.map(() => "?").join(", ")})`;
}

/** Holds for a row of `runs` that worked for someone who is in another channel. */
export const HANDED_OVER = `request LIKE '%"origin":{%'`;

/** A pattern for `LIKE ? ESCAPE '!'`. */
export function containing(text: string): string {
  return `%${text.replace(/[!%_]/g, "!$&")}%`;
}
