import { choices, invalidConfig } from "../config/problems.ts";
import type { Config } from "../config/schema.ts";
import { type Finding, type Surroundings, waitAtMost } from "../protocol/index.ts";
import type { Tool } from "./define.ts";
import { fetchUrlTool } from "./fetch-url.ts";
import type { McpServer } from "./mcp.ts";
import { TOOL_NAME, toolNamer } from "./mcp-names.ts";
import { loadToolModules } from "./modules.ts";

/** How long start-up waits for MCP servers. Slower ones join when they are ready. */
const START_MS = 3000;

interface ToolboxOptions {
  config: Config;
  /** What an agent without `tools` gets. */
  builtIn: Tool[];
  /** Like the tools of `toolModules`, these go only to agents that list them. */
  extra: Tool[];
  surroundings: Surroundings;
}

export interface ToolboxStatus {
  servers: { name: string; up: boolean; tools: number; problem?: string }[];
  /** A line for each server, and for each name in the config that matches no tool just now. */
  findings: Finding[];
}

export interface Toolbox {
  /** Sorted by name, with the config's overrides. The same array until a server's tools change. */
  toolsOf(agent: string): Tool[];
  status(): ToolboxStatus;
  /** Resolves once every MCP server has answered or failed, for a diagnosis that can wait. */
  settled(): Promise<void>;
  close(): Promise<void>;
}

/** Gathers tools from every source. Throws `invalid_config` if names clash or match nothing. */
export async function openToolbox(options: ToolboxOptions): Promise<Toolbox> {
  const { config, builtIn, extra, surroundings } = options;
  const loaded = await loadToolModules(config.toolModules, config.folder);
  const own = [...builtIn, ...extra, ...loaded];
  if (!own.some(({ name }) => name === "fetch_url")) own.push(fetchUrlTool(surroundings));
  const serverNames = Object.keys(config.mcp);
  checkNames(own, serverNames);

  const rules = new Map(Object.entries(config.tools));
  const local = own.map((tool) => ({ ...tool, ...rules.get(tool.name) }));
  const mentions = mentionsIn(config);
  const nameAll = toolNamer(
    new Set([...own.map(({ name }) => name), ...serverNames]),
    new Set(mentions.map(({ name }) => name)),
  );
  let servers: McpServer[] = [];
  let started = false;
  let known: Tool[] = [];
  let byAgent = new Map<string, Tool[]>();

  function gather() {
    const offers = servers.flatMap((from) =>
      from.listed().map((listed) => ({ server: from.name, name: listed.name, from, listed })),
    );
    const remote = [...nameAll(offers)].map(([name, { from, listed }]) =>
      from.tool(listed, name, { ...rules.get(from.name), ...rules.get(name) }),
    );
    known = [...local, ...remote].sort((a, b) => (a.name < b.name ? -1 : 1));
    const down = new Set(servers.filter((server) => server.problem()).map(({ name }) => name));
    const usable = known.filter(({ server = "" }) => !down.has(server));
    byAgent = new Map(
      Object.entries(config.agents).map(([agent, { tools = builtIn.map(({ name }) => name) }]) => [
        agent,
        usable.filter(({ name, server = name }) => tools.includes(name) || tools.includes(server)),
      ]),
    );
  }

  function unmatched(): string[] {
    const tools = known.map(({ name }) => name);
    return mentions.flatMap(({ place, name, orServer }) => {
      const names = orServer ? [...serverNames, ...tools] : tools;
      return names.includes(name) ? [] : `${place}: there is no tool "${name}"; ${choices(names)}`;
    });
  }

  function status(): ToolboxStatus {
    const states = servers.map(({ name, problem, listed }) => ({
      name,
      up: !problem(),
      tools: problem() ? 0 : listed().length,
      problem: problem(),
    }));
    const findings = states.map(
      ({ name, up, tools, problem }): Finding =>
        up
          ? { level: "ok", message: `The MCP server "${name}" offers ${tools} tools.` }
          : { level: "fault", message: `The MCP server "${name}" is down: ${problem}` },
    );
    for (const message of unmatched()) findings.push({ level: "warning", message });
    return { servers: states, findings };
  }

  async function settled() {
    await Promise.all(servers.map((server) => server.tried));
  }

  async function close() {
    await Promise.all(servers.map((server) => server.close()));
  }

  function onChange() {
    if (!started) return;
    gather();
    if (servers.some((server) => server.problem())) return;
    for (const problem of unmatched())
      surroundings.log.warn({ problem }, "The config names an unknown tool");
  }

  if (serverNames.length > 0) {
    servers = (await import("./mcp.ts")).connectServers(config, surroundings, onChange);
    await waitAtMost(surroundings.clock, START_MS, settled());
  }
  started = true;
  gather();
  // While a server is down, a name that matches nothing may be one of its tools.
  if (!servers.some((server) => server.problem()) && unmatched().length > 0) {
    const error = invalidConfig(unmatched());
    await close();
    throw error;
  }

  const none: Tool[] = [];
  return { toolsOf: (agent) => byAgent.get(agent) ?? none, status, settled, close };
}

function checkNames(tools: Tool[], servers: string[]): void {
  const problems: string[] = [];
  const seen = new Set<string>();
  for (const { name, parameters } of tools) {
    const report = (fix: string) => problems.push(`tool "${name}": ${fix}`);
    if (!TOOL_NAME.test(name))
      report("name it with up to 64 letters, digits, _ and -, starting with a letter");
    if (seen.has(name)) report("two tools have this name; rename one");
    if (servers.includes(name)) report("an MCP server has the same name; rename one");
    if (parameters.type !== "object") report("its input must be a z.object({ … })");
    seen.add(name);
  }
  if (problems.length > 0) throw invalidConfig(problems);
}

/** Wherever the config names a tool. A slip in a flow or a rule would leave the real one unguarded. */
function mentionsIn({ agents, tools, flows }: Config) {
  return [
    ...Object.entries(agents).flatMap(([agent, { tools = [] }]) =>
      tools.map((name) => ({ place: `agents.${agent}.tools`, name, orServer: true })),
    ),
    ...Object.keys(tools).map((name) => ({ place: "tools", name, orServer: true })),
    ...Object.entries(flows).flatMap(([flow, { states }]) =>
      Object.entries(states).flatMap(([state, moves]) =>
        Object.keys(moves).map((name) => ({
          place: `flows.${flow}.states.${state}`,
          name,
          orServer: false,
        })),
      ),
    ),
  ];
}
