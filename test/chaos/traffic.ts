import {
  type Emulator,
  type Place,
  type Said,
  type Seen,
  startDiscord,
  startSlack,
  startTelegram,
  type User,
} from "../../src/testing/index.ts";
import type { Dice } from "./dice.ts";
import { KINDS, mark, marksIn, NOTICE, piecesOf, waits } from "./marks.ts";

/** Nobody writes more than this many messages past one that they are still waiting for. */
const AHEAD = 4;
const CLICK_AGAIN_MS = 3000;

export interface Request {
  number: number;
  kind: string;
  /** Platform and channel. */
  room: string;
  thread?: string;
  at: number;
  /** What its author decides, if asked. */
  verdict?: "Approve" | "Deny";
  /** A write that followed one of unknown outcome, so that the hub asked the admin first. */
  escalated?: true;
}

/** A post as people see it at the end. */
export interface Sighting {
  platform: string;
  room: string;
  thread?: string;
  text: string;
  versions: string[];
  /** When it first showed. */
  at: number;
  changedAt: number;
  /** It began as a native stream. */
  streamed: boolean;
  unfinished: boolean;
}

interface Room {
  name: string;
  emulator: Emulator;
  place: Place;
  people: User[];
  sent: Request[];
}

export type Traffic = Awaited<ReturnType<typeof startTraffic>>;

/** The three platforms and their people. Each has a DM, and shares a thread or topic with two more. */
export async function startTraffic(dice: Dice, { groups, schedules, patienceMs }) {
  const emulators = await Promise.all([
    startSlack(),
    startDiscord({ heartbeatMs: 2000 }),
    startTelegram(),
  ]);
  const rooms = emulators.flatMap((emulator) => roomsOn(emulator, groups));
  const desk = `slack:${emulators[0].channel("desk").channel}`;
  const admin = emulators[0].user("Admin");
  const adminDm = emulators[0].dm(admin).channel;
  const requests: Request[] = [];
  const sayings: { said: Said; room: Room }[] = [];
  const open = new Set<Request>();
  const jobs = new Set<number>();
  /** These will end their run. What joined it would be left to a later one, or to a summary. */
  const underWay = new Set<Request>();
  const timings = new Map<string, Pick<Sighting, "at" | "changedAt" | "streamed">>();
  const cards = new Map<string, { post: Seen; request: Request; clickedAt: number }>();
  const weights = Object.fromEntries(Object.entries(KINDS).map(([kind, it]) => [kind, it.weight]));
  if (!schedules) weights.schedule = 0;

  function see({ platform }: Emulator, post: Seen) {
    const key = keyOf(platform, post);
    const first = { at: Date.now(), streamed: post.streaming };
    timings.set(key, { ...first, ...timings.get(key), changedAt: Date.now() });
    for (const { request } of marksIn(post.text)) underWay.delete(requests[request]);
    if (post.text.includes("needs approval")) {
      const request = requests[marksIn(post.text, "order")[0].request];
      if (request.kind === "write") request.escalated = true;
      if (request.escalated && post.place.channel !== adminDm) return;
      if (post.buttons.length > 0) cards.set(key, { post, request, clickedAt: 0 });
      else cards.delete(key);
      return;
    }
    for (const { sort, request, text } of marksIn(post.text)) {
      if (sort === "result") jobs.delete(request);
      if (text === piecesOf(requests[request]).at(-1)) open.delete(requests[request]);
    }
    if (!NOTICE.test(post.text)) return;
    // An approval or a handoff outlasts a failed run, so its card is still clicked.
    const room = `${platform}:${post.place.channel}`;
    for (const it of open) if (it.room === room && !waits(it)) open.delete(it);
  }

  // A click that meets a dead hub is not delivered again, so people click until it shows.
  function click() {
    for (const card of cards.values()) {
      const { post, request, clickedAt } = card;
      if (!open.has(request) || Date.now() - clickedAt < CLICK_AGAIN_MS) continue;
      card.clickedAt = Date.now();
      const { room } = sayings[request.number];
      // The script may get to a request in a colleague's run, whose approval it then is.
      const author = room.people.find(({ id }) => post.text.includes(`:${id})`));
      if (request.escalated) emulators[0].click(admin, post, "Approve");
      else room.emulator.click(author, post, request.verdict);
    }
  }

  function say(room: Room, wanted: string) {
    const isDm = room.people.length === 1;
    // A conversation has one handoff to a desk at a time, and the script follows one approval.
    const single = wanted === "gated" || wanted === "desk";
    const busy = single && room.sent.some((it) => it.kind === wanted && open.has(it));
    const kind = busy || (wanted === "remember" && !isDm) ? "plain" : wanted;
    const request: Request = { number: requests.length, kind, room: room.name, at: Date.now() };
    request.thread = room.place.thread;
    if (kind === "gated") request.verdict = request.number % 4 ? "Approve" : "Deny";
    if (KINDS[kind].waits) underWay.add(request);
    if (kind === "schedule") jobs.add(request.number);
    const author = room.people[request.number % room.people.length];
    const text = `${mark("request", request.number)} ${kind}`;
    requests.push(request);
    room.sent.push(request);
    open.add(request);
    const said = room.emulator.say(author, room.place, text, { mention: !isDm });
    sayings.push({ said, room });
    return request;
  }

  const holdsUp = (request?: Request) => open.has(request) && Date.now() - request.at < patienceMs;

  for (const emulator of emulators) emulator.onPost((post) => see(emulator, post));
  const clicking = setInterval(click, 100);
  let latest = rooms[0];

  return {
    emulators,
    desk,
    admin: `slack:${adminDm}`,
    requests,
    open,
    /** The scheduled jobs whose result has not shown yet. */
    jobs,
    env: Object.assign({}, ...emulators.map(({ env }) => env), {
      PARTYLINE_ADMINS: `slack:${admin.id}`,
      PARTYLINE_ALLOW: "slack:*,discord:*,telegram:*",
    }),
    /** Says hello everywhere, since Discord cannot catch up on a person's first DM ever. */
    greet: () => rooms.map((room) => say(room, "plain")),
    /** Sends one message, unless everyone is waiting. A third come right after another. */
    send(platform?: string, kind?: string): Request | undefined {
      const free = rooms.filter(
        ({ sent, emulator }) =>
          emulator.platform === (platform ?? emulator.platform) &&
          !holdsUp(sent.at(-AHEAD)) &&
          !(underWay.has(sent.at(-1)) && holdsUp(sent.at(-1))),
      );
      if (free.length === 0) return undefined;
      const [again, other] = [dice.chance(1 / 3), dice.pick(free)];
      latest = again && free.includes(latest) ? latest : other;
      return say(latest, kind ?? dice.weighted(weights));
    },
    redeliver(count: number) {
      for (const { said } of sayings.slice(-count)) said.redeliver();
    },
    sightings: (): Sighting[] =>
      emulators.flatMap(({ platform, posts }) =>
        posts().map((post) => ({
          platform,
          room: `${platform}:${post.place.channel}`,
          thread: post.place.thread,
          text: post.text,
          versions: post.versions,
          unfinished: post.streaming,
          ...timings.get(keyOf(platform, post)),
        })),
      ),
    async close() {
      clearInterval(clicking);
      await Promise.all(emulators.map((emulator) => emulator.close()));
    },
  };
}

const keyOf = (platform: string, { place, id }: Seen) => `${platform} ${place.channel} ${id}`;

function roomsOn(emulator: Emulator, groups: number): Room[] {
  const room = (place: Place, people: User[]) => ({
    name: `${emulator.platform}:${place.channel}`,
    emulator,
    place,
    people,
    sent: [],
  });
  return Array.from({ length: groups }, (_, group) => {
    const people = ["Ann", "Bo", "Cy"].map((name) => emulator.user(name + group));
    const shared = room(emulator.thread(emulator.channel(`team${group}`)), people);
    return [shared, ...people.map((person) => room(emulator.dm(person), [person]))];
  }).flat();
}
