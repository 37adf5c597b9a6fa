import { setTimeout as sleep } from "node:timers/promises";
import { type Chats, openChats } from "./chats.ts";
import { ownCpu } from "./processes.ts";
import { type Rig, type RigOptions, type RunningHub, withRig } from "./rig.ts";
import { percentile, type Settings } from "./scenario.ts";
import type { Turn } from "./script.ts";
import { rounded } from "./table.ts";

/** Asks a question in one conversation, and waits for the answer. */
export type Ask = (turn: Turn) => Promise<void>;

export interface Load {
  /** Conversations at once. Each asks again as soon as it has its answer. */
  chats: number;
  turns: number;
  /** Conversations that then run one at a time, for the time to a reply. */
  alone: number;
}

const SETTLE_MS = 500;

export function standardLoad({ quick }: Settings): Load {
  return quick ? { chats: 20, turns: 3, alone: 3 } : { chats: 200, turns: 10, alone: 20 };
}

/** The small load has few chats, and makes them long enough to be summarised. */
export function loadsOf(settings: Settings): { small: Load; large: Load } {
  const small = { chats: settings.quick ? 2 : 10, turns: settings.quick ? 3 : 30, alone: 1 };
  return { small, large: standardLoad(settings) };
}

export function nameOf({ chats, turns }: Load): string {
  return `${rounded(chats)} chats × ${turns} turns`;
}

/** Has one conversation, and gives the milliseconds that each answer took. */
export async function converse({ script }: Rig, ask: Ask, turns: number, tokens?: number) {
  const times: number[] = [];
  let turn: Turn | undefined;
  while (times.length < turns) {
    turn = script.begin(turn, tokens);
    const asked = performance.now();
    await ask(turn);
    times.push(performance.now() - asked);
    script.end(turn);
  }
  return times;
}

/** What some work costs for each of its turns. */
export async function metered(rig: Rig, turns: number, work: () => Promise<unknown>) {
  const { cpu } = rig.usage();
  const before = { ...rig.script.used, driver: ownCpu(), at: performance.now() };
  await rig.watch(work());
  const seconds = (performance.now() - before.at) / 1000;
  const driver = (ownCpu() - before.driver) / turns;
  // What a bot does after it has posted belongs to the turn too.
  await sleep(100);
  const after = rig.usage();
  return {
    rate: turns / seconds,
    cpu: (after.cpu - cpu) / turns,
    peak: after.peak,
    calls: (rig.script.used.calls - before.calls) / turns,
    tokens: (rig.script.used.tokens - before.tokens) / turns,
    driver,
  };
}

export function latencyOf(times: number[]) {
  return { p50: percentile(times, 0.5), p99: percentile(times, 0.99) };
}

/** The cost and the time of turns in one conversation, with nobody else there. */
export async function measureAlone(rig: Rig, ask: Ask, turns: number, tokens?: number) {
  let times: number[] = [];
  const cost = await metered(rig, turns, async () => {
    times = await converse(rig, ask, turns, tokens);
  });
  return { ...cost, ...latencyOf(times) };
}

/** Throughput, CPU and memory under the load, and then the time to a reply with nobody else there. */
export async function measureLoad(rig: Rig, open: () => Ask | Promise<Ask>, load: Load) {
  const opening = (length: number) => rig.watch(Promise.all(Array.from({ length }, open)));
  const crowd = await opening(load.chats);
  const figures = await metered(rig, load.chats * load.turns, () =>
    Promise.all(crowd.map((ask) => converse(rig, ask, load.turns))),
  );
  const times: number[] = [];
  for (const ask of await opening(load.alone)) {
    times.push(...(await rig.watch(converse(rig, ask, load.turns))));
  }
  return { ...figures, ...latencyOf(times) };
}

/**
 * Starts a bot, and gives the time to its first reply and its memory once it is quiet again. Where
 * the platform keeps messages, the first one is already waiting.
 */
async function measureStart(rig: Rig, chats: Chats, start: () => Promise<unknown>) {
  const greet = () => converse(rig, chats.open().ask, 1);
  const began = performance.now();
  const started = start();
  const reply = (chats.keepsMessages ? greet() : started.then(greet)).then(() => performance.now());
  const [replied] = await rig.watch(Promise.all([reply, started]));
  await sleep(SETTLE_MS);
  return { start: replied - began, idle: rig.usage().memory };
}

interface BotOptions {
  /** By default it starts the hub. */
  start?: () => Promise<unknown>;
  load?: Load;
  /** Matches what belongs in a post without being an answer. */
  besides?: RegExp;
}

/** The whole of one row: a start, the load with its warm-up, and a check of every answer. */
export async function measureBot(rig: Rig, chats: Chats, options: BotOptions = {}) {
  const { start = () => startOn(rig, chats), load = standardLoad(rig.settings) } = options;
  const started = await measureStart(rig, chats, start);
  const loaded = await measureLoad(rig, () => chats.open().ask, load);
  chats.verify(options.besides);
  return { ...started, ...loaded };
}

/** That row for a fresh hub on Telegram, the platform on which features are compared. */
export function measureHub(settings: Settings, options: RigOptions = {}, load?: Load) {
  return withRig(settings, options, async (rig) =>
    measureBot(rig, await openChats(rig, "telegram"), { load }),
  );
}

/** Starts the hub, and waits until a message can be sent to it. */
export async function startOn(rig: Rig, chats: Chats): Promise<RunningHub> {
  const hub = await rig.startHub();
  if (!chats.keepsMessages) await rig.healthy(hub);
  return hub;
}
