import type { Destination } from "../../config/destinations.ts";
import type { Config } from "../../config/schema.ts";
import { HubError } from "../../protocol/index.ts";
import type { Run } from "../hub.ts";
import { agentNamed, isAgent, isIn } from "../routes.ts";

/** Where work can go: another agent of this hub, or one of the config's destinations. */
export type Target = { name: string } & (Destination | { kind: "agent"; description?: string });

export type TargetOf<Kind extends Target["kind"]> = Extract<Target, { kind: Kind }>;

const WHAT = {
  agent: "an agent",
  channel: "another channel, whose outcome comes back here",
  person: "people, who take over from you",
  hub: "an agent elsewhere",
};

export function targetNamed(config: Config, name: string): Target | undefined {
  if (isAgent(config, name)) {
    return { name, kind: "agent", description: agentNamed(config, name).description };
  }
  const destination = Object.hasOwn(config.destinations, name) && config.destinations[name];
  return destination ? { name, ...destination } : undefined;
}

/** The agents that passed this conversation on, the first one first. */
export function trailOf({ conversation }: Run): string[] {
  return conversation.handedBy?.split(" ") ?? [];
}

/** What `handoff` may name: the active agent's own targets, and whoever handed over to it. */
export function handoffTargets(config: Config, run: Run) {
  return [...new Set([...agentNamed(config, run.agent).handoffs, ...trailOf(run)])]
    .flatMap((name) => targetNamed(config, name) ?? [])
    .filter((target) => target.kind !== "hub")
    .filter((target) => isInReach(target, run));
}

/** What `ask_agent` may name. */
export function askTargets(config: Config, run: Run) {
  return agentNamed(config, run.agent)
    .handoffs.flatMap((name) => targetNamed(config, name) ?? [])
    .filter((target) => target.kind === "agent" || target.kind === "hub");
}

function isInReach(target: TargetOf<"agent" | "channel" | "person">, run: Run): boolean {
  const { conversation, request } = run;
  switch (target.kind) {
    case "agent":
      return target.name !== run.agent;
    case "channel":
      return !isIn(conversation, target.channel);
    case "person":
      // Nobody can write into the conversation of a question or a scheduled job.
      if ((request.address.thread ?? "") !== conversation.thread) return false;
      if (target.channel) return true;
      return !request.address.dm && mentionsOn(conversation.platform, target).length > 0;
  }
}

/** The ids of those of a destination's people who are on a platform. */
export function mentionsOn(platform: string, { people }: TargetOf<"person">): string[] {
  const prefix = `${platform}:`;
  return people.filter((it) => it.startsWith(prefix)).map((it) => it.slice(prefix.length));
}

export function choose<Chosen extends Target>(targets: Chosen[], name: string): Chosen {
  const target = targets.find((it) => it.name === name);
  if (target) return target;
  const names = targets.map((it) => it.name).join(", ");
  throw new HubError("unknown_target", `That is not allowed here. Choose from: ${names}.`);
}

/** Names a tool's targets to the model. */
export function describeTargets(heading: string, targets: Target[]): string | undefined {
  const lines = targets.map(
    ({ name, kind, description }) =>
      `- ${name} (${WHAT[kind]})${description ? `: ${description}` : ""}`,
  );
  return lines.length > 0 ? [heading, ...lines].join("\n") : undefined;
}

/** The trail after a handoff. Going back to an agent drops it and all that came after it. */
export function trailAfter(trail: string[], { from, to }: { from: string; to: string }): string[] {
  return trail.includes(to) ? trail.slice(0, trail.indexOf(to)) : [...trail, from];
}
