import type { Client, ConversationRef } from "../../api/client.ts";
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
  const { conversation: id } = flags;
  if (id) {
    const { firstAgent } = await hub.request("GET", "/v1/conversations/{id}", { params: { id } });
    if ((flags.agent ?? firstAgent) === firstAgent) return { agent: firstAgent, id };
    throw new HubError(
      "not_found",
      `There is no conversation ${id} that began with ${flags.agent}.`,
    );
  }
  const agent = flags.agent ?? (await hub.agents())[0]?.name;
  if (agent === undefined) throw new HubError("not_found", "This token may talk to no agent.");
  return hub.start(agent);
}
