import { estimateTokens } from "../src/protocol/index.ts";
import { type Asked, type Scripted, startModel } from "../src/testing/index.ts";

const WORDS = `the team can ship a release on any weekday once its checks have passed and someone
  from support has read what changed so that customers hear about it from us first while every
  open ticket keeps an owner who knows where to look`.split(/\s+/);

/** A question, and the answer that it must get. */
export interface Turn {
  number: number;
  question: string;
  answer: string;
}

/** What the model does about a turn's question. By default it gives the answer at once. */
export type Behaviour = (turn: Turn, asked: Asked) => Scripted | Promise<Scripted>;

/** Plain words, which differ from one seed to the next. */
export function prose(words: number, seed: number): string {
  const wordAt = (at: number) => WORDS[(seed * 7 + at * (1 + (seed % 5))) % WORDS.length];
  return Array.from({ length: words }, (_, at) => wordAt(at)).join(" ");
}

export type Script = Awaited<ReturnType<typeof startScript>>;

/**
 * The scripted model, and the turns that it knows. It gives a turn's answer only if the prompt
 * holds the answer before it, so a bot that keeps no history fails.
 */
export async function startScript(behaviour: Behaviour = ({ answer }) => answer) {
  const open = new Map<number, { turn: Turn; after?: Turn }>();
  const used = { calls: 0, tokens: 0 };
  let serial = 0;
  let tools = { names: "", tokens: 0 };

  /** Tools are a large part of a short prompt. They are weighed again only when they change. */
  function toolTokens({ tools: offered, body }: Asked) {
    const names = offered.join();
    if (names !== tools.names) {
      tools = { names, tokens: names ? estimateTokens(JSON.stringify(body.tools)) : 0 };
    }
    return tools.tokens;
  }

  function respond(asked: Asked) {
    used.calls++;
    used.tokens += estimateTokens(asked.prompt) + toolTokens(asked);
    const latest = asked.prompt.slice(asked.prompt.lastIndexOf("Question "));
    const { turn, after } = open.get(Number.parseInt(latest.slice(9), 10)) ?? {};
    // The hub also asks for summaries, which are about turns that are over.
    if (!turn) return `They talked about ${prose(40, serial)}`;
    if (after && !asked.prompt.includes(`Answer ${after.number} `)) {
      return `The prompt lacks answer ${after.number}`;
    }
    return behaviour(turn, asked);
  }

  const { env, close } = await startModel(respond, { record: false });
  return {
    env,
    close,
    used,
    /** A new question with an answer of so many tokens. */
    begin(after?: Turn, tokens = 40): Turn {
      const number = ++serial;
      const question = `Question ${number} is whether ${prose(12, number)}`;
      const answer = `Answer ${number} ${prose(tokens - 3, number)} done`;
      const turn = { number, question, answer };
      open.set(number, { turn, after });
      return turn;
    },
    end: (turn: Turn) => void open.delete(turn.number),
  };
}
