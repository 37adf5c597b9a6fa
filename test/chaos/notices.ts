import type { Evidence } from "./check.ts";
import { mark, marksIn, NOTICE, waits } from "./marks.ts";
import type { Request, Sighting } from "./traffic.ts";

/** A run is given up after this many deaths, and a model call after this many faults at least. */
const CRASHES = 4;
const MODEL_FAULTS = 2;

interface Notice {
  post: Sighting;
  text: string;
}

type IsInGap = (post: Sighting) => boolean;

/**
 * A notice carries no mark, and ends all the messages that had joined its run. So each must show
 * that it had a run of its own: a request and faults that no other notice has used.
 */
export function judgeNotices(evidence: Evidence, isInGap: IsInGap) {
  const notices = evidence.sightings.flatMap((post) =>
    post.text.split("\n\n").flatMap((text) => (NOTICE.test(text) ? { post, text } : [])),
  );
  const isSentAgain = ({ post, text }: Notice, index: number) =>
    isInGap(post) &&
    notices
      .slice(index + 1)
      .some((it) => it.post !== post && it.text === text && placeOf(it.post) === placeOf(post));
  const repeatable = notices.filter(isSentAgain);

  const ended = new Set<Request>();
  const used = new Map<string, Set<object>>();

  function hasOwnRun(notice: Notice): boolean {
    const { post, text } = notice;
    const requests = endedBy(notice, evidence, isInGap);
    // A job and an asked agent run beside the chat's conversation, so the same deaths hit both.
    const key = `${placeOf(post)} ${/scheduled job \S+|\[Failed/.exec(text)?.[0]}`;
    const spent = used.get(key) ?? new Set();
    const unspent = (it: Request) => startsOf(it, evidence).find((start) => !spent.has(start));
    const first = requests.find(unspent);
    const faults = first && faultsBehind(notice, first, evidence, spent);
    if (!faults) return false;
    used.set(key, new Set([...spent, unspent(first), ...(text.includes("[Failed") ? [] : faults)]));
    for (const request of requests) ended.add(request);
    return true;
  }

  const surplus = notices.filter((notice) => !repeatable.includes(notice) && !hasOwnRun(notice));
  const copies = repeatable.filter((notice) => !hasOwnRun(notice));
  const faults = surplus.map(
    ({ post, text }) => `"${text.slice(0, 60)}" in ${post.room} has no failed run of its own`,
  );
  // Where faults are many, a run's joined messages could each pass for a run. The log knows better.
  const runs = new Set(evidence.failedRuns).size;
  const accepted = notices.length - repeatable.length - surplus.length;
  if (accepted > runs) faults.push(`There are ${accepted} notices for ${runs} failed runs`);
  return {
    ended,
    runs,
    /** Posts that were in flight in a stated gap, and were sent again. */
    copies: copies.map(({ post }) => post),
    faults,
  };
}

const placeOf = ({ room, thread }: Sighting) => `${room} ${thread}`;

/** What stands for each run of a request: itself, and for a child run its card, question or brief. */
function startsOf(request: Request, { sightings }: Evidence): object[] {
  if (!waits(request)) return [request];
  const shows = ({ room, text }: Sighting) =>
    room === request.room &&
    marksIn(text).some((it) => it.request === request.number && it.sort !== "answer");
  return [request, ...sightings.filter(shows).slice(0, 1)];
}

/** The requests that a notice can be the ending of, oldest first. */
function endedBy({ post, text }: Notice, evidence: Evidence, isInGap: IsInGap): Request[] {
  const { requests, sightings, desk } = evidence;
  const shows = (words: string) => sightings.some((it) => it.text.includes(words));
  const sent = requests.filter(({ at }) => at <= post.changedAt);
  const [job] = marksIn(text, "job");
  if (job) return shows(mark("result", job.request)) ? [] : [requests[job.request]];
  if (post.room === desk) {
    return sent.filter((it) => it.kind === "desk" && !shows(`Closed ${mark("order", it.number)}`));
  }

  const room = sightings.filter((it) => it.room === post.room);
  const position = room.indexOf(post);
  const answered = (posts: Sighting[]) =>
    posts.flatMap((it) => marksIn(it.text, "answer").map(({ request }) => requests[request]));
  // In a thread, a preview that was in flight stays, and is no ending. A DM's preview never stays.
  const before = answered([
    ...room.slice(0, position).filter((it) => !(it.thread && isInGap(it))),
    post,
  ]);
  const after = answered(room.slice(position + 1));
  const isInTurn = ({ number }: Request) =>
    !before.some((it) => !waits(it) && it.number > number) &&
    !after.some((it) => !waits(it) && it.number <= number);
  // An approval or a handoff outlasts the run that asked for it, and a child run may yet answer.
  return sent.filter(
    (it) => it.room === post.room && !before.includes(it) && (waits(it) || isInTurn(it)),
  );
}

/** The earliest unspent faults that explain a notice, if there are enough. */
function faultsBehind(
  { post, text }: Notice,
  request: Request,
  { requests, cuts, modelFaults }: Evidence,
  spent: Set<object>,
) {
  // The run may have begun with a request that it answered before it failed.
  const answered = marksIn(post.text, "answer").map((it) => requests[it.request].at);
  const began = Math.min(request.at, ...answered);
  const during = (from: number, to = from) => to >= began && from <= post.changedAt;
  const take = (count: number, faults: object[]) => {
    const free = faults.filter((fault) => !spent.has(fault));
    return free.length >= count ? free.slice(0, count) : undefined;
  };
  const deaths = cuts.filter(({ from, to }) => during(from, to));
  const refusals = modelFaults.filter(({ room, at }) => room === request.room && during(at));
  if (text.includes("went down")) return take(CRASHES, deaths);
  return text.includes("model_") ? take(MODEL_FAULTS, refusals) : undefined;
}
