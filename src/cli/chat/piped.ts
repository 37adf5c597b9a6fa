import { createInterface } from "node:readline";
import { text as readAll } from "node:stream/consumers";
import type { Client, ConversationRef } from "../../api/client.ts";
import { type Ending, textOf } from "../../protocol/index.ts";
import { EXIT } from "../exit.ts";
import { oneLine, tame } from "../terminal.ts";
import { plainReply } from "./transcript.ts";

/**
 * Sends each line of standard input once the one before is answered. Only answers go to standard
 * output. It ends at the first run that fails, since later lines may build on it.
 */
export async function answerLines(
  hub: Client,
  conversation: ConversationRef,
  { whole }: { whole?: boolean },
): Promise<number> {
  process.once("SIGINT", () => {
    hub.stop(conversation).finally(() => process.exit(EXIT.interrupted));
  });
  let after = (await hub.state(conversation)).version;
  let code: number = EXIT.ok;

  /** Reads on to the end of the run that takes the message. */
  async function outcomeOf(message: string): Promise<{ ending?: Ending; said: string[] }> {
    let said: string[] = [];
    let taken = false;
    for await (const event of hub.events(conversation, { after })) {
      if (event.type === "agent.message.delta") continue;
      after = event.seq;
      if (event.type === "agent.run.started") said = [];
      if (event.type === "agent.message.created") {
        if (event.message.role === "assistant") said.push(textOf(event.message));
        taken ||= event.message.id === message;
        if (event.message.id === message && !event.run) break;
      }
      // A run can end before it has read its message, and the queue is then empty.
      if (event.type === "agent.run.finished" && (taken || (await isDrained(event.seq)))) {
        return { ending: event.reason, said };
      }
    }
    return { said: ["A person has taken this conversation over, and will answer in it."] };
  }

  async function isDrained(seq: number) {
    const { version, waiting } = await hub.state(conversation);
    return version === seq && waiting === 0;
  }

  const { stdin } = process;
  for await (const line of whole ? [await readAll(stdin)] : createInterface({ input: stdin })) {
    if (!line.trim()) continue;
    const { id, reply } = await hub.send(conversation, line);
    if (reply) console.log(plainReply(reply));
    if (reply !== undefined) continue;

    const { ending, said } = await outcomeOf(id);
    const text = tame(said.filter((it) => it.trim()).join("\n\n"));
    if (ending !== "answered" && ending !== "waiting") {
      console.error(text);
      return ending ? EXIT.failed : EXIT.waiting;
    }
    if (text) console.log(text);
    if (ending === "waiting") code = EXIT.waiting;
  }

  if (code === EXIT.waiting) {
    for (const { id, tool } of (await hub.state(conversation)).approvals)
      console.error(`${oneLine(tool)} needs approval: partyline approvals approve ${id}`);
    console.error(`The work goes on in: partyline chat --conversation ${conversation.id}`);
  }
  return code;
}
