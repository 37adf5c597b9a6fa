import type { AgentConfig, Config } from "../config/schema.ts";
import type { Conversation } from "../store/conversations.ts";

type Place = Pick<Conversation, "platform" | "platformId" | "formerId" | "thread">;

/** The most specific route for a place: its topic's, its channel's, or its platform's. */
export function routeFor({ routes }: Config, { platform, platformId, formerId, thread }: Place) {
  const own = routes.filter(({ channel }) =>
    [platformId, formerId].some((id) => channel === `${platform}:${id}`),
  );
  return (
    own.find(({ topic }) => topic === thread) ??
    own.find(({ topic }) => topic === undefined) ??
    routes.find(({ channel }) => channel === `${platform}:*`)
  );
}

export function isAgent({ agents }: Config, name: string | null | undefined): name is string {
  return typeof name === "string" && Object.hasOwn(agents, name);
}

/** Who answers in a place. A choice that the config no longer has is passed over. */
export function activeAgent(
  config: Config,
  place: Place & Partial<Pick<Conversation, "agent" | "channelAgent">>,
): string {
  const route = routeFor(config, place);
  const topicAgent = route?.topic === undefined ? undefined : route.agent;
  const choices = [place.agent, topicAgent, place.channelAgent, route?.agent];
  return choices.find((name) => isAgent(config, name)) ?? Object.keys(config.agents)[0] ?? "";
}

export function agentNamed(config: Config, name: string): AgentConfig {
  const agent = config.agents[name];
  if (!agent) throw new Error(`There is no agent "${name}"`);
  return agent;
}

/** Replies show who is speaking only where there is a choice. */
export function speakerFor(config: Config, name: string) {
  return Object.keys(config.agents).length > 1
    ? { name, icon: config.agents[name]?.icon }
    : undefined;
}
