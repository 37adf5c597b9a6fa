import type { Cut } from "./faults.ts";
import { mark, marksIn, NOTICE, piecesOf, SECRET, waits } from "./marks.ts";
import { judgeNotices } from "./notices.ts";
import type { Request, Sighting } from "./traffic.ts";

/** How long before a cut a post can have been sent and not yet recorded, on a busy machine. */
const IN_FLIGHT_MS = 2000;
/** An emulator may get to a request a little after its sender has died. */
const LAG_MS = 250;
/** What someone is told who clicks again, or whose write goes to the admin. */
const ASIDE = /^(This has been decided already|I have sent this request for pay)/;

/** All that the checker knows. None of it comes from the hub's store. */
export interface Evidence {
  requests: Request[];
  sightings: Sighting[];
  /** The channel that handoffs go to. */
  desk: string;
  /** The admin's DM. */
  admin: string;
  /** The request of each write that reached the ledger. */
  writes: number[];
  cuts: Cut[];
  /** Sends that a platform answered with a 500, or not at all. */
  unconfirmed: { platform: string; channel?: string; at: number }[];
  modelFaults: { room?: string; at: number }[];
  /** The runs that the log says have failed. It says so before the notice is stored. */
  failedRuns: string[];
  leaks: string[];
  acknowledged: string[];
  /** Why the run did not reach its end. */
  broke?: string;
}

export type Verdict = ReturnType<typeof check>;

/** Compares what people saw with what they sent. */
export function check(evidence: Evidence) {
  const { requests, sightings, cuts, leaks, acknowledged, broke } = evidence;
  const shown = groupBy(
    sightings.flatMap((post) => piecesIn(post).map((piece, index) => ({ piece, post, index }))),
    ({ piece }) => piece,
  );
  const rooms = groupBy(sightings, ({ room }) => room);
  const has = (piece: string) => shown.has(piece);
  const unanswered = requests.filter((request) => !owedFor(request).every(has));
  const notices = judgeNotices(evidence, (post) => isInGap(post, rooms.get(post.room), evidence));
  const noticed = unanswered.filter((request) => notices.ended.has(request));
  const copies = judgeCopies(evidence, shown, rooms, notices.copies);
  const writes = groupBy(evidence.writes, (request) => request);

  const faults = {
    broke: broke ? [broke] : [],
    lost: unanswered
      .filter((request) => !noticed.includes(request))
      .map((it) => `${nameOf(it)} lacks ${owedFor(it).find((piece) => !has(piece))}`),
    written: requests.flatMap((request) => {
      const times = writes.get(request.number)?.length ?? 0;
      const most = request.kind === "write" || request.verdict === "Approve" ? 1 : 0;
      const doubt = shown.get(mark("unsure", request.number))?.at(-1).post;
      const excused =
        doubt && cuts.some(({ from, to }) => to >= request.at && from <= doubt.changedAt);
      const claimed = !unanswered.includes(request) && !excused;
      const fits = claimed ? times === most : times <= most;
      return fits ? [] : `${nameOf(request)} was written ${times} times`;
    }),
    disordered: disorderIn(requests, shown, sightings),
    leaked: [...leaks, ...sightings.flatMap((post) => leaksIn(post, evidence))],
    repeated: copies.outsideGaps,
    noticed: notices.faults,
    acknowledged,
  };
  return {
    /** Each broken promise, by its sort. */
    faults: Object.fromEntries(Object.entries(faults).filter(([, found]) => found.length > 0)),
    sent: requests.length,
    answered: requests.length - unanswered.length,
    notices: noticed.length,
    failedRuns: notices.runs,
    writes: evidence.writes.length,
    unsure: requests.filter(({ number }) => has(mark("unsure", number))).length,
    posts: sightings.length,
    duplicates: copies.insideGaps,
  };
}

type Shown = Map<string, { post: Sighting; index: number }[]>;

const cardIn = (room: string, order: string) => `the card for ${order} in ${room}`;
const nameOf = ({ number, kind, room }: Request) => `Request ${number} (${kind}, ${room})`;

/** The things that a post says, each of which must be said once. */
function piecesIn({ text, room }: Sighting): string[] {
  if (text.includes("needs approval")) return [cardIn(room, marksIn(text, "order")[0]?.text)];
  const passedOn = text.includes("passed this to") ? "told " : "";
  return marksIn(text).map((it) => (it.sort === "brief" ? passedOn : "") + it.text);
}

function owedFor(request: Request): string[] {
  const { kind, number, room } = request;
  const besides = {
    schedule: [mark("result", number)],
    gated: [cardIn(room, mark("order", number))],
    ask: [mark("question", number)],
    desk: [mark("brief", number), `told ${mark("brief", number)}`, mark("outcome", number)],
  };
  return [...piecesOf(request), ...(besides[kind] ?? [])];
}

function disorderIn(requests: Request[], shown: Shown, sightings: Sighting[]): string[] {
  const positions = new Map(sightings.map((post, position) => [post, position]));
  const latest = new Map<string, { piece: string; rank: number }>();
  return requests.flatMap((request) =>
    (waits(request) ? [] : piecesOf(request)).flatMap((piece) => {
      // The last copy, since a preview that stayed is not the answer.
      const copy = shown.get(piece)?.at(-1);
      if (!copy) return [];
      const before = latest.get(request.room);
      const rank = positions.get(copy.post) * 1000 + copy.index;
      latest.set(request.room, { piece, rank });
      return before?.rank > rank ? `${piece} shows before ${before.piece} in ${request.room}` : [];
    }),
  );
}

function leaksIn(
  { room, thread, versions }: Sighting,
  { requests, desk, admin }: Evidence,
): string[] {
  const text = versions.join("\n");
  // A card quotes the conversation that it comes from, as its requester is told.
  const card = room === admin && requests[marksIn(text, "order")[0]?.request];
  const home = card?.escalated ? card.room : room;
  const belongs = ({ request, sort }) =>
    room === desk
      ? requests[request].kind === "desk" && ["brief", "outcome", "order"].includes(sort)
      : requests[request].room === home && (card || requests[request].thread === thread);
  const strangers = marksIn(text).filter((it) => !belongs(it));
  const found = [
    ...strangers.map((it) => it.text),
    ...(text.includes(SECRET) ? ["The secret"] : []),
  ];
  return found.map((what) => `${what} showed in ${room}`);
}

/** Sorts the posts that should not be there into those that the docs allow, and the rest. */
function judgeCopies(
  evidence: Evidence,
  shown: Shown,
  rooms: Map<string, Sighting[]>,
  notices: Sighting[],
) {
  const insideGaps = { slack: 0, discord: 0, telegram: 0 };
  const outsideGaps: string[] = [];
  const extra = new Set([
    ...[...shown.values()].flatMap((all) => all.slice(0, -1).map((it) => it.post)),
    ...notices,
  ]);
  for (const post of evidence.sightings) {
    const pieces = piecesIn(post);
    const stutters = new Set(pieces).size < pieces.length;
    const says = pieces.length > 0 || NOTICE.test(post.text) || ASIDE.test(post.text);
    if (says && !post.unfinished && !extra.has(post)) continue;
    if (!stutters && isInGap(post, rooms.get(post.room), evidence)) insideGaps[post.platform]++;
    else outsideGaps.push(`"${post.text.slice(0, 60)}" is one too many in ${post.room}`);
  }
  return { insideGaps, outsideGaps };
}

/**
 * The table in docs/delivery.md: any Telegram message, or a Slack stream that was being opened, if
 * it was the one in flight. Discord's nonces outlast every outage here.
 */
function isInGap(post: Sighting, room: Sighting[], { cuts, unconfirmed }: Evidence): boolean {
  const { platform, streamed, thread, at } = post;
  if (platform !== "telegram" && !(platform === "slack" && streamed)) return false;
  const next = room.slice(room.indexOf(post) + 1).find((other) => other.thread === thread);
  const wasLast = ({ cause, from, to }: Cut) =>
    at >= from - IN_FLIGHT_MS &&
    // What shows during a freeze is the other node's, and the one that wakes must not repeat it.
    at <= (cause === "freeze" ? from : to) + LAG_MS &&
    (next?.at ?? Infinity) >= from;
  const isItsCall = (call) =>
    `${call.platform}:${call.channel}` === post.room && Math.abs(call.at - at) <= LAG_MS;
  return cuts.some(wasLast) || unconfirmed.some(isItsCall);
}

function groupBy<T, Key>(items: T[], keyOf: (item: T) => Key): Map<Key, T[]> {
  const groups = new Map<Key, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}
