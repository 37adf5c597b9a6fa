import { type Event, identityOf, type Message, textOf, textsOf } from "../protocol/index.ts";
import type { Fact } from "../store/facts.ts";
import { wordsIn } from "../store/words.ts";

// A model words a fact as it likes, so where it came from is judged by the words that it shares.

const OWN_TOOLS = ["remember", "forget"];
/** So many words in a row are a phrase, however common each is. */
const PHRASE = 3;

/** Words that a model has seen. `by` is the person who said them; without it, they were read. */
interface Source {
  text: string;
  by?: string;
  run?: string;
}

function sourcesIn(log: Event[]): Source[] {
  return log.flatMap((event): Source[] => {
    const { run } = event;
    if (event.type === "agent.message.created") {
      return sourcesOf(event.message).map((source) => ({ ...source, run }));
    }
    if (event.type !== "agent.tool.finished" || OWN_TOOLS.includes(event.tool)) return [];
    const { result } = event;
    return [{ text: result.status === "failed" ? result.error.message : result.output, run }];
  });
}

function sourcesOf(message: Message): Source[] {
  const { author, role, forwardedFrom, quoted, address } = message;
  if (!author) return [];
  // A job's result is signed by its owner, who has not said it.
  if (author.bot || role === "assistant" || forwardedFrom) return [{ text: textOf(message) }];
  const own = textsOf(message).map((text) =>
    text.startsWith("[File:") ? { text } : { text, by: identityOf(author) },
  );
  // A reply to our own bot is only a way to address it.
  const fromBot = quoted?.author.bot && quoted.author.id !== address?.account;
  return fromBot ? [{ text: quoted.text }, ...own] : own;
}

/**
 * Whether a fact may come from a page, a file, a forward or another bot: it has a word or a phrase
 * of theirs that no person has said. In the `run` that has read one, any unsaid word is enough.
 */
export function isDoubtful(
  { key, value }: Pick<Fact, "key" | "value">,
  log: Event[],
  run?: string,
) {
  const sources = sourcesIn(log);
  const read = sources.filter(({ by }) => !by);
  if (read.length === 0) return false;
  const [saidText, readText] = [joined(sources.filter(({ by }) => by)), joined(read)];
  const [saidWords, readWords] = [wordsIn(saidText), wordsIn(readText)];
  const justRead = run !== undefined && read.some((source) => source.run === run);
  const isRead = (word: string) => !saidWords.has(word) && (justRead || readWords.has(word));
  const isCopied = (phrase: string) => readText.includes(phrase) && !saidText.includes(phrase);
  return [...wordsIn(value)].some(isRead) || phrasesOf(`${key} ${value}`).some(isCopied);
}

/** The person whose words a fact shares most of, or else the only one who has spoken. */
export function speakerOf({ key, value }: Pick<Fact, "key" | "value">, log: Event[]) {
  const words = [...wordsIn(`${key} ${value}`)];
  const said = sourcesIn(log).filter(({ by }) => by);
  const shared = said.map(({ text }) => {
    const own = wordsIn(text);
    return words.filter((word) => own.has(word)).length;
  });
  const most = Math.max(...shared);
  if (most > 0) return said[shared.lastIndexOf(most)]?.by;
  return said.every(({ by }) => by === said[0]?.by) ? said[0]?.by : undefined;
}

const plainWords = (text: string) => text.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? [];

function joined(sources: Source[]): string {
  return ` ${sources.flatMap(({ text }) => plainWords(text)).join(" ")} `;
}

function phrasesOf(text: string): string[] {
  const words = plainWords(text);
  return words.slice(PHRASE - 1).map((_, at) => ` ${words.slice(at, at + PHRASE).join(" ")} `);
}
