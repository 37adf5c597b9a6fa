import { fileURLToPath } from "node:url";
import type { Asked, Scripted } from "../../src/testing/index.ts";
import { openChats } from "../chats.ts";
import { type Load, measureBot, measureHub, nameOf } from "../load.ts";
import { withRig } from "../rig.ts";
import type { Scenario, Settings } from "../scenario.ts";
import type { Behaviour } from "../script.ts";
import { rounded } from "../table.ts";

const config = {
  toolModules: [fileURLToPath(new URL("../tools.js", import.meta.url))],
  agents: { assistant: { tools: ["look_up", "refund"] } },
};

/** Conversations too short for a summary, so that the model calls are those of the answers. */
function briefLoads({ quick }: Settings): { small: Load; large: Load } {
  return {
    small: { chats: quick ? 2 : 20, turns: 4, alone: quick ? 1 : 5 },
    large: { chats: quick ? 10 : 250, turns: 4, alone: quick ? 1 : 10 },
  };
}

export function calling(name: string, input: object): Scripted {
  return { calls: [{ name, input }] };
}

/** Whether the model has just been given a result. Throws if that lacks what it should hold. */
export function hasResult({ last }: Asked, wanted: string): boolean {
  if (last.role !== "tool") return false;
  if (last.text.includes(wanted)) return true;
  throw new Error(`The result lacks "${wanted}": ${last.text.slice(0, 1000)}`);
}

/** One round of a tool that costs nothing itself, beside plain turns of the same agent. */
export const toolRound: Scenario = async function* (settings) {
  const load = briefLoads(settings).large;
  const plain = await measureHub(settings, { config }, load);
  for (const characters of [200, 100_000]) {
    const behaviour: Behaviour = ({ number: order, answer }, asked) =>
      hasResult(asked, `Order ${order} has shipped`)
        ? answer
        : calling("look_up", { order, characters });
    const figures = await measureHub(settings, { config, behaviour }, load);
    yield {
      name: `A tool round, a result of ${rounded(characters)} characters`,
      figures: { ...figures, other: figures.cpu - plain.cpu },
      unit: "ms of CPU added",
      targets: characters > 200 ? undefined : { calls: { atMost: 2 }, other: { atMost: 2 } },
    };
  }
};

/** A turn is the question, the card, a click at once, the tool and the answer. */
export const approval: Scenario = async function* (settings) {
  const behaviour: Behaviour = ({ number: order, answer }, asked) =>
    hasResult(asked, `Order ${order} is refunded`) ? answer : calling("refund", { order });
  for (const load of Object.values(briefLoads(settings))) {
    const figures = await withRig(settings, { config, behaviour }, async (rig) => {
      const chats = await openChats(rig, "telegram");
      chats.emulator.onPost((post) => {
        // A Telegram DM has the id of its user.
        const user = { id: post.place.channel, name: "" };
        if (post.buttons.length > 0)
          setImmediate(() => chats.emulator.click(user, post, "Approve"));
      });
      return measureBot(rig, chats, { load, besides: /^refund needs approval.*Approved by \w+$/s });
    });
    yield { name: `An approval, ${nameOf(load)}`, figures };
  }
};

/** In every turn, one of two agents hands the conversation to the other, who answers. */
export const handoff: Scenario = async function* (settings) {
  const agents = {
    front: { instructions: "You are at the front desk.", handoffs: ["billing"] },
    billing: { instructions: "You look after invoices.", handoffs: ["front"] },
  };
  const behaviour: Behaviour = ({ answer }, asked) => {
    const atFront = asked.messages[0]?.text.includes(agents.front.instructions);
    const [active, to] = atFront ? ["front", "billing"] : ["billing", "front"];
    if (hasResult(asked, `You are now ${active}`)) return answer;
    return calling("handoff", { to, reason: "It is theirs" });
  };
  const besides = /^\w+ handed over to \w+: It is theirs$|^(front|billing):?\s/;
  for (const load of Object.values(briefLoads(settings))) {
    const figures = await withRig(settings, { config: { agents }, behaviour }, async (rig) =>
      measureBot(rig, await openChats(rig, "telegram"), { load, besides }),
    );
    yield { name: `A handoff in place, ${nameOf(load)}`, figures };
  }
};
