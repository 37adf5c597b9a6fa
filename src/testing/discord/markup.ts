import type { APIAllowedMentions } from "discord-api-types/v10";

type Rule = [pattern: RegExp, shown: (match: RegExpExecArray) => string];

const literal = (match: RegExpExecArray) => match[1] ?? "";
const styled = (match: RegExpExecArray) => read(match[1] ?? "", false);

const LINE_RULES: Rule[] = [[/(?:>>> |> |#{1,3} +|-# +)+/y, () => ""]];

// Discord's dialect is not CommonMark: at each position the first rule that matches wins.
const RULES: Rule[] = [
  [/\\([^0-9A-Za-z\s])/y, literal],
  [/```(?:[\w+.#-]+\n)?\n*([\s\S]+?)\n*```/y, literal],
  [/(`+)([\s\S]*?[^`])\1(?!`)/y, (match) => (match[2] ?? "").replace(/^ (?= *`)|(?<=` *) $/g, "")],
  [/\[((?:\\.|[^\]\\])+)\]\((?:<https?:[^\s>]+>|https?:[^\s)]+)\)/y, styled],
  [/<(https?:\/\/[^\s>]+)>/y, literal],
  [/(https?:\/\/[^\s<]+[^<.,:;"')\]\s])/y, literal],
  [/\*\*((?:\\[\s\S]|[^\\])+?)\*\*(?!\*)/y, styled],
  [/__((?:\\[\s\S]|[^\\])+?)__(?!_)/y, styled],
  [/\*(?=\S)((?:\*\*|\\[\s\S]|\s+(?:\\[\s\S]|[^\s*\\]|\*\*)|[^\s*\\])+?)\*(?!\*)/y, styled],
  [/\b_((?:__|\\[\s\S]|[^\\_])+?)_\b/y, styled],
  [/~~((?:\\[\s\S]|[^\\])+?)~~/y, styled],
  [/\|\|((?:\\[\s\S]|[^\\])+?)\|\|/y, styled],
  [/([A-Za-z0-9]+|[\s\S])/y, literal],
];
const AT_LINE_START = [...LINE_RULES, ...RULES];

function read(source: string, lines: boolean): string {
  let text = "";
  for (let at = 0; at < source.length; ) {
    const starts = lines && (at === 0 || source[at - 1] === "\n");
    for (const [pattern, shown] of starts ? AT_LINE_START : RULES) {
      pattern.lastIndex = at;
      const match = pattern.exec(source);
      if (!match) continue;
      text += shown(match);
      at += match[0].length;
      break;
    }
  }
  return text;
}

/** What a reader sees of a message's content. */
export function shownText(content: string): string {
  return read(content, true).replaceAll("\u200b", "");
}

/** Whoever the content notifies. Without `allowed_mentions`, that is everyone it names. */
export function notified(content: string, allowed?: APIAllowedMentions | null): string[] {
  const parses = (kind: string) => !allowed || allowed.parse?.some((type) => type === kind);
  return [...content.matchAll(/<@!?(\d+)>|<@&(\d+)>|@(everyone|here)/g)].flatMap(
    ([, user, role, crowd]) => {
      if (user) return parses("users") || allowed?.users?.includes(user) ? [user] : [];
      if (role) return parses("roles") || allowed?.roles?.includes(role) ? [role] : [];
      return crowd && parses("everyone") ? [crowd] : [];
    },
  );
}
