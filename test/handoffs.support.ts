import { writeFileSync } from "node:fs";
import { stringify } from "yaml";
import { z } from "zod";
import { defineTool } from "../src/index.ts";
import { until } from "../src/testing/index.ts";
import { world } from "./support/world.ts";

export const call = (name, input) => ({ calls: [{ name, input }] });

/** Agents whose instructions give away who is being asked. */
export function agents(byName) {
  return Object.fromEntries(
    Object.entries(byName).map(([name, agent]) => [
      name,
      { instructions: `I am ${name}.`, ...agent },
    ]),
  );
}

export const whoIs = (asked) => /I am ([\w-]+)\./.exec(asked.messages[0].text)[1];

/** A script with a part for each agent. */
export const parts = (byName) => (asked) => byName[whoIs(asked)](asked);

/** A write that records who it ran for. */
export function refundTool(rules) {
  const ran = [];
  const tool = defineTool({
    name: "refund",
    description: "Refunds",
    input: z.object({}),
    effect: "write",
    ...rules,
    run(_, { requester }) {
      ran.push(requester);
      return "Money sent";
    },
  });
  return { tool, ran };
}

export const postsWith = (chat, words) => chat.posts().filter(({ text }) => text.includes(words));

/** The audit trail's handoffs, oldest first, as "kind status". */
export async function audited(api) {
  const { entries } = await api.get("/v1/audit?action=handoff");
  return entries.map(({ detail }) => `${detail.kind} ${detail.status}`).reverse();
}

export const MINUTE = 60_000;

const opensThread = ({ method, status }) => method === "create_thread_from_message" && status;

export const triage = ({ last, said }) => {
  const [, to] = /Pass to (\w+)/.exec(last.text) ?? [];
  if (to) return call("handoff", { to, reason: "Order 1042 is late" });
  return `Triage read: ${(last.role === "tool" ? last.text : said).split("\n")[0]}`;
};
export const billing = ({ last }) => {
  if (last.role === "tool") return `Billing saw: ${last.text.replaceAll("\n", " ")}`;
  if (last.text.includes("Close it")) return call("resolve_handoff", { outcome: "It ships today" });
  return "Billing is on it";
};

/** Ana writes on `home`, and Maya works in a channel on `away`. */
export async function desk({
  home = "telegram",
  away = "slack",
  kind = "channel",
  rules,
  confirm,
  config,
  ...options
} = {}) {
  const { tool, ran } = refundTool(rules);
  const platforms = [...new Set([home, away])];
  const it = await world({
    platforms,
    tools: [tool],
    script: parts({ triage, billing }),
    ...options,
  });
  const [ana, maya, room] = [it[home].user("Ana"), it[away].user("Maya"), it[away][kind]("desk")];
  const channel = `${away}:${room.channel}`;
  const people = [`${away}:${maya.id}`];
  const file = {
    agents: agents({
      triage: { handoffs: ["desk", "team", "near"] },
      billing: { tools: ["refund"] },
    }),
    routes: [{ channel, agent: "billing" }],
    destinations: {
      desk: { kind: "channel", channel, confirm },
      team: { kind: "person", channel, people },
      near: { kind: "person", people },
    },
    ...config,
  };
  writeFileSync(`${it.folder}/partyline.yaml`, stringify(file));
  await it.restart();
  const dm = it[home].dm(ana);

  /** Waits for the latest brief, and gives the place under it. */
  async function thread() {
    const { id, place } = await until(() => postsWith(it[away], "passes on a request").at(-1));
    if (away === "telegram") return place;
    // On Discord, the thread is made after its first post.
    await until(() => away !== "discord" || it.discord.wire.calls.some(opensThread));
    return { ...room, thread: id };
  }
  function pass(to) {
    it[home].say(ana, dm, `Pass to ${to}. Code word heron`);
    return thread();
  }
  return Object.assign(it, {
    home: it[home],
    away: it[away],
    ana,
    maya,
    room,
    dm,
    ran,
    pass,
    thread,
  });
}
