import { type Finding, reasonOf } from "../../src/protocol/index.ts";
import type { Parts } from "./index.ts";

/** Looks at the token, privacy mode and the webhook. It changes nothing and takes no update. */
export async function check({ client, options }: Parts): Promise<Finding[]> {
  const findings: Finding[] = [];
  const note = (level: Finding["level"], message: string) => findings.push({ level, message });
  try {
    const me = await client.identify();
    note("ok", `Telegram knows the token as @${me.username}.`);
    if (!me.can_join_groups) {
      note("warning", "The bot cannot be added to groups. Send /setjoingroups to @BotFather.");
    }
    if (!me.can_read_all_group_messages) {
      note(
        "warning",
        "Privacy mode is on, so the bot misses @mentions in groups. Make it an admin of each " +
          "group, or turn the mode off with @BotFather's /setprivacy and add the bot again.",
      );
    }
    const { url, pending_update_count, last_error_message } = await client.api.getWebhookInfo();
    if (url && url !== options.webhookUrl) {
      note(
        "warning",
        "The bot has another webhook, which the hub will take away when it starts. " +
          "If another program needs that webhook, give the hub a bot of its own.",
      );
    } else if (url && pending_update_count > 0 && last_error_message) {
      note(
        "fault",
        `Telegram cannot deliver to the webhook: ${last_error_message}. ` +
          "Check that the hub is running and that the URL leads to its webhook listener.",
      );
    }
  } catch (error) {
    note("fault", reasonOf(error));
  }
  return findings;
}
