import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { invalidConfig } from "../config/problems.ts";
import { reasonOf } from "../protocol/index.ts";
import type { Tool } from "./define.ts";

/** Every tool and array of tools that these JavaScript or TypeScript files export. */
export async function loadToolModules(files: string[], folder: string): Promise<Tool[]> {
  if (files.length === 0) return [];
  const { createJiti } = await import("jiti");
  // A module may lie where nothing is installed, so it is lent the hub's own copies.
  const virtualModules = { partyline: await import("../toolkit.ts"), zod: await import("zod") };
  const jiti = createJiti(import.meta.url, {
    fsCache: false,
    interopDefault: false,
    virtualModules,
  });
  const tools = new Set<Tool>();
  const problems: string[] = [];

  async function load(path: string) {
    if (!existsSync(path)) throw new Error(`there is no file ${path}; correct the path`);
    const exported = await jiti.import(path).catch((error) => {
      throw new Error(`it failed while loading: ${reasonOf(error).split("\nRequire stack")[0]}`);
    });
    const found = candidatesIn(exported, 3);
    if (found.length === 0) throw new Error("it exports no tool; export what defineTool returns");
    for (const candidate of found) {
      if (!isTool(candidate)) {
        throw new Error(
          `make "${candidate.name}" with defineTool, giving it a description, an input and an effect ("read" or "write")`,
        );
      }
      tools.add(candidate);
    }
  }

  for (const file of files) {
    await load(resolve(folder, file)).catch((error) =>
      problems.push(`toolModules, ${file}: ${reasonOf(error)}`),
    );
  }
  if (problems.length > 0) throw invalidConfig(problems);
  return [...tools];
}

/** What is meant to be a tool, and is reported if it is not a whole one. */
type Candidate = { name: unknown; run: unknown };

/** CommonJS exports arrive under `default`, so an array of tools can be three levels down. */
function candidatesIn(value: unknown, depth: number): Candidate[] {
  if (typeof value !== "object" || value === null) return [];
  const described = "description" in value || "input" in value;
  if (described && "name" in value && "run" in value) return [value];
  const plain =
    Array.isArray(value) || [null, Object.prototype].includes(Object.getPrototypeOf(value));
  return plain && depth > 0
    ? Object.values(value).flatMap((inner) => candidatesIn(inner, depth - 1))
    : [];
}

function isTool(candidate: Candidate): candidate is Tool {
  const tool: Record<string, unknown> = candidate;
  return (
    typeof tool.name === "string" &&
    typeof tool.description === "string" &&
    typeof tool.run === "function" &&
    typeof tool.parameters === "object" &&
    (tool.effect === "read" || tool.effect === "write")
  );
}
