import type { Config } from "../config/schema.ts";
import type { Adapter, Surroundings } from "../protocol/index.ts";

/** Loads only the SDKs of the platforms that have a token. */
export async function configuredAdapters(
  config: Config,
  surroundings: Surroundings,
): Promise<Adapter[]> {
  const { slack, discord, telegram } = config;
  const adapters = await Promise.all([
    slack &&
      import("../../adapters/slack/index.ts").then((it) => it.createAdapter(slack, surroundings)),
    discord &&
      import("../../adapters/discord/index.ts").then((it) =>
        it.createAdapter(discord, surroundings),
      ),
    telegram &&
      import("../../adapters/telegram/index.ts").then((it) =>
        it.createAdapter(telegram, surroundings),
      ),
  ]);
  return adapters.filter((adapter) => adapter !== undefined);
}
