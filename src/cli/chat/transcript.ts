import type { Approval } from "../../api/client.ts";
import { parse, plainText } from "../../markdown/index.ts";
import { type Delta, type Event, type Message, textOf } from "../../protocol/index.ts";
import { toJson } from "../../protocol/readable.ts";
import { oneLine, paint, type Style, tame } from "../terminal.ts";

export const PROMPT = "> ";

export type Asking = Pick<Approval, "id" | "tool" | "input" | "why">;

/** A command's reply, which is Markdown that the hub wrote. */
export function plainReply(markdown: string): string {
  return tame(plainText(parse(markdown)));
}

/** What happened, in a line, for the events that are not messages. */
export function lineFor(event: Event): string | undefined {
  switch (event.type) {
    case "agent.tool.started":
      return `${event.tool} ${toJson(event.input, 0)}`;
    case "agent.tool.progress":
      return `${event.tool}: ${event.text}`;
    case "agent.tool.finished": {
      const { result, tool, ms } = event;
      if (result.status === "failed") return `${tool} failed: ${result.error.message}`;
      return result.status === "done" ? `${tool} done in ${ms} ms` : `${tool} is waiting`;
    }
    case "agent.approval.decided": {
      const verb = { approve: "Approved", deny: "Denied", expire: "Expired" }[event.decision];
      return `${verb}${event.by ? ` by ${event.by.name}` : ""}${event.reason ? `: ${event.reason}` : ""}`;
    }
    case "agent.handoff":
      return `${event.from} → ${event.to} (${event.status}): ${event.reason}`;
    case "agent.flow.moved":
      return `${event.flow} is now at ${event.state}`;
    case "agent.file.sent":
      return `Sent the file ${event.name} (${event.blob})`;
    default:
      return undefined;
  }
}

/** The exact call. Its input is never cut, since what is read must be what runs. */
export function cardFor({ tool, input, why }: Asking): string {
  const heading = paint("yellow", `${oneLine(tool)} needs approval`);
  return `${heading}\nWhy: ${oneLine(why, 400)}\n${toJson(input)}`;
}

/** Written on a platform, by a person who has taken the conversation over. */
function isRelayed({ author }: Message): boolean {
  return author !== undefined && author.platform !== "api";
}

/** A stored message, as the chat shows it. */
export function remarkOf(message: Message): string {
  const text = tame(textOf(message));
  if (isRelayed(message)) return `${paint("bold", oneLine(message.author?.name ?? ""))}: ${text}\n`;
  return message.role === "user" ? PROMPT + text : `${text}\n`;
}

/** Writes a conversation as it happens. All that others wrote passes through `tame`. */
export function transcript(write: (text: string) => void) {
  /** What has been shown of the message that the model is writing. */
  let streamed = "";
  let midLine = false;

  function put(text: string) {
    if (!text) return;
    write(text);
    midLine = !text.endsWith("\n");
  }

  /** Writes text that is already tame on lines of its own. */
  function say(text: string) {
    put(`${midLine ? "\n" : ""}${text}\n`);
  }

  function note(text: string, style: Style = "dim") {
    say(paint(style, `· ${oneLine(text, style === "dim" ? 200 : 1000)}`));
  }

  function stream({ text, offset }: Delta) {
    if (offset === 0 && streamed) {
      note("The answer broke off, and starts again.");
      streamed = "";
    }
    // After a reconnection some deltas are missing, and the stored message supplies the rest.
    if (offset !== streamed.length) return;
    streamed += text;
    put(tame(text));
  }

  function finish(message: Message) {
    const text = textOf(message).trim();
    const begun = streamed.trimStart();
    streamed = "";
    if (text.startsWith(begun.trimEnd())) put(tame(text.slice(begun.length)));
    else if (text) say(tame(text));
    if (midLine) put("\n");
  }

  return {
    say,
    note,
    show(event: Event | Delta) {
      if (event.type === "agent.message.delta") return stream(event);
      if (event.type === "agent.message.created" && event.message.role === "assistant")
        return finish(event.message);
      if (event.type === "agent.message.created" && isRelayed(event.message))
        return say(remarkOf(event.message));
      if (event.type === "agent.run.finished") streamed = "";
      const line = lineFor(event);
      if (line) note(line);
    },
  };
}
