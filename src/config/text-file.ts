import { isUtf8 } from "node:buffer";
import { readFile } from "node:fs/promises";
import { reasonOf } from "../protocol/index.ts";
import { invalidConfig } from "./problems.ts";

/** A file's text, with plain line ends and no BOM, or nothing if there is no such file. */
export async function readTextFile(path: string, shownAs: string): Promise<string | undefined> {
  const bytes = await readFile(path).catch((error: NodeJS.ErrnoException) => {
    if (error.code === "ENOENT") return undefined;
    throw invalidConfig([
      `${shownAs}: make it a file that this user can read (${reasonOf(error)})`,
    ]);
  });
  if (!bytes) return undefined;
  if (!isUtf8(bytes) || bytes.includes(0)) {
    throw invalidConfig([
      `${shownAs}: it is in another encoding, such as UTF-16; save it as UTF-8`,
    ]);
  }
  return new TextDecoder().decode(bytes).replace(/\r\n?/g, "\n");
}
