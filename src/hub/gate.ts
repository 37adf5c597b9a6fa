import { failure } from "../agent/calls.ts";
import type { Attempt, RunContext, Yield } from "../agent/context.ts";
import { headOf } from "../agent/exchanges.ts";
import { adviceOn, doubtAbout, inputOf, isSameCall } from "../agent/guards.ts";
import { callsOf } from "../agent/progress.ts";
import { HubError, identityOf, type Result, type Role, type ToolCall } from "../protocol/index.ts";
import { audit } from "../store/audit.ts";
import { putBlob } from "../store/blobs.ts";
import { lockConversation, setFlows } from "../store/conversations.ts";
import { StoreUnavailable, type Tx } from "../store/db.ts";
import { newId } from "../store/ids.ts";
import type { Request } from "../store/runs.ts";
import type { Tool } from "../tools/define.ts";
import { roleFor } from "./access.ts";
import { requestApproval, whyOf } from "./approvals.ts";
import { commit, persist } from "./commit.ts";
import { describePosition, positionIn } from "./flows.ts";
import type { Hub, Run } from "./hub.ts";
import type { Voice } from "./voice.ts";

/** The most of one result that is kept for paging. */
const KEPT_CHARACTERS = 8_000_000;
const PROGRESS_MS = 1000;

interface Scene {
  hub: Hub;
  run: Run;
  voice: Voice;
  signal: AbortSignal;
}

/** The active agent's tools, in a stable order. */
export function toolsOf({ toolbox, builtIn, config }: Hub, run: Run): Tool[] {
  const tools = toolbox.toolsOf(run.agent).filter(({ name }) => !builtIn.get(name)?.when);
  for (const tool of builtIn.values()) {
    if (tool.when?.(run)) tools.push({ ...tool, ...config.tools[tool.name] });
  }
  return tools;
}

/** Rights only narrow: by the requester's role, and by what the request names. */
export function mayUse(tool: Tool, role: Role, { tools }: Request): boolean {
  const named = !tools || tools.includes(tool.name) || tools.includes(tool.server ?? tool.name);
  return named && (tool.roles?.includes(role) ?? (tool.effect === "read" || role !== "guest"));
}

/** Checks a call at the moment when it runs, and commits its start. */
export async function beginCall(scene: Scene, attempt: Attempt): ReturnType<RunContext["begin"]> {
  const { hub, run, voice, signal } = scene;
  const { call, tool } = attempt;
  let role: Role | undefined;
  try {
    role = await persist(hub, signal, (tx) => pass(tx, scene, attempt));
  } catch (error) {
    if (!(error instanceof HubError) || error instanceof StoreUnavailable) throw error;
    await endCall(scene, call, { result: failure(error.code, error.message), files: [], ms: 0 });
  }
  if (!role) return undefined;

  voice.task({ id: call.id, title: tool.name, status: "running" });
  const doubt = doubtAbout(call, run.id, callsOf(run.log));
  const first = doubt && isSameCall(doubt.call, call) ? doubt : { run: run.id, call };
  return {
    idempotencyKey: `${first.run}:${first.call.id}`,
    requester: { ...run.request.requester, role },
    address: run.request.address,
    conversation: run.conversation.id,
    run: run.id,
    agent: run.agent,
    progress: progressOf(scene, call),
  };
}

/** Gives the requester's role if the tool is to run now, and nothing if the call is settled. */
async function pass(
  tx: Tx,
  scene: Scene,
  { call, tool, input }: Attempt,
): Promise<Role | undefined> {
  const { hub, run } = scene;
  const { request } = run;
  const role = await roleFor(tx, hub.config, request);
  if (!role || !mayUse(tool, role, request)) {
    throw new HubError("forbidden", `This requester may not use ${tool.name}. Tell them so.`);
  }
  run.role = role;
  const position = await flowPosition(tx, scene, tool.name);
  if (position && !position.moves.has(tool.name)) {
    throw new HubError(
      "illegal_step",
      `${tool.name} is not legal now. ${describePosition(position)}`,
    );
  }

  const calls = callsOf(run.log);
  const usual = tool.approval ?? (tool.effect === "write" ? "admin" : "none");
  const risky = tool.effect === "write" && !tool.idempotent && doubtAbout(call, run.id, calls);
  if ((usual !== "none" || risky) && request.approved !== call.id) {
    const note = risky ? "An earlier try may have taken effect already. " : "";
    const result = await requestApproval(tx, hub, run, { call, approvers: usual, note });
    return void (await settle(tx, scene, call, { result, files: [], ms: 0 }));
  }

  const { name, effect } = tool;
  await commit(tx, run, {
    type: "agent.tool.started",
    call: call.id,
    tool: name,
    effect,
    input: inputOf(call),
  });
  const acted = await hub.builtIn.get(name)?.act?.(tx, input, run, call);
  if (acted === undefined) return role;
  const result: Result =
    typeof acted === "string"
      ? { status: "done", output: acted }
      : { status: "pending", output: acted.pending };
  await auditWrite(tx, run, call, result);
  return void (await settle(tx, scene, call, { result, files: [], ms: 0 }));
}

async function flowPosition(tx: Tx, { hub, run }: Scene, tool: string) {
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
async function settle(tx: Tx, scene: Scene, call: ToolCall, { result, files, ms }: Yield) {
  const { hub, run } = scene;
  const conversation = run.conversation.id;

  async function keep(bytes: Uint8Array | string) {
    const id = newId("blob", tx.now);
    const identity = identityOf(run.request.requester);
    await putBlob(tx, { id, conversation, identity, bytes: Buffer.from(bytes) });
    return id;
  }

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
      result.whole = { blob: await keep(kept), length: text.length };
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
    const file = { name, mime, blob: await keep(bytes) };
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

export function auditWrite(tx: Tx, run: Run, call: ToolCall, result: Result): Promise<void> {
  return audit(tx, {
    action: "tool.write",
    actor: `agent:${run.agent}`,
    subject: identityOf(run.request.requester),
    conversation: run.conversation.id,
    run: run.id,
    why: whyOf(run),
    detail: {
      tool: call.name,
      input: inputOf(call),
      outcome: result.status === "failed" ? result.error.code : result.status,
      approval: run.request.approved === call.id ? call.id : undefined,
    },
  });
}

/** Shows every report, and stores one a second at most. */
function progressOf({ hub, run, voice }: Scene, { id, name }: ToolCall) {
  let storedAt = 0;
  return (report: string) => {
    const ended = run.log.some((it) => it.type === "agent.tool.finished" && it.call === id);
    if (ended) return;
    const text = headOf(hub.redactor.redact(String(report)), 200);
    voice.task({ id, title: `${name}: ${text}`, status: "running" });
    if (hub.clock.now() - storedAt < PROGRESS_MS) return;
    storedAt = hub.clock.now();
    hub.db
      .transact((tx) =>
        commit(tx, run, { type: "agent.tool.progress", call: id, tool: name, text }),
      )
      .catch((error) => hub.log.debug({ error, run: run.id }, "Progress was not stored"));
  };
}
