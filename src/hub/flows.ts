import type { Config } from "../config/schema.ts";
import type { Conversation } from "../store/conversations.ts";

/** Where a conversation stands in an agent's flow. */
export interface Position {
  name: string;
  state: string;
  /** The tools that are legal now, and the state that each leads to. */
  moves: Map<string, string>;
  /** Whether the flow has a say about this tool. */
  governs(tool: string): boolean;
  /** What to store once the flow has moved to a state. */
  at(state: string): string;
}

export function positionIn(config: Config, agent: string, { flows }: Pick<Conversation, "flows">) {
  const name = config.agents[agent]?.flow;
  const flow = name === undefined ? undefined : config.flows[name];
  if (name === undefined || !flow) return undefined;
  const states: Record<string, string> = JSON.parse(flows ?? "{}");
  const stored = states[name] ?? "";
  const state = Object.hasOwn(flow.states, stored) ? stored : flow.start;
  return {
    name,
    state,
    moves: new Map(Object.entries(flow.states[state] ?? {})),
    governs: (tool) => Object.values(flow.states).some((moves) => Object.hasOwn(moves, tool)),
    at: (next) => JSON.stringify({ ...states, [name]: next }),
  } satisfies Position;
}

export function describePosition({ name, state, moves }: Position): string {
  const legal = [...moves.keys()].join(", ") || "none; /new starts it again";
  return `The ${name} flow is in state "${state}". Its legal tools now: ${legal}.`;
}
