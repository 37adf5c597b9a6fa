import type { ConversationRef } from "../../api/client.ts";
import type { Event, EventOf, Result, ToolCall } from "../../protocol/index.ts";
import { count, duration, partsOf } from "../format.ts";
import { Action, download } from "./controls.tsx";
import { Icon, type IconName } from "./icon.tsx";
import { Badge } from "./labels.tsx";
import { Markdown } from "./markdown.tsx";

export interface CallState {
  progress?: string;
  result?: Result;
  ms?: number;
}

/** Gives the function that says how far a run's call has come in this stretch of the log. */
export function callStates(events: Event[]) {
  const states = new Map<string, CallState>();
  for (const event of events) {
    if (event.type === "agent.tool.progress")
      states.set(`${event.run} ${event.call}`, { progress: event.text });
    if (event.type === "agent.tool.finished") states.set(`${event.run} ${event.call}`, event);
  }
  return (run: string | undefined, call: ToolCall) => states.get(`${run} ${call.id}`) ?? {};
}

export function FileButton({
  of,
  blob,
  name,
}: {
  of: ConversationRef;
  blob: string;
  name: string;
}) {
  return (
    <Action run={async (client) => download(name, new Response(await client.file(of, blob)))}>
      <Icon name="file" /> {name}
    </Action>
  );
}

/** What people wrote is shown as they wrote it. Only an agent's words are read as Markdown. */
export function Words({
  of,
  event,
}: {
  of: ConversationRef;
  event: EventOf<"agent.message.created">;
}) {
  const { message, hidden } = event;
  if (hidden) return <p class="about">Deleted or erased</p>;
  return (
    <>
      {message.quoted?.text && (
        <blockquote class="text" dir="auto">
          {`${message.quoted.author.name}: ${message.quoted.text}`}
        </blockquote>
      )}
      {partsOf(message).map((part, index) => {
        if (part.type !== "text") return <FileButton key={index} of={of} {...part} />;
        if (message.role === "assistant") return <Markdown key={index} text={part.text} />;
        return (
          <p key={index} class="text" dir="auto">
            {part.text}
          </p>
        );
      })}
    </>
  );
}

const STATUS = {
  running: ["Running", "busy"],
  done: ["Done", "good"],
  pending: ["Put on hold", "warn"],
  failed: ["Failed", "bad"],
} as const;

interface CallProps {
  of: ConversationRef;
  call: ToolCall;
  state: CallState;
  open?: boolean;
}

export function Call({ of, call, state: { progress, result, ms }, open }: CallProps) {
  const [label, tone] = STATUS[result?.status ?? "running"];
  return (
    <details class="call" open={open}>
      <summary>
        <code>{call.name}</code>
        <Badge tone={tone}>{label}</Badge>
        <small>{ms === undefined ? progress : duration(ms)}</small>
      </summary>
      <small>Input</small>
      <pre>{call.arguments}</pre>
      {result && <small>Result</small>}
      {result && <pre>{result.status === "failed" ? result.error.message : result.output}</pre>}
      {result?.status === "done" && result.whole && (
        <FileButton
          of={of}
          blob={result.whole.blob}
          name={`All ${count(result.whole.length)} characters.txt`}
        />
      )}
    </details>
  );
}

const MEMORY = {
  remembered: "Remembered",
  forgotten: "Forgot",
  summarised: "Summarised the earlier messages",
  reset: "Started afresh",
  erased: "Erased a person's data",
};
const HANDOFF = {
  opened: "",
  resolved: " (resolved)",
  failed: " (failed)",
  timed_out: " (timed out)",
  stopped: " (stopped)",
};
const DECISION = { approve: "Approved", deny: "Denied", expire: "The approval expired" };

/** A line for each event that is neither a message, a call nor the end of a run. */
export function noteOf(event: Event): { icon: IconName; text: string } | undefined {
  const because = (reason?: string) => (reason ? `: ${reason}` : "");
  switch (event.type) {
    case "agent.handoff": {
      const verb = event.kind === "ask" ? "asked" : "handed over to";
      // A switch of agents is over as soon as it is made.
      const status =
        event.kind === "agent" && event.status === "resolved" ? "" : HANDOFF[event.status];
      const text = `${event.from} ${verb} ${event.to}${status}`;
      return { icon: "arrow", text: text + because(event.reason) };
    }
    case "agent.memory.updated":
      return { icon: "bookmark", text: MEMORY[event.change] + because(event.key) };
    case "agent.flow.moved":
      return { icon: "arrow", text: `The flow ${event.flow} moved to ${event.state}` };
    case "agent.approval.requested":
      return { icon: "shield", text: `Asked for approval of ${event.tool}` };
    case "agent.approval.decided": {
      const by = event.by ? ` by ${event.by.name}` : "";
      return { icon: "shield", text: DECISION[event.decision] + by + because(event.reason) };
    }
    case "agent.message.updated":
      return { icon: "bubble", text: `A message was ${event.deleted ? "deleted" : "edited"}` };
    default:
      return undefined;
  }
}
