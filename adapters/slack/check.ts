import { type Finding, reasonOf } from "../../src/protocol/index.ts";
import { NO_WAY_IN } from "./connect.ts";
import type { Parts } from "./index.ts";
import { OPTIONAL_SCOPES, REQUIRED_SCOPES } from "./manifest.ts";

/** Tries both tokens, and compares the granted scopes with the manifest's. */
export async function check(parts: Parts): Promise<Finding[]> {
  const fault = (error: unknown): Finding[] => [{ level: "fault", message: reasonOf(error) }];
  const checks = [checkBot(parts), checkReceiving(parts)];
  return (await Promise.all(checks.map((findings) => findings.catch(fault)))).flat();
}

async function checkBot({ client }: Parts): Promise<Finding[]> {
  const { user, team, bot_id, response_metadata } = await client.api.auth.test();
  if (!bot_id) {
    const message = "SLACK_BOT_TOKEN is a person's token. Use the Bot User OAuth Token (xoxb-…).";
    return [{ level: "fault", message }];
  }
  const signedIn: Finding = { level: "ok", message: `Signed in to ${team} as ${user}.` };
  const granted = response_metadata?.scopes;
  if (!granted) return [signedIn, { level: "warning", message: "Slack did not list the scopes." }];
  const lacking = (level: Finding["level"], scopes: Record<string, string>) =>
    Object.entries(scopes)
      .filter(([scope]) => !granted.includes(scope))
      .map(([scope, use]) => ({
        level,
        message: `The bot cannot ${use}. Add the scope ${scope}, then reinstall the app.`,
      }));
  return [signedIn, ...lacking("fault", REQUIRED_SCOPES), ...lacking("warning", OPTIONAL_SCOPES)];
}

async function checkReceiving({ options, client }: Parts): Promise<Finding[]> {
  const { appToken: token, signingSecret } = options;
  if (token) {
    // This only asks for a URL. Opening a socket would draw events away from a running hub.
    await client.api.apps.connections.open({ token });
    return [{ level: "ok", message: "The app token opens Socket Mode." }];
  }
  if (!signingSecret) return [{ level: "fault", message: NO_WAY_IN }];
  const message = "Events arrive by webhook. Slack tries the signing secret when you save the URL.";
  return [{ level: "ok", message }];
}
