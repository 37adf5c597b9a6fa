import { failure } from "../agent/calls.ts";
import type { Yield } from "../agent/context.ts";
import { headOf } from "../agent/exchanges.ts";
import { adviceOn, inputOf } from "../agent/guards.ts";
import { callsOf } from "../agent/progress.ts";
import { identityOf, type Result, type ToolCall } from "../protocol/index.ts";
import { getApproval } from "../store/approvals.ts";
import { audit } from "../store/audit.ts";
import { lockConversation, setFlows } from "../store/conversations.ts";
import type { Tx } from "../store/db.ts";
import { whyOf } from "./approvals.ts";
import { commit, keepBlob, persist } from "./commit.ts";
import { positionIn } from "./flows.ts";
import type { Hub, Run } from "./hub.ts";
import type { Voice } from "./voice.ts";

/** The most of one result that is kept for paging. */
const KEPT_CHARACTERS = 8_000_000;

/** The run that a call belongs to. */
export interface Scene {
  hub: Hub;
  run: Run;
  voice: Voice;
  signal: AbortSignal;
}

/** Where the flow stands, if it has a say about this tool. */
export async function flowPosition(tx: Tx, { hub, run }: Scene, tool: string) {
  if (!hub.config.agents[run.agent]?.flow) return undefined;
  const stored = await lockConversation(tx, run.conversation.id);
  const position = stored && positionIn(hub.config, run.agent, stored);
  return position?.governs(tool) ? position : undefined;
}

export async function endCall(scene: Scene, call: ToolCall, outcome: Yield): Promise<void> {
  const { hub, run, voice, signal } = scene;
  const { started } = callsOf(run.log, run.id).find((it) => it.call.id === call.id) ?? {};
  await persist(hub, signal, async (tx) => {
    if (started?.effect === "write") await auditWrite(tx, run, call, outcome.result);
    await settle(tx, scene, call, outcome);
  });
  const status = outcome.result.status === "failed" ? "failed" : "done";
  if (started) voice.task({ id: call.id, title: call.name, status });
}

/** Commits a result with all that follows from it. */
export async function settle(tx: Tx, scene: Scene, call: ToolCall, { result, files, ms }: Yield) {
  const { hub, run } = scene;
  const conversation = run.conversation.id;

  const { redact } = hub.redactor;
  const limit = hub.config.limits.resultCharacters;
  if (result.status === "failed") {
    const advice = adviceOn(call, callsOf(run.log, run.id));
    const { code, message } = result.error;
    result = failure(headOf(redact(code), 64), headOf(redact(message), limit) + advice);
  } else if (result.status === "done") {
    const text = redact(result.output);
    result = { status: "done", output: headOf(text, limit) };
    if (text.length > limit) {
      const kept =
        text.length > KEPT_CHARACTERS
          ? `${headOf(text, KEPT_CHARACTERS)}\n[The rest was not kept.]`
          : text;
      result.whole = { blob: await keepBlob(tx, run, Buffer.from(kept)), length: text.length };
    }
  }
  await commit(tx, run, {
    type: "agent.tool.finished",
    call: call.id,
    tool: call.name,
    result,
    ms,
  });
  if (result.status !== "done") return;

  for (const { name, mime, bytes } of files) {
    const file = { name, mime, blob: await keepBlob(tx, run, withoutSecrets(bytes, redact)) };
    await hub.delivery.post(tx, {
      conversation,
      run: run.id,
      to: run.request.address,
      text: "",
      file,
    });
    await commit(tx, run, { type: "agent.file.sent", ...file, name: redact(name) });
  }
  const position = await flowPosition(tx, scene, call.name);
  const state = position?.moves.get(call.name);
  if (position && state && state !== position.state) {
    await setFlows(tx, conversation, position.at(state));
    await commit(tx, run, { type: "agent.flow.moved", flow: position.name, state });
  }
}

export async function auditWrite(tx: Tx, run: Run, call: ToolCall, result: Result) {
  const approval = run.request.approved === call.id ? await getApproval(tx, call.id) : undefined;
  await audit(tx, {
    action: "tool.write",
    actor: `agent:${run.agent}`,
    subject: identityOf(run.request.requester),
    conversation: run.conversation.id,
    run: run.id,
    why: approval?.action.why ?? whyOf(run),
    detail: {
      tool: call.name,
      input: inputOf(call),
      outcome: result.status === "failed" ? result.error.code : result.status,
      approval: approval?.id,
    },
  });
}

/** Latin-1 maps bytes to characters one to one, so a file that holds no secret stays as it is. */
function withoutSecrets(bytes: Uint8Array, redact: (text: string) => string): Buffer {
  return Buffer.from(redact(Buffer.from(bytes).toString("latin1")), "latin1");
}
