import type { AgentConfig, Config } from "../config/schema.ts";
import type { Address } from "../protocol/index.ts";
import type { Conversation } from "../store/conversations.ts";

export type Place = Pick<Conversation, "platform" | "platformId" | "formerId" | "thread">;

/** The place of an address that has no conversation yet. */
export function placeAt(
  { platform, channel, thread = "" }: Address,
  formerId: string | null = null,
): Place {
  return { platform, platformId: channel, thread, formerId };
}

/** The routes of a place, the most specific first: its topic's, its channel's, its platform's. */
function routesFor({ routes }: Config, place: Place) {
  const own = routes.filter(({ channel }) => isIn(place, channel));
  return [
    ...own.filter(({ topic }) => topic === place.thread),
    ...own.filter(({ topic }) => topic === undefined),
    ...routes.filter(({ channel }) => channel === `${place.platform}:*`),
  ];
}

export function routeFor(config: Config, place: Place) {
  return routesFor(config, place)[0];
}

/** Whether a place lies in the channel that the config names so, by its present id or its last. */
export function isIn({ platform, platformId, formerId }: Place, channel: string | undefined) {
  return [platformId, formerId].some((id) => channel === `${platform}:${id}`);
}

export function isAgent({ agents }: Config, name: string | null | undefined): name is string {
  return typeof name === "string" && Object.hasOwn(agents, name);
}

const defaultAgent = ({ agents }: Config) => Object.keys(agents)[0] ?? "";

/** Who answers in a place. A choice that the config no longer allows is passed over. */
export function activeAgent(
  config: Config,
  place: Place & Partial<Pick<Conversation, "agent" | "channelAgent">>,
): string {
  const { agent, channelAgent } = place;
  if (isAgent(config, agent)) return agent;
  const route = routesFor(config, place).find((it) => it.agent);
  const chosen = channelAgent && !route?.topic && agentsAt(config, place).includes(channelAgent);
  return chosen ? channelAgent : (route?.agent ?? defaultAgent(config));
}

/**
 * The agents that people may choose in a place. Where no route says, they are those that no route
 * keeps for itself, and those that the default agent could hand over to anyway.
 */
export function agentsAt(config: Config, place: Place): string[] {
  const routes = routesFor(config, place);
  const usual = routes.find((it) => it.agent)?.agent ?? defaultAgent(config);
  const route = routes.find((it) => it.agent || it.agents);
  const kept = config.routes.flatMap(({ agent, agents = [] }) => [agent, ...agents]);
  const isFree = (name: string) =>
    !kept.includes(name) || agentNamed(config, usual).handoffs.includes(name);
  const others = route ? (route.agents ?? []) : Object.keys(config.agents).filter(isFree);
  return [...new Set([usual, ...others])];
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
