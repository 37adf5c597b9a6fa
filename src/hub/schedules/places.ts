import type { Config } from "../../config/schema.ts";
import type { Conversation } from "../../store/conversations.ts";
import type { Queries } from "../../store/db.ts";
import { channelChoice } from "../../store/handoffs.ts";
import type { Destination } from "../../store/schedules.ts";
import { activeAgent } from "../routes.ts";

const PREFIX = "schedule ";

/** An occurrence's conversation is a thread that only the hub knows. No platform's id has a space. */
export function threadOf(id: string, at: number): string {
  return `${PREFIX}${id} ${at}`;
}

/** The occurrence that a conversation was opened for, if it was. */
export function occurrenceOf({ thread }: Conversation): { id: string; at: number } | undefined {
  if (!thread.startsWith(PREFIX)) return undefined;
  const [, id = "", at] = thread.split(" ");
  return { id, at: Number(at) };
}

/** The agent that a new conversation at the destination would get. */
export async function agentAt(db: Queries, config: Config, { channel, address }: Destination) {
  const { platform, channel: platformId, thread = "" } = address;
  const routing = await channelChoice(db, channel);
  return activeAgent(config, { platform, platformId, thread, formerId: null, ...routing });
}
