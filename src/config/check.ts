import {
  choices,
  invalidConfig,
  keyOf,
  type Path,
  type Problem,
  problemsOf,
  wording,
} from "./problems.ts";
import { type Config, type ConfigInput, configSchema } from "./schema.ts";

/**
 * Fills in the defaults and checks that the parts fit together. Throws one `invalid_config` error
 * that lists every problem.
 */
export function checkConfig(input: ConfigInput): Config {
  return checkSettings(input, keyOf, []);
}

/** `checkConfig` for a caller who knows where each setting was written, and has `found` more. */
export function checkSettings(
  input: Record<string, unknown>,
  placeOf: (path: Path) => string,
  found: string[],
): Config {
  const parsed = configSchema.safeParse(input, { error: wording });
  const problems = parsed.success
    ? [...misfits(parsed.data)]
    : [...problemsOf(parsed.error.issues), ...misfitsOfTheRest(input, parsed.error.issues)];
  const lines = [...found, ...problems.map(({ path, message }) => `${placeOf(path)}: ${message}`)];
  if (!parsed.success || lines.length > 0) throw invalidConfig(lines);
  return parsed.data;
}

/** A malformed section hides only the cross-checks that need it. */
function misfitsOfTheRest(input: Record<string, unknown>, issues: { path: Path }[]): Problem[] {
  const broken = new Set(issues.map(({ path }) => path[0]));
  const sound = Object.entries(input).filter(
    ([key]) => key in configSchema.shape && !broken.has(key),
  );
  const rest = configSchema.safeParse(Object.fromEntries(sound));
  return rest.success
    ? [...misfits(rest.data)].filter(({ needs }) => !needs || !broken.has(needs))
    : [];
}

/** Settings that are each well formed but do not fit together. `needs` is the section referred to. */
type Misfits = Generator<Problem & { needs?: keyof Config }>;

function* misfits(config: Config): Misfits {
  yield* references(config);
  yield* handoffs(config);
  if (config.slack) yield* slackTokens(config.slack);
}

function* references(config: Config): Misfits {
  function* named(
    needs: "agents" | "flows" | "models",
    name: string | undefined,
    path: Path,
  ): Misfits {
    if (name === undefined || Object.hasOwn(config[needs], name)) return;
    const message = `"${name}" is not under ${needs}; ${choices(Object.keys(config[needs]))}`;
    yield { path, message, needs };
  }

  if (Object.keys(config.agents).length === 0) {
    yield { path: ["agents"], message: "name at least one agent, or leave `agents` out" };
  }
  for (const [name, agent] of Object.entries(config.agents)) {
    // JavaScript moves such keys to the front, which would change the default agent.
    if (/^\d+$/.test(name)) yield { path: ["agents", name], message: "put a letter in the name" };
    yield* named("flows", agent.flow, ["agents", name, "flow"]);
  }
  for (const [index, route] of config.routes.entries()) {
    yield* named("agents", route.agent, ["routes", index, "agent"]);
    for (const [at, agent] of (route.agents ?? []).entries()) {
      yield* named("agents", agent, ["routes", index, "agents", at]);
    }
  }
  for (const [name, job] of Object.entries(config.schedules)) {
    yield* named("agents", job.agent, ["schedules", name, "agent"]);
  }
  for (const [name, model] of Object.entries(config.models)) {
    for (const [at, fallback] of (model.fallbacks ?? []).entries()) {
      yield* named("models", fallback, ["models", name, "fallbacks", at]);
    }
  }
  for (const [name, { start, states }] of Object.entries(config.flows)) {
    const targets: [Path, string][] = [[["start"], start]];
    for (const [state, moves] of Object.entries(states)) {
      for (const [tool, next] of Object.entries(moves))
        targets.push([["states", state, tool], next]);
    }
    for (const [path, state] of targets) {
      if (Object.hasOwn(states, state)) continue;
      const fix = `add "${state}: {}" to its states, or ${choices(Object.keys(states))}`;
      yield { path: ["flows", name, ...path], message: `the flow has no such state; ${fix}` };
    }
  }
}

function* handoffs({ agents, destinations }: Config): Misfits {
  const targets = [...Object.keys(agents), ...Object.keys(destinations)];
  for (const [name, agent] of Object.entries(agents)) {
    const others = targets.filter((target) => target !== name);
    for (const [at, target] of agent.handoffs.entries()) {
      if (others.includes(target)) continue;
      const message = `"${target}" is no other agent or destination; ${choices(others)}`;
      yield { path: ["agents", name, "handoffs", at], message, needs: "destinations" };
    }
  }
  for (const [name, destination] of Object.entries(destinations)) {
    const path = ["destinations", name];
    if (Object.hasOwn(agents, name)) {
      yield { path, message: "an agent has the same name; rename one", needs: "agents" };
    }
    if (destination.kind !== "person") continue;
    const { channel, people } = destination;
    if (!channel && people.length === 0)
      yield { path, message: "give `channel`, `people` or both" };
    const platform = channel?.slice(0, channel.indexOf(":") + 1) ?? "";
    if (people.some((person) => !person.startsWith(platform))) {
      yield { path: [...path, "people"], message: "they must be on the platform of `channel`" };
    }
  }
}

function* slackTokens({
  botToken,
  appToken,
  signingSecret,
}: NonNullable<Config["slack"]>): Misfits {
  if (botToken.startsWith("xapp-")) {
    const message = "this is an app-level token (xapp-); put the bot token (xoxb-) here";
    yield { path: ["slack", "botToken"], message };
  }
  if (appToken?.startsWith("xoxb-")) {
    const message = "this is a bot token (xoxb-); put the app-level token (xapp-) here";
    yield { path: ["slack", "appToken"], message };
  }
  if (!appToken && !signingSecret) {
    const message =
      "missing; Slack needs an app-level token (xapp-) for Socket Mode, or else the signing secret for the Events API";
    yield { path: ["slack", "appToken"], message };
  }
}
