import type { Setting } from "../agent/context.ts";
import { instructionsFor } from "../agent/instructions.ts";
import { HubError } from "../protocol/index.ts";
import { getConversation } from "../store/conversations.ts";
import { roleFor } from "./access.ts";
import { checkBudget, payerOf } from "./budgets.ts";
import { describePosition, positionIn } from "./flows.ts";
import { mayUse, toolsOf } from "./gate.ts";
import type { Brief, Hub, Run } from "./hub.ts";
import { agentNamed } from "./routes.ts";

/** What the next model call is made with. Throws if there must be none. */
export async function settingFor(hub: Hub, run: Run, signal: AbortSignal): Promise<Setting> {
  const { config, db } = hub;
  const role = await roleFor(db, config, run.request);
  if (!role) throw new HubError("forbidden", "You no longer have access.");
  run.role = role;
  if (!run.log.some((it) => it.run === run.id && it.type === "agent.message.created")) {
    throw new HubError("stopped", "Stopped, as the message was deleted.");
  }
  await checkBudget(hub, payerOf(run));

  const { flow } = agentNamed(config, run.agent);
  const briefs: Brief[] = [];
  for (const feature of hub.features) {
    const brief = feature.brief && (await feature.brief(run, signal));
    if (brief) briefs.push(brief);
  }
  const stored = flow && (await getConversation(db, run.conversation.id));
  const position = stored && positionIn(config, run.agent, stored);
  if (position) briefs.push({ aside: `[${describePosition(position)}]` });
  const all = (key: keyof Brief) => briefs.flatMap((it) => it[key] || []).join("\n\n") || undefined;

  return {
    ...offerTo(hub, run, all("instructions")),
    at: hub.clock.now(),
    timezone: config.timezone,
    background: all("background"),
    aside: all("aside"),
  };
}

/** The part of a setting that the config and the requester's rights decide. */
export function offerTo(hub: Hub, run: Run, briefed: string | undefined, otherModel?: string) {
  const { config } = hub;
  const agent = agentNamed(config, run.agent);
  const model = otherModel ?? agent.model;
  return {
    agent: run.agent,
    model,
    tokens: config.models[model ?? "default"]?.promptTokens ?? config.limits.promptTokens,
    instructions: hub.redactor.redact(instructionsFor(agent.instructions, briefed)),
    tools: toolsOf(hub, run)
      .filter((tool) => mayUse(tool, run.role, run.request))
      .map(({ name, description, parameters }) => ({ name, description, parameters })),
  };
}
