import type { Config } from "../../config/schema.ts";
import { HubError, identityOf } from "../../protocol/index.ts";
import { audit } from "../../store/audit.ts";
import { channelChoice, setChannelAgent } from "../../store/channels.ts";
import { openConversation, setAgent } from "../../store/conversations.ts";
import type { Tx } from "../../store/db.ts";
import { append } from "../../store/events.ts";
import { getToken } from "../../store/tokens.ts";
import type { Command, Invocation, Run, Services } from "../hub.ts";
import { literal } from "../markup.ts";
import { activeAgent, agentNamed, agentsAt, type Place, placeAt } from "../routes.ts";
import { nextHop } from "./hops.ts";
import { bold } from "./notices.ts";
import { report } from "./open.ts";
import { trailAfter, trailOf } from "./targets.ts";

/** Gives the conversation to another agent, from the run's next step on. */
export async function handToAgent(
  tx: Tx,
  services: Services,
  run: Run,
  to: string,
  reason: string,
) {
  nextHop(services, run);
  const from = run.agent;
  const handedBy = trailAfter(trailOf(run), { from, to }).join(" ") || null;
  const conversation = run.conversation.id;
  // Back with the place's own agent, the conversation follows the routes again.
  const home =
    !handedBy && to === activeAgent(services.config, { ...run.conversation, agent: null });
  await setAgent(tx, conversation, home ? null : to, handedBy);
  await report(tx, run, { kind: "agent", status: "resolved", from, to, reason });
  const text = `${bold(from)} handed over to ${bold(to)}: ${literal(reason)}`;
  const quotes = [identityOf(run.request.requester)];
  await services.delivery.post(tx, { conversation, to: run.request.address, text, quotes });
  tx.afterCommit(() => {
    run.agent = to;
    run.conversation.handedBy = handedBy;
  });
  return `Handed over. You are now ${to}: carry on with the request.`;
}

export const agentCommand: Command = {
  name: "agent",
  description: "List the agents that can answer here, or switch to one",
  async run(invocation) {
    const { tx, hub, args, address, channel, conversation, role } = invocation;
    const { formerId = null, channelAgent } = (await channelChoice(tx, channel)) ?? {};
    const place = conversation ?? { ...placeAt(address, formerId), channelAgent };
    const active = activeAgent(hub.config, place);
    const allowed = await choicesFor(invocation, place);
    if (!args) return listOf(hub.config, allowed, active);

    const name = [args, args.toLowerCase()].find((it) => allowed.includes(it));
    if (!name) return `That agent cannot be chosen here. ${listOf(hub.config, allowed, active)}`;
    if (role === "guest" && !address.dm) {
      throw new HubError("forbidden", "A guest cannot switch the agent of a shared channel.");
    }
    await switchTo(invocation, active, name);
    const scope = address.thread === undefined ? "here" : "in this conversation";
    return `${bold(name)} answers ${scope} from the next message on.`;
  },
};

/** A token may begin a conversation with any of its agents, so routes do not bind it. */
async function choicesFor({ tx, hub, conversation }: Invocation, place: Place): Promise<string[]> {
  if (!conversation?.token) return agentsAt(hub.config, place);
  const { agents } = (await getToken(tx, conversation.token)) ?? {};
  return Object.keys(hub.config.agents).filter((name) => agents?.includes(name) ?? true);
}

function listOf(config: Config, allowed: string[], active: string): string {
  const lines = allowed.map((name) => {
    const { description } = agentNamed(config, name);
    return `- ${bold(name)}${description ? `: ${literal(description)}` : ""}`;
  });
  return `${bold(active)} is answering. To switch, send \`/agent NAME\`.\n\n${lines.join("\n")}`;
}

/** On a main line the choice is the channel's, so that its new threads follow it. */
async function switchTo(invocation: Invocation, from: string, to: string): Promise<void> {
  const { tx, address, channel, author } = invocation;
  const inThread = address.thread !== undefined;
  let conversation = invocation.conversation?.id;
  if (inThread) conversation ??= await openConversation(tx, { channel, address, firstAgent: to });
  else await setChannelAgent(tx, channel, to);
  const detail = { kind: "agent", status: "resolved", from, to } as const;
  const why = "Chosen with /agent";
  if (conversation) {
    await setAgent(tx, conversation, inThread ? to : null, null);
    await append(tx, conversation, [{ type: "agent.handoff", ...detail, reason: why }]);
  }
  const actor = identityOf(author);
  await audit(tx, { action: "handoff", actor, subject: channel, conversation, why, detail });
}
