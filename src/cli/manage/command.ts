import { pipeline } from "node:stream/promises";
import type { Command } from "commander";
import type { Client } from "../../api/client.ts";
import { HubError } from "../../protocol/index.ts";
import { spellOut } from "../../protocol/readable.ts";
import { type HubFlags, withHub } from "../connect.ts";

export const JSON_FLAG = ["--json", "print JSON"] as const;

type Work<Flags> = (
  hub: Client,
  flags: Omit<Flags & HubFlags, keyof HubFlags>,
  ...args: string[]
) => Promise<unknown>;

/**
 * Adds a command that talks to a running hub. `work` may give an exit code. A group's `list` is
 * what the group does by itself.
 */
export function hubCommand<Flags>(parent: Command, usage: string, what: string, work: Work<Flags>) {
  const command = parent
    .command(usage, { isDefault: usage === "list" })
    .description(what)
    .option("--url <url>", "the hub's address (default: from .env)")
    .option("--token <token>", "an API token (default: this folder's, for its own hub)");
  return command.action(async () => {
    refuseEmpty(command);
    // Some commands pass all of their flags on in a query, where the token must not go.
    const { url, token, ...flags } = command.opts<Flags & HubFlags>();
    process.exitCode = await withHub({ url, token }, (hub) => work(hub, flags, ...command.args));
  });
}

/** An empty option is a script's unset variable. It must not mean this folder's hub, or everyone. */
function refuseEmpty(command: Command) {
  for (const [name, value] of Object.entries(command.opts())) {
    if (value === "" && name !== "reason" && name !== "search")
      throw new HubError("invalid_request", `--${name} is empty.`);
  }
}

/** Goes on only if the person says so, at a prompt or with --yes. */
export async function makeSure(message: string, { yes }: { yes?: boolean }): Promise<void> {
  if (yes) return;
  if (!process.stdin.isTTY) throw new HubError("invalid_request", `${message} If so, add --yes.`);
  const { confirm } = await import("@clack/prompts");
  if ((await confirm({ message, initialValue: false })) !== true)
    throw new HubError("interrupted", "Nothing was changed.");
}

/** Prints JSON of any size as it arrives. */
export async function printStream({ body }: Response): Promise<void> {
  async function* text() {
    for await (const piece of body?.pipeThrough(new TextDecoderStream()) ?? [])
      yield spellOut(piece);
  }
  await pipeline(text, process.stdout, { end: false }).catch(() => {
    throw new HubError("unreachable", "The export broke off, and is not whole. Run it again.");
  });
}
