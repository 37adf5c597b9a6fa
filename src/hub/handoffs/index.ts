import { z } from "zod";
import { getConversation } from "../../store/conversations.ts";
import {
  dropHandoffsOf,
  dropWordsOf,
  type Handoff,
  handoffsOf,
  handoffsOfRun,
  openFromChannel,
  openIn,
} from "../../store/handoffs.ts";
import { defineAct } from "../built-in.ts";
import type { Feature, HubTool, Run, Services } from "../hub.ts";
import { agentCommand, handToAgent } from "./agent.ts";
import { askTool, takeAnswer } from "./ask.ts";
import { handToChannel, startWork } from "./channel.ts";
import { stopHandoffs } from "./close.ts";
import { expireHandoffs } from "./deadlines.ts";
import { passedOn } from "./hops.ts";
import { announce, tellThere } from "./notices.ts";
import { divert, handToPerson, resumeCommand, withPeople } from "./person.ts";
import { sendProposed } from "./proposal.ts";
import { remoteAsks } from "./remote.ts";
import { DESK_INSTRUCTIONS, isDesk, resolveCommand, resolveTool } from "./resolve.ts";
import { returnAnswers } from "./return.ts";
import { askTargets, choose, describeTargets, handoffTargets } from "./targets.ts";
import { linkThread } from "./thread.ts";

/** Passing work on: to another agent, as a question, to another channel, and to people. */
export function handoffs(services: Services): Feature {
  const { config, db } = services;
  const remote = remoteAsks(services);
  const kinds = new Set(Object.values(config.destinations).map(({ kind }) => kind));
  const used = kinds.size > 0 || Object.values(config.agents).some((it) => it.handoffs.length > 0);

  return {
    tools: [handoffTool(services), askTool(services), resolveTool(services)],
    commands: [agentCommand, resumeCommand, ...(kinds.has("channel") ? [resolveCommand] : [])],

    click: (tx, click, role) => sendProposed(tx, services, click, role),

    // A hub without handoffs pays nothing for them in a turn.
    ...(used && { brief: async (run) => ({ instructions: await instructionsFor(services, run) }) }),
    ...(kinds.has("person") && {
      divert: (tx, conversation, turn) => divert(tx, services, conversation, turn),
      listening: async (tx, conversation) => (await withPeople(tx, conversation)) !== undefined,
    }),

    async finishing(tx, run, end) {
      if (used && passedOn(run).length > 0) {
        const opened = await handoffsOfRun(tx, run.id);
        if (end.ending === "stopped") await stopHandoffs(tx, services, opened);
        else await returnAnswers(tx, opened);
        for (const handoff of opened) await announce(tx, services, handoff);
      }
      // Last, since an asked agent that has failed takes along the work that it began.
      if (run.request.quiet) await takeAnswer(tx, services, run, end);
    },

    async settled(tx, letter, outcome) {
      const handoff = letter.tag && (await linkThread(tx, services, letter, outcome));
      if (!handoff) return;
      const { kind, linked, work } = handoff;
      if (kind === "channel") await startWork(tx, handoff, linked, work.there);
      for (const relayed of work.held ?? []) await tellThere(tx, services, handoff, relayed);
    },

    async stopping(tx, id) {
      const here = await getConversation(tx, id);
      if (!here) return false;
      // A scheduled job has a conversation of its own, and is stopped from where it posts.
      const isHere = ({ conversation, work }: Handoff) =>
        conversation === id || (work.request.address.thread ?? "") === here.thread;
      const open = (await openFromChannel(tx, here.channel)).filter(isHere);
      await stopHandoffs(tx, services, open);
      return open.length > 0;
    },

    async tick() {
      const next = await expireHandoffs(services);
      await remote.reconcile();
      return next;
    },

    async erasing(tx, identities) {
      for (const identity of identities) {
        await dropWordsOf(tx, identity);
        await stopHandoffs(tx, services, await handoffsOf(tx, identity));
        await dropHandoffsOf(tx, identity);
      }
    },

    async exporting(identities) {
      const all = await Promise.all(identities.map((identity) => handoffsOf(db, identity)));
      const handoffs = all.flat().map(({ id, kind, state, conversation, at, work }) => {
        const { from, to, reason, outcome } = work;
        return { id, kind, state, conversation, at, from, to, reason, outcome };
      });
      return { handoffs };
    },

    close: remote.close,
  };
}

function handoffTool(services: Services): HubTool {
  const { config } = services;
  return defineAct({
    name: "handoff",
    description: "Passes this request to another agent, to another channel or to people",
    input: z.object({
      to: z.string(),
      reason: z
        .string()
        .trim()
        .min(1)
        .max(4000)
        .describe("Why. A channel or people get only this, so give them the facts that they need."),
    }),
    when: (run) => handoffTargets(config, run).length > 0,
    act(tx, { to, reason }, run) {
      const target = choose(handoffTargets(config, run), to);
      switch (target.kind) {
        case "agent":
          return handToAgent(tx, services, run, to, reason);
        case "channel":
          return handToChannel(tx, services, run, target, reason);
        case "person":
          return handToPerson(tx, services, run, target, reason);
      }
    },
  });
}

async function instructionsFor({ config, db }: Services, run: Run): Promise<string> {
  const atDesk = isDesk(config, run) && (await openIn(db, run.conversation.id))?.kind === "channel";
  return [
    describeTargets("With handoff, you can pass a request to:", handoffTargets(config, run)),
    describeTargets("With ask_agent, you can ask:", askTargets(config, run)),
    atDesk && DESK_INSTRUCTIONS,
  ]
    .filter(Boolean)
    .join("\n\n");
}
