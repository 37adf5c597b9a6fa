/** The parameters of an `IN`, for a short list: each length is a prepared statement. */
export function among(values: readonly unknown[]): string {
  return `(${values.map(() => "?").join(", ")})`;
}

/** A pattern for `LIKE ? ESCAPE '!'`. */
export function containing(text: string): string {
  return `%${text.replace(/[!%_]/g, "!$&")}%`;
}
