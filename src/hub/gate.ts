import { failure } from "../agent/calls.ts";
import type { Attempt, RunContext } from "../agent/context.ts";
import { headOf } from "../agent/exchanges.ts";
import { doubtAbout, inputOf, isSameCall } from "../agent/guards.ts";
import { callsOf } from "../agent/progress.ts";
import { HubError, type Result, type Role, type ToolCall } from "../protocol/index.ts";
import { guardConversation } from "../store/conversations.ts";
import { isRefusal, type Tx } from "../store/db.ts";
import type { Request } from "../store/runs.ts";
import type { Tool } from "../tools/define.ts";
import { roleFor } from "./access.ts";
import { requestApproval } from "./approvals.ts";
import { commit, persist } from "./commit.ts";
import { describePosition } from "./flows.ts";
import type { Hub, Run } from "./hub.ts";
import { auditWrite, endCall, flowPosition, type Scene, settle } from "./results.ts";

const PROGRESS_MS = 1000;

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
    if (!isRefusal(error)) throw error;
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
  // A step's calls come here side by side, and each must see what the others have stored.
  await guardConversation(tx, run.conversation.id);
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
