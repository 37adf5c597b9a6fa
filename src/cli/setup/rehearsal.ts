import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { checkConfig } from "../../config/check.ts";
import type { Config } from "../../config/schema.ts";
import { redactor, secretsOf } from "../../config/secrets.ts";
import type { Hub } from "../../hub/hub.ts";
import { openNetwork } from "../../net/network.ts";
import { type Surroundings, systemClock } from "../../protocol/index.ts";
import { configuredAdapters } from "../../start/adapters.ts";
import { assemble } from "../../start/assemble.ts";
import { openSqlite } from "../../store/sqlite.ts";

/** The hub's own network, proxy included, with no log: a check says what it has to in findings. */
export async function withSurroundings<T>(work: (surroundings: Surroundings) => Promise<T>) {
  const network = await openNetwork();
  const quiet = () => {};
  const log = { debug: quiet, info: quiet, warn: quiet, error: quiet };
  return work({ network, clock: systemClock, log }).finally(network.close);
}

export async function withEmptyFolder<T>(work: (folder: string) => Promise<T>): Promise<T> {
  const folder = mkdtempSync(join(tmpdir(), "partyline-check-"));
  return work(folder).finally(() => rmSync(folder, { recursive: true, force: true }));
}

/**
 * Puts a hub together as `start` would, but on an empty store, and never starts it. It shows the
 * tools and commands, and takes no message and no lock from a hub that is running.
 */
export function rehearse<T>(
  config: Config,
  surroundings: Surroundings,
  look: (hub: Hub) => Promise<T>,
): Promise<T> {
  return withEmptyFolder(async (folder) => {
    const db = await openSqlite(folder, surroundings.clock);
    try {
      const basics = { ...surroundings, config, db, redactor: redactor(secretsOf(config)) };
      const hub = await assemble(basics, await configuredAdapters(config, surroundings));
      return await look(hub).finally(() =>
        Promise.all([hub.toolbox.close(), ...hub.features.map((feature) => feature.close?.())]),
      );
    } finally {
      await db.close();
    }
  });
}

/** The manifest of a Slack app with all of the hub's commands, as YAML. */
export async function slackManifest(options: { name: string; url?: string }): Promise<string> {
  const { manifest } = await import("../../../adapters/slack/manifest.ts");
  const { stringify } = await import("yaml");
  const commands = await withSurroundings((surroundings) =>
    rehearse(checkConfig({}), surroundings, async (hub) => [...hub.commands.values()]),
  );
  return stringify(manifest({ ...options, commands }), { aliasDuplicateObjects: false });
}
