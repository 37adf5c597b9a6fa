import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Config } from "../config/schema.ts";
import { newSecret } from "../store/tokens.ts";

/** Where the admin's token is kept when PARTYLINE_TOKEN is not set. */
export function tokenFile({ dataDir }: Config): string {
  return join(dataDir, "token");
}

/** PARTYLINE_TOKEN, or the token that an earlier start made. */
export function knownToken(config: Config): string | undefined {
  if (config.token || !existsSync(tokenFile(config))) return config.token;
  return readFileSync(tokenFile(config), "utf8").trim() || undefined;
}

export function makeToken(config: Config): string {
  const token = newSecret();
  mkdirSync(config.dataDir, { recursive: true, mode: 0o700 });
  writeFileSync(tokenFile(config), `${token}\n`, { mode: 0o600, flush: true });
  return token;
}
