const COMMON = new Set(
  `a about again all also am an and any are as at be been but by can could d did do does don for
  from had has have he her here him his how i if in into is it its just ll m me much my no not of on
  or our re s she so some t than that the their them then there these they this to too us ve very
  was we were what when where which who why will with would you your
  afternoon alright awesome bye cheers cool doing evening fine going good goodbye got great haha
  hello hey hi hmm lol lot morning nice night nope ok okay perfect please see sure thank thanks thx
  up welcome wow yeah yep yes
  bonjour ciao danke gracias hallo hola merci salut`.split(/\s+/),
);

const PLEASANTRIES =
  /[你您]好|[谢謝]{2}|再[见見]|好的|早上好|晚安|[哈嗯]+|了解|ありがとう|こんにちは|こんばんは|おはよう/g;
/** Chinese words that carry no subject. */
const PARTICLES = /什[么麼]|[的了是我你他她在吗嗎呢吧啊们們这這那哪]/g;

/** Scripts whose words are not set apart by spaces, or carry their grammar with them. */
const UNSPACED = [
  "\\p{sc=Han}",
  "\\p{sc=Katakana}ー",
  "\\p{sc=Hiragana}",
  "\\p{sc=Hangul}",
  "\\p{sc=Thai}",
];
const STRETCH = new RegExp(
  `(${UNSPACED.map((it) => `[${it}]+`).join("|")})|(?:(?![${UNSPACED.join("")}])[\\p{L}\\p{N}\\p{M}])+`,
  "gu",
);
const HAN = /\p{sc=Han}/u;
const HIRAGANA = /\p{sc=Hiragana}/u;
const NOT_ASCII = /[^\0-\x7f]/;

/** The words by which a text is found. Unspaced scripts give pairs of characters. */
export function wordsIn(text: string): Set<string> {
  return collect(text, true);
}

/** The words to look for. Small talk has none. */
export function wordsSought(query: string): string[] {
  const words = [...collect(query.replace(PLEASANTRIES, " ").replace(PARTICLES, " "), false)];
  // Hiragana is mostly grammar, so it counts only when there is nothing else.
  const telling = words.filter((word) => !HIRAGANA.test(word));
  return telling.length > 0 ? telling : words;
}

function collect(text: string, singles: boolean): Set<string> {
  const words = new Set<string>();
  if (!NOT_ASCII.test(text)) {
    for (const word of text.toLowerCase().match(/[a-z0-9]+/g) ?? []) addWord(words, word);
    return words;
  }
  for (const [word, unspaced] of text.normalize("NFKC").toLowerCase().matchAll(STRETCH)) {
    if (!unspaced) {
      addWord(words, word.normalize("NFD").replace(/[\u0300-\u036f]/g, ""));
      continue;
    }
    const characters = [...word];
    const alone = characters.length === 1 || (singles && HAN.test(word));
    for (const [index, character] of characters.entries()) {
      if (alone) words.add(character);
      if (index > 0) words.add(characters[index - 1] + character);
    }
  }
  return words;
}

function addWord(words: Set<string>, word: string): void {
  if (word && !COMMON.has(word)) words.add(word.length > 3 ? stem(word) : word);
}

/** Enough English for "invoices", "invoiced" and "invoicing" to meet. */
function stem(word: string): string {
  const last = word.at(-1) ?? "";
  if (!"sgdey".includes(last)) return word;
  const single = last === "s" && !word.endsWith("ss") ? word.slice(0, -1) : word;
  return single.replace(/(?<=...)(?:ing|i?ed|i?e|y)$/, "");
}
