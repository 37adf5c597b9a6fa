import { once } from "node:events";
import { estimateTokens } from "../src/protocol/index.ts";
import { type Asked, type Scripted, startModel } from "../src/testing/index.ts";

const WORDS = `the team can ship a release on any weekday once its checks have passed and someone
  from support has read what changed so that customers hear about it from us first while every
  open ticket keeps an owner who knows where to look`.split(/\s+/);

const OPENING = "Question ";

/** A question, and the answer that it must get. */
export interface Turn {
  number: number;
  question: string;
  answer: string;
}

/**
 * What the model does about a turn's question. By default it gives the answer at once. It throws
 * at a prompt that is wrong, which fails the scenario.
 */
export type Behaviour = (turn: Turn, asked: Asked) => Scripted | Promise<Scripted>;

/** Plain words, which differ from one seed to the next. */
function prose(words: number, seed: number): string {
  const wordAt = (at: number) => WORDS[(seed * 7 + at * (1 + (seed % 5))) % WORDS.length];
  return Array.from({ length: words }, (_, at) => wordAt(at)).join(" ");
}

/**
 * The scripted model, and the turns that it knows. It gives a turn's answer only if the prompt
 * holds the answer before it, so a bot that keeps no history fails.
 */
export async function startScript(behaviour: Behaviour = ({ answer }) => answer) {
  const open = new Map<number, { turn: Turn; after?: Turn }>();
  const used = { calls: 0, tokens: 0 };
  const failure = new AbortController();
  const failed = once(failure.signal, "abort").then(() => Promise.reject(failure.signal.reason));
  failed.catch(() => {});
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

  async function respond(asked: Asked) {
    used.calls++;
    used.tokens += estimateTokens(asked.prompt) + toolTokens(asked);
    const { turn, after } = open.get(latestQuestion(asked)) ?? {};
    // The hub also asks for summaries, which are about turns that are over.
    if (!turn) return `They talked about ${prose(40, serial)}`;
    try {
      if (after && !asked.prompt.includes(`Answer ${after.number} `)) {
        throw new Error(`The prompt lacks answer ${after.number}:\n${asked.prompt.slice(-2000)}`);
      }
      return await behaviour(turn, asked);
    } catch (error) {
      failure.abort(error);
      throw error;
    }
  }

  const { env, close } = await startModel(respond, { record: false });
  return {
    env,
    close,
    used,
    /** Rejects at the first wrong prompt. */
    failed,
    /** A new question with an answer of so many tokens. */
    begin(after?: Turn, tokens = 40): Turn {
      const number = ++serial;
      const question = `${OPENING}${number} is whether ${prose(12, number)}`;
      const answer = `Answer ${number} ${prose(tokens - 3, number)} done`;
      const turn = { number, question, answer };
      open.set(number, { turn, after });
      return turn;
    },
    end: (turn: Turn) => void open.delete(turn.number),
  };
}

function latestQuestion({ messages }: Asked): number {
  const asking = messages.findLast(({ role, text }) => role === "user" && text.includes(OPENING));
  const text = asking?.text ?? "";
  return Number.parseInt(text.slice(text.lastIndexOf(OPENING) + OPENING.length), 10);
}
