import { loadConfig } from "../config/load.ts";
import { whatToSet } from "../model/index.ts";
import { createHub } from "../start/hub.ts";
import { listensEverywhere } from "../start/listen.ts";
import { tokenFile } from "../start/token.ts";
import { keepHeapSmall } from "./heap.ts";

const besides = (host: string) => (listensEverywhere(host) ? " and on every other address" : "");

/** Runs the hub until it is told to stop. */
export async function start(): Promise<void> {
  keepHeapSmall();
  const config = await loadConfig({ env: process.env, cwd: process.cwd() });
  const hub = await createHub({ config });
  // A tool's forgotten promise costs nobody else their answer, and its error may hold a secret.
  process.on("unhandledRejection", (error) => hub.log.error({ error }, "A stray promise failed"));
  process.on("uncaughtException", (error) => {
    hub.log.error({ error }, "The hub is ending after an error that nothing caught");
    process.exit(1);
  });
  for (const signal of ["SIGINT", "SIGTERM"]) {
    // A tool may have left a timer or a socket open, so the process does not wait to end by itself.
    process.once(signal, () => hub.stop().then(() => process.exit()));
  }

  const platforms = hub.health().map(({ platform }) => platform);
  const missing = new Set(
    Object.values(config.agents).map(({ model }) => whatToSet(config, model)),
  );
  const lines = [
    `Partyline is listening on ${hub.url}${besides(config.host)}`,
    `Open the console, once, with ${await hub.signInLink()}`,
    !config.token && `The API token is in ${tokenFile(config)}`,
    hub.webhookUrl && `Webhooks are taken on ${hub.webhookUrl}${besides(config.webhookHost)}`,
    platforms.length > 0
      ? `Platforms: ${platforms.join(", ")}`
      : "No platform is on. Set SLACK_BOT_TOKEN, DISCORD_BOT_TOKEN or TELEGRAM_BOT_TOKEN, or talk here with: npm run chat",
    ...missing,
    hub.adminCode && `To become admin, send the bot this code in a DM: ${hub.adminCode}`,
  ];
  console.log(lines.filter(Boolean).join("\n"));
}
