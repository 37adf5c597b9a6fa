import { saidIn } from "../agent/progress.ts";
import {
  estimateTokens,
  type ModelReply,
  type ModelRequest,
  NO_USAGE,
  type Task,
  type Usage,
} from "../protocol/index.ts";
import type { Hub, Run } from "./hub.ts";
import { speakerFor } from "./routes.ts";

/** What a run says while it works: previews in the chat and deltas on the event stream. */
export interface Voice {
  /** Calls the model, shows its text as it comes, and gives its reply without any secret. */
  speak(request: ModelRequest): Promise<ModelReply>;
  task(task: Task): void;
  /** The text of a model call that was broken off, and an estimate of what it used. */
  unfinished(): { text: string; usage: Usage } | undefined;
  close(): void;
}

/** Where a run's preview and its reply go, and in whose name. */
export function envelopeOf({ config }: Hub, { id, conversation, request, agent }: Run) {
  return {
    run: id,
    conversation: conversation.id,
    address: request.address,
    // Work that was handed to another channel is answered where its requester is not.
    requester: request.origin ? undefined : request.requester,
    replyTo: request.replyTo,
    speaker: speakerFor(config, agent),
  };
}

export function openVoice(hub: Hub, run: Run): Voice {
  const { redact, stream } = hub.redactor;
  const conversation = run.conversation.id;
  let { agent } = run;
  const preview = run.request.quiet ? undefined : hub.delivery.preview(envelopeOf(hub, run));
  /** The request in flight, and its text so far. */
  let asked: ModelRequest | undefined;
  let text = "";
  let filter = stream();
  let spoken = false;

  /** A reply is all that the run has said, so a preview starts with its earlier steps. */
  function showEarlier() {
    const earlier = saidIn(run.log, run.id, "assistant").join("\n\n");
    spoken = earlier !== "";
    if (spoken) preview?.push(earlier);
  }

  function show(piece: string) {
    if (!piece) return;
    preview?.push(spoken && !text ? `\n\n${piece}` : piece);
    const delta = {
      type: "agent.message.delta",
      run: run.id,
      text: piece,
      offset: text.length,
    } as const;
    hub.db.notify({ type: "delta", conversation, delta, after: run.log.at(-1)?.seq ?? 0 });
    text += piece;
    spoken = true;
  }

  function reset() {
    text = "";
    filter = stream();
  }

  showEarlier();
  return {
    async speak(request) {
      if (agent !== run.agent) {
        agent = run.agent;
        preview?.speak(speakerFor(hub.config, agent));
      }
      reset();
      asked = request;
      const reply = await hub.model.complete({
        ...request,
        onText: (piece) => show(filter.push(piece)),
        onRestart() {
          reset();
          preview?.restart();
          showEarlier();
        },
      });
      asked = undefined;
      show(filter.end());
      // A reply without calls ends the run. In a hub that lags, its commit may be a while yet.
      if (reply.calls.length === 0) preview?.complete();
      const calls = reply.calls.map((call) => ({ ...call, arguments: redact(call.arguments) }));
      return { ...reply, text: redact(reply.text), calls };
    },
    task: (task) => preview?.task(task),
    unfinished() {
      if (!asked?.signal.aborted) return undefined;
      const prompt = asked.messages.map(({ content }) =>
        typeof content === "string" ? content : "",
      );
      const usage = {
        ...NO_USAGE,
        input: estimateTokens(prompt.join("")),
        output: estimateTokens(text),
      };
      return { text, usage };
    },
    close: () => preview?.close(),
  };
}
