import { isAlias, isMap, isNode, isScalar, isSeq, type Scalar, type YAMLMap } from "yaml";
import { z } from "zod";
import { choices, invalidConfig, keyOf, type Path } from "./problems.ts";
import { fileSchema } from "./schema.ts";
import { type Env, valueIn } from "./variables.ts";
import { parseYaml } from "./yaml-syntax.ts";

/** The JSON Schema of a setting. One that is a union has several. */
type Shape = z.core.JSONSchema.JSONSchema;

export interface ConfigFile {
  settings: Record<string, unknown>;
  problems: string[];
  /** `partyline.yaml:12 routes[0].agent`; for a missing key, its parent's line. */
  placeOf(path: Path): string;
}

const MAX_VALUES = 100_000;

/**
 * Reads the config file with the schema at hand, so that each value is taken as what its setting
 * needs: `topic: 1234567890123456789` keeps its digits, and `steps: ${STEPS}` becomes a number.
 */
export function parseConfigFile(text: string, name: string, env: Env): ConfigFile {
  const { document, lineAt } = parseYaml(hideBraces(text), name);
  const lines = new Map<string, number>();
  const problems: string[] = [];
  let values = 0;

  function placeOf(path: Path) {
    const known = path.map((_, at) => lines.get(keyOf(path.slice(0, at + 1))));
    const line = known.findLast(Boolean);
    return `${name}${line ? `:${line}` : ""} ${keyOf(path)}`.trim();
  }

  /** Notes the line on which a setting stands. */
  function mark(node: unknown, path: Path) {
    if (isNode(node) && node.range) lines.set(keyOf(path), lineAt(node.range[0]));
    return path;
  }

  /** Follows an alias. Aliases of aliases can multiply without end, so values are counted. */
  function resolve(node: unknown, path: Path) {
    if (++values > MAX_VALUES || path.length > 64) {
      throw invalidConfig([`${name}: it is too large, or an alias contains itself; write it out`]);
    }
    if (!isAlias(node)) return node;
    const target = node.resolve(document);
    if (!target) problems.push(`${placeOf(path)}: put quotes around text that starts with *`);
    return target;
  }

  function read(written: unknown, shapes: Shape[], path: Path): unknown {
    const node = resolve(written, path);
    if (isMap(node)) return readMap(node, shapes, path);
    if (isSeq(node)) {
      const inner = shapes.flatMap((shape) => formsOf(shape.items));
      return node.items.map((item, at) => read(item, inner, mark(item, [...path, at])));
    }
    return isScalar(node) && node.value !== null ? readScalar(node, shapes, path) : null;
  }

  function readMap(map: YAMLMap, shapes: Shape[], path: Path): Record<string, unknown> {
    const known = shapes.flatMap((shape) => Object.keys(shape.properties ?? {}));
    const closed = known.length > 0 && shapes.every((shape) => !shape.additionalProperties);
    const inherited: [string, unknown][] = [];
    const entries: [string, unknown][] = [];
    for (const pair of map.items) {
      const key = isScalar(pair.key) ? (pair.key.source ?? "") : "?";
      if (key === "<<") {
        const base = resolve(pair.value, path);
        if (isMap(base) && base !== map)
          inherited.push(...Object.entries(readMap(base, shapes, path)));
        else problems.push(`${placeOf(path)}: << takes one alias, such as *defaults`);
        continue;
      }
      if (/[:=]/.test(key) && pair.value === null) {
        // What follows the colon may be a secret.
        const here = mark(pair.key, [...path, key.replace(/[:=].*/s, "")]);
        problems.push(`${placeOf(here)}: write \`key: value\`, with a space after the colon`);
        continue;
      }
      const here = mark(pair.key, [...path, key]);
      if (closed && !known.includes(key)) {
        problems.push(`${placeOf(here)}: there is no such setting; ${choices(known)}`);
        continue;
      }
      const inner = shapes.flatMap((shape) =>
        formsOf(shape.properties?.[key] ?? shape.additionalProperties),
      );
      const value = read(pair.value, inner, here);
      // A setting with nothing after it is left out; a name with nothing after it has no settings.
      if (value !== null || inner.length === 0) entries.push([key, value]);
      else if (!closed && takes(inner, "object")) entries.push([key, {}]);
    }
    return Object.fromEntries([...inherited, ...entries]);
  }

  function readScalar(node: Scalar, shapes: Shape[], path: Path): unknown {
    const text = expand(node.source ?? "", env, (variable) => {
      problems.push(
        `${placeOf(path)}: ${variable} is not set; set it, or write $\${${variable}} for the text itself`,
      );
    });
    if (takes(shapes, "number", "integer") && /^-?\d+(\.\d+)?$/.test(text)) return Number(text);
    if (takes(shapes, "boolean") && /^(true|yes|on)$/i.test(text)) return true;
    if (takes(shapes, "boolean") && /^(false|no|off)$/i.test(text)) return false;
    const rounded = /^-?\d+$/.test(text) && !Number.isSafeInteger(Number(text));
    return typeof node.value === "string" || rounded || takes(shapes, "string") ? text : node.value;
  }

  const root = document.contents;
  if (isMap(root)) {
    const shape = z.toJSONSchema(fileSchema, { io: "input", unrepresentable: "any" });
    return { settings: readMap(root, [shape], []), problems, placeOf };
  }
  if (root === null || (isScalar(root) && root.value === null))
    return { settings: {}, problems, placeOf };
  throw invalidConfig([
    `${name}:${lineAt(root.range[0])}: write \`key: value\` lines, with a space after the colon`,
  ]);
}

/** The forms that a value may take. None means that anything goes. */
function formsOf(shape: Shape["items"]): Shape[] {
  if (typeof shape !== "object" || Array.isArray(shape)) return [];
  return (shape.anyOf ?? shape.oneOf)?.flatMap(formsOf) ?? (shape.type ? [shape] : []);
}

function takes(shapes: Shape[], ...types: string[]): boolean {
  return shapes.some((shape) => types.includes(String(shape.type)));
}

/** Braces are syntax inside `[…]` and `{…}`, so those of `${VAR}` travel as private-use characters. */
function hideBraces(text: string): string {
  return text.replace(/\$\{([A-Za-z_]\w*(?::-[^}\n]*)?)\}/g, "$$\uE000$1\uE001");
}

function expand(text: string, env: Env, onMissing: (variable: string) => void): string {
  return text.replace(
    /(\$?)\$\uE000((\w+)(?::-([^\uE001]*))?)\uE001/g,
    (_, escaped: string, inside: string, variable: string, fallback: string | undefined) => {
      const value = escaped ? undefined : (valueIn(env, variable) ?? fallback);
      if (!escaped && value === undefined) onMissing(variable);
      return value ?? `\${${inside}}`;
    },
  );
}
