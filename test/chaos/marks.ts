/**
 * Every text of a run carries marks such as `Q12x`, which say what it is and which request it
 * belongs to. The closing x tells a whole mark from one that a preview has cut.
 */
const LETTERS = {
  request: "Q",
  answer: "A",
  /** In an answer: the hub could not tell whether the write happened. */
  unsure: "U",
  fact: "F",
  summary: "S",
  question: "K",
  brief: "B",
  outcome: "O",
  job: "J",
  result: "R",
  order: "N",
};
const SORTS = new Map(Object.entries(LETTERS).map(([sort, letter]) => [letter, sort]));

export interface Mark {
  sort: string;
  request: number;
  text: string;
}

export function mark(sort: keyof typeof LETTERS, request: number, piece?: number): string {
  return `${LETTERS[sort]}${request}${piece ? `p${piece}` : ""}x`;
}

export function marksIn(text: string, sort?: keyof typeof LETTERS): Mark[] {
  return [...text.matchAll(/\b([A-Z])(\d+)(?:p\d+)?x\b/g)]
    .map(([whole, letter, n]) => ({ sort: SORTS.get(letter), request: Number(n), text: whole }))
    .filter((found) => (sort ? found.sort === sort : found.sort));
}

/** What people ask for, how often, and in how many marked pieces the answer comes. */
export const KINDS = {
  plain: { weight: 40, pieces: 1 },
  streamed: { weight: 8, pieces: 6 },
  long: { weight: 3, pieces: 14 },
  read: { weight: 10, pieces: 1 },
  write: { weight: 18, pieces: 1 },
  remember: { weight: 2, pieces: 1 },
  pass: { weight: 4, pieces: 1 },
  schedule: { weight: 2, pieces: 1 },
  // These wait for someone else, so later messages may be answered first.
  gated: { weight: 7, pieces: 1, waits: true },
  ask: { weight: 3, pieces: 1, waits: true },
  desk: { weight: 3, pieces: 1, waits: true },
};

export function waits({ kind, escalated }: { kind: string; escalated?: true }): boolean {
  return Boolean(KINDS[kind].waits || escalated);
}

export function piecesOf({ number, kind }: { number: number; kind: string }): string[] {
  return Array.from({ length: KINDS[kind].pieces }, (_, at) => mark("answer", number, at + 1));
}

/** A configured secret, which a tool gives away and the model repeats. */
export const SECRET = "vault-key-7c41d09be2";
export const NOTICE = /Sorry, I could not answer|failed/;
