import { ApiError, type Client, createClient } from "../api/client.ts";
import { loadConfig } from "../config/load.ts";
import type { Config } from "../config/schema.ts";
import { valueIn } from "../config/variables.ts";
import { HubError } from "../protocol/index.ts";
import { urlOf } from "../start/listen.ts";
import { knownToken, tokenFile } from "../start/token.ts";
import { EXIT, exitCodeOf } from "./exit.ts";
import { tame } from "./terminal.ts";

export interface HubFlags {
  url?: string;
  token?: string;
}

const NO_HUB = "Start it with `partyline start`, or give its address with --url.";
const ADVICE: Record<string, string> = {
  unreachable: NO_HUB,
  bad_answer: "Check --url, or PARTYLINE_HOST and PARTYLINE_PORT.",
  unauthorized: "Give it with --token, or run this in the hub's folder.",
};

export function localConfig(): Promise<Config> {
  return loadConfig({ env: process.env, cwd: process.cwd() });
}

/** Does a command's work against a running hub, and gives the exit code. */
export async function withHub(flags: HubFlags, work: (hub: Client) => Promise<unknown>) {
  const hub = await clientFor(flags);
  try {
    const code = await work(hub);
    return typeof code === "number" ? code : EXIT.ok;
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    const message = error.code === "unauthorized" ? "The hub refused the token." : error.message;
    console.error([tame(message), ADVICE[error.code]].filter(Boolean).join(" "));
    return exitCodeOf(error.code);
  }
}

async function clientFor(flags: HubFlags): Promise<Client> {
  if (flags.url !== undefined && !isHubUrl(flags.url))
    throw new HubError("invalid_request", "--url must be http://HOST or https://HOST.");
  const { url, token, own } = await targetOf(flags);
  if (/[^!-~]/.test(token)) {
    throw new HubError("unauthorized", "The token holds a character that none has. Copy it again.");
  }
  // This folder's token never goes through a proxy.
  const network = own ? undefined : await (await import("../net/network.ts")).openNetwork();
  return createClient({ url, token, fetch: network?.fetch });
}

const isHubUrl = (text: string) => /^https?:\/\/[^@]+$/i.test(text) && URL.canParse(text);

/** The hub to call and its token. `own` says that it is this folder's. */
async function targetOf({ url, token }: HubFlags) {
  if (url && token) return { url, token, own: false };
  const config = await localConfig();
  if (url && !isOwn(new URL(url), config)) {
    token = valueIn(process.env, "PARTYLINE_REMOTE_TOKEN");
    if (token) return { url, token, own: false };
    const fix = "Give its token with --token or PARTYLINE_REMOTE_TOKEN.";
    throw new HubError("unauthorized", `That is not this folder's hub. ${fix}`);
  }
  token ||= knownToken(config);
  if (!token) {
    const missing = `there is no ${tokenFile(config)} and no PARTYLINE_TOKEN`;
    throw new HubError("unreachable", `No hub has run in this folder: ${missing}. ${NO_HUB}`);
  }
  if (!url && config.port === 0)
    throw new HubError(
      "invalid_request",
      "PARTYLINE_PORT is 0. Give the hub's address with --url.",
    );
  return { url: url ?? urlOf(config), token, own: true };
}

/** With port 0 the hub chose its port, so only the host can be compared. */
function isOwn(url: URL, config: Config): boolean {
  const own = new URL(urlOf(config));
  if (config.port === 0) own.port = url.port;
  return (
    url.origin.replace("//localhost:", "//127.0.0.1:") === own.origin || url.origin === own.origin
  );
}
