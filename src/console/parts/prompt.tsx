import type { AnswerOf } from "../../api/client.ts";
import { toJson } from "../../protocol/readable.ts";
import { plural } from "../format.ts";
import { useGet } from "../hub.ts";
import { Badge } from "./labels.tsx";
import { Empty, Loaded, Section } from "./layout.tsx";

type Sent = AnswerOf<"GET", "/v1/runs/{id}/prompts">["prompts"][number];

/** Exactly what the model was sent at the step whose answer is the event `seq`. */
export function Prompt({ run, seq, steps }: { run: string; seq?: number; steps: number }) {
  const sent = useGet("/v1/runs/{id}/prompts", { params: { id: run }, tick: steps });
  const index = sent.data?.prompts.findIndex((prompt) => prompt.seq === seq) ?? -1;
  const prompt = sent.data?.prompts[index];
  return (
    <Section
      title="What the model was sent"
      actions={prompt && <Badge>{`Call ${index + 1} of ${steps}`}</Badge>}
    >
      <Loaded of={sent}>
        {() =>
          prompt ? (
            <Messages {...prompt} />
          ) : (
            <Empty icon="spark" title="No model call has been answered in this run" />
          )
        }
      </Loaded>
    </Section>
  );
}

function wordsOf({ content, calls = [] }: Sent["messages"][number]): string {
  const parts =
    typeof content === "string"
      ? [content]
      : content.map((part) => (part.type === "text" ? part.text : "[An image]"));
  return [...parts, ...calls.map((call) => `${call.name}(${call.arguments})`)]
    .filter(Boolean)
    .join("\n\n");
}

function Messages({ messages, tools, exact }: Sent) {
  return (
    <div class="card padded prompt">
      {!exact && (
        <p class="notice warn">
          Some of this has been edited, deleted or erased since it was sent.
        </p>
      )}
      {messages.map((message, index) => (
        <div key={index} data-role={message.role}>
          <small>{message.role}</small>
          <pre>{wordsOf(message)}</pre>
        </div>
      ))}
      {tools.length > 0 && (
        <details class="call">
          <summary>{plural(tools.length, "tool")} on offer</summary>
          <pre>{toJson(tools)}</pre>
        </details>
      )}
    </div>
  );
}
