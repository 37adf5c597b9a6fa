import { ApiError, type Client, type ConversationRef } from "../../api/client.ts";
import { HubError } from "../../protocol/index.ts";
import { converse } from "./dialogue.ts";
import { answerLines } from "./piped.ts";

export interface ChatFlags {
  agent?: string;
  conversation?: string;
  whole?: boolean;
}

/** Talks to an agent: a dialogue on a terminal, and otherwise an answer to each line. */
export async function chat(hub: Client, flags: ChatFlags): Promise<number> {
  const conversation = await conversationFor(hub, flags);
  const { stdin: input, stdout: output } = process;
  return input.isTTY && output.isTTY
    ? converse(hub, conversation, { input, output })
    : answerLines(hub, conversation, flags);
}

async function conversationFor(hub: Client, flags: ChatFlags): Promise<ConversationRef> {
  const agents = flags.agent ? [flags.agent] : (await hub.agents()).map(({ name }) => name);
  const { conversation: id } = flags;
  // A conversation's path holds the agent that it began with, which the person need not know.
  for (const agent of agents) {
    if (!id) return hub.start(agent);
    try {
      await hub.state({ agent, id });
      return { agent, id };
    } catch (error) {
      if (!(error instanceof ApiError) || error.code !== "not_found") throw error;
    }
  }
  const among = flags.agent ? ` that began with ${flags.agent}` : "";
  throw new HubError(
    "not_found",
    id ? `There is no conversation ${id}${among}.` : "This token may talk to no agent.",
  );
}
