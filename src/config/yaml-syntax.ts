import { type ErrorCode, LineCounter, parseDocument } from "yaml";
import { invalidConfig } from "./problems.ts";

// YAML's own messages can quote the file, and with it a secret.
const SYNTAX: Partial<Record<ErrorCode, string>> = {
  DUPLICATE_KEY: "this key is there twice; keep one",
  MULTIPLE_DOCS: "a second document starts here; remove the --- line",
  BAD_INDENT: "the indenting is uneven or a bracket is open; line up the keys, and close [ and {",
  BAD_DQ_ESCAPE: "a backslash in double quotes starts an escape; use single quotes",
  MISSING_CHAR: "a closing quote, a comma or the `: ` after a key is missing, here or above",
  BLOCK_AS_IMPLICIT_KEY: "put quotes around a value with a colon, or line up the keys",
  MULTILINE_IMPLICIT_KEY: "write `key: value` with a space after the colon, and line up the keys",
};
const SYNTAX_FIX =
  "this is not valid YAML; check the indenting, and put quotes around text that starts with a symbol";

/** Slips that come with pasting, which the parser reports as something else, or somewhere else. */
const PASTED: [RegExp, string][] = [
  [/^ *\t[ \t]*[^\s#]/m, "YAML does not allow tabs for indenting; use spaces"],
  [/^ *([\w-]+:)?\u00A0/m, "there is a no-break space here; type a plain one"],
  [/^```/m, "remove the ``` lines around the settings"],
];

/** Parses YAML, or throws `invalid_config` with the line and the fix of each kind of slip. */
export function parseYaml(text: string, name: string) {
  const lineCounter = new LineCounter();
  const document = parseDocument(text, { lineCounter, prettyErrors: false });
  const lineAt = (offset: number) => lineCounter.linePos(offset).line;
  const faults = [...document.errors, ...document.warnings];
  if (faults.length === 0) return { document, lineAt };

  // One slip often upsets every line after it, so each fix is given once.
  const fixes = new Map<string, number>();
  for (const [pattern, fix] of PASTED) if (pattern.test(text)) fixes.set(fix, text.search(pattern));
  for (const { code, pos } of fixes.size > 0 ? [] : faults) {
    const fix = SYNTAX[code] ?? SYNTAX_FIX;
    // A fault can start at the end of the line before its own.
    if (!fixes.has(fix)) fixes.set(fix, pos[0] + Math.max(0, text.slice(pos[0]).search(/\S/)));
  }
  throw invalidConfig([...fixes].map(([fix, offset]) => `${name}:${lineAt(offset)}: ${fix}`));
}
