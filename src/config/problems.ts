import type { z } from "zod";
import { HubError } from "../protocol/index.ts";

export type Path = readonly PropertyKey[];

/** Something wrong with one setting. The message gives the fix and never repeats a secret. */
export interface Problem {
  path: Path;
  message: string;
}

/** The one error of a bad configuration. Each line reads "place: fix". */
export function invalidConfig(lines: string[]): HubError {
  const count = lines.length === 1 ? "a problem" : `${lines.length} problems`;
  const list = lines.map((line) => `\n  - ${line}`).join("");
  return new HubError("invalid_config", `The configuration has ${count}:${list}`);
}

/** A path as people write it: `routes[0].agent`. */
export function keyOf(path: Path): string {
  const steps = path.map((step) => (typeof step === "number" ? `[${step}]` : `.${String(step)}`));
  return steps.join("").replace(/^\./, "");
}

/** The names to choose from, to end a message with. */
export function choices(names: string[]): string {
  return names.length > 0 ? `choose from ${names.join(", ")}` : "there are none yet";
}

const KINDS: Record<string, string> = {
  string: "text",
  number: "a number, in plain digits",
  int: "a whole number",
  boolean: "true or false",
  array: "a list, such as [a, b]",
  object: "indented `key: value` lines",
  record: "indented `name: …` lines",
};

/** Zod's findings as instructions. Messages that the schema itself gives take precedence. */
export const wording: z.core.$ZodErrorMap = (issue) => {
  switch (issue.code) {
    case "invalid_type": {
      const kind = KINDS[issue.expected] ?? issue.expected;
      return issue.input === undefined ? `missing; give ${kind}` : `must be ${kind}`;
    }
    case "invalid_value":
      return `must be one of ${issue.values.join(", ")}`;
    case "invalid_format":
      return issue.format === "url"
        ? "must be a whole URL, starting with https:// or http://"
        : undefined;
    case "too_small":
      if (issue.origin === "array") return `list at least ${issue.minimum}`;
      if (issue.origin === "string") return "must not be empty";
      return `must be ${issue.inclusive ? "at least" : "more than"} ${issue.minimum}`;
    case "too_big":
      if (issue.origin === "string") return `use up to ${issue.maximum} characters`;
      return `must be ${issue.inclusive ? "at most" : "less than"} ${issue.maximum}`;
    default:
      return undefined;
  }
};

export function problemsOf(issues: readonly z.core.$ZodIssue[], base: Path = []): Problem[] {
  return issues.flatMap((issue) => {
    const path = [...base, ...issue.path];
    switch (issue.code) {
      case "unrecognized_keys":
        return issue.keys.map((key) => ({
          path: [...path, key],
          message: "there is no such setting; check its spelling",
        }));
      case "invalid_key":
        return problemsOf(issue.issues, path);
      case "invalid_union":
        return (
          nearest(issue.errors.map((form) => problemsOf(form, path))) ?? {
            path,
            message: issue.message,
          }
        );
      default:
        return { path, message: issue.message };
    }
  });
}

/** Of the forms that a setting may take, the one with the fewest faults was probably meant. */
function nearest(forms: Problem[][]): Problem[] | undefined {
  return forms.toSorted((a, b) => a.length - b.length)[0];
}
