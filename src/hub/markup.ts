/** Someone's words, for use in Markdown that the hub writes: on one line, and never markup. */
export function literal(text: string): string {
  return text.replace(/\s+/g, " ").replace(/[\\`*_~[\]<>&#|]/g, "\\$&");
}

/** A code block that its text cannot close. */
export function fenced(text: string, language = ""): string {
  const longest = (text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
  const fence = "`".repeat(longest + 1);
  return `${fence}${language}\n${text}\n${fence}`;
}
