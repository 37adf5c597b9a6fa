import { parseEnv } from "node:util";

/** An assignment, whose value may span lines if it is quoted, or else any one line. */
const STATEMENT =
  /[^\S\n]*(?:export[^\S\n]+)?([\w.-]+)[^\S\n]*=([^\S\n]*(?:"[^"]*"|'[^']*'|`[^`]*`)?[^\n]*)\n?|[^\n]+\n?|\n/g;

/**
 * Reads the text of a `.env` file. `parseEnv` gets one assignment at a time: given a whole file,
 * it lets a stray line swallow the next variable, and it knows no line numbers.
 */
export function parseEnvFile(text: string) {
  const variables = new Map<string, { value: string; line: number }>();
  const problems: string[] = [];
  let line = 1;
  for (const [statement, name, written = ""] of text.matchAll(STATEMENT)) {
    if (name) {
      const source = /^\s+#/.test(written) ? "" : written.trim();
      const fault = faultOf(source);
      const value = Object.values(parseEnv(`VALUE=${source}\n`))[0]?.trim();
      if (fault) problems.push(`.env:${line} ${name}: ${fault}`);
      else if (value) variables.set(name, { value, line });
    } else if (!/^\s*(#|$)/.test(statement)) {
      problems.push(`.env:${line}: write it as NAME=value, or start a comment with #`);
    }
    line += statement.split("\n").length - 1;
  }
  return { variables, problems };
}

/** Values that `parseEnv` would silently read as something else than was meant. */
function faultOf(source: string): string | undefined {
  if (/^[“”„‘’]/.test(source)) return 'the quotes are typographic; use straight ones (")';
  if (/^["'`]/.test(source)) {
    if (/^("[^"]*"|'[^']*'|`[^`]*`)\s*(#.*)?$/.test(source)) return undefined;
    return "the value must end with the quote that it opens with, and have none like it inside";
  }
  if (/^([^#]*[^\s#])?#/.test(source)) return "a # starts a comment; put the value in quotes";
  return undefined;
}
