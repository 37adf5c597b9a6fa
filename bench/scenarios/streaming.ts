import { setTimeout as sleep } from "node:timers/promises";
import { NAMES, openChats, type Platform } from "../chats.ts";
import { type Ask, converse, metered, startOn } from "../load.ts";
import { measureRendering } from "../rendering.ts";
import { restAt } from "../rest.ts";
import { type Rig, withRig } from "../rig.ts";
import { ratioOf, type Scenario, type Settings } from "../scenario.ts";
import type { Behaviour } from "../script.ts";
import { rounded } from "../table.ts";

const PLATFORMS: Platform[] = ["telegram", "slack", "discord"];
const TOKENS_PER_KB = 190;
const BURSTS = 100;
const BURST_MS = 15;
/** Ten times the input should cost about ten times as much. The rest is room for noise. */
const LINEAR = { atMost: 15 };

/** Every answer takes a second and a half, with a write for each token. */
function trickling(onFirstToken: (answer: string) => void = () => {}): Behaviour {
  async function* tokensOf(answer: string) {
    const tokens = answer.match(/\s*\S+/g) ?? [];
    onFirstToken(answer);
    for (let burst = 0; burst < BURSTS; burst++) {
      yield* tokens.splice(0, Math.ceil(tokens.length / (BURSTS - burst)));
      await sleep(BURST_MS);
    }
  }
  return ({ answer }) => ({ chunks: tokensOf(answer) });
}

async function measureAnswers(rig: Rig, asks: Ask[], kB: number) {
  const { cpu, peak, driver } = await metered(rig, asks.length, () =>
    Promise.all(asks.map((ask) => converse(rig, ask, 1, kB * TOKENS_PER_KB))),
  );
  return { cpu, peak, driver };
}

/**
 * Long answers, and the time from the first token to the first words in the chat. At a platform's
 * pace 200 kB takes minutes to post, so that size goes through REST here, and through `rendering`.
 */
export const streaming: Scenario = async function* (settings) {
  for (const platform of PLATFORMS) yield* await streamOn(settings, platform);

  const [small, large] = settings.quick ? [2, 20] : [20, 200];
  const [short, long] = await withRig(settings, { behaviour: trickling() }, async (rig) => {
    const { open } = restAt(rig, (await rig.startHub()).url);
    const measure = async (kB: number) =>
      measureAnswers(rig, await rig.watch(Promise.all([open(), open(), open()])), kB);
    await measure(small);
    return [await measure(small), await measure(large)] as const;
  });
  yield { name: `A streamed answer of ${small} kB, REST`, figures: short };
  yield { name: `A streamed answer of ${large} kB, REST`, figures: long };
  yield ratioOf(`${large} kB ÷ ${small} kB, REST`, long, short, { cpu: LINEAR });
};

function streamOn(settings: Settings, platform: Platform) {
  const began = new Map<string, number>();
  const behaviour = trickling((answer) => began.set(answer, Date.now()));
  return withRig(settings, { behaviour }, async (rig) => {
    const chats = await openChats(rig, platform);
    await startOn(rig, chats);
    const waits: number[] = [];

    function open(): Ask {
      // Slack streams natively only in threads.
      const { ask, place } = chats.open({ thread: platform === "slack" });
      return async (turn) => {
        await ask(turn);
        const shown = chats.emulator.wire.calls.find(
          ({ channel, kind }) => channel === place.channel && ["send", "stream"].includes(kind),
        );
        const firstToken = began.get(turn.answer);
        if (!shown || !firstToken) throw new Error("An answer came without a call to post it.");
        waits.push(shown.at - firstToken);
      };
    }

    const rows = [];
    for (const kB of settings.quick ? [1] : [2, 20]) {
      const figures = await measureAnswers(rig, Array.from({ length: 4 }, open), kB);
      rows.push({
        name: `A streamed answer of ${rounded(kB)} kB, ${NAMES[platform]}`,
        figures: { ...figures, other: Math.max(...waits.splice(0)) },
        unit: "ms to the first preview",
        targets: { other: { atMost: 1000 } },
      });
    }
    chats.verify();
    return rows;
  });
}

/** Markdown's share of a streamed answer. It runs in this process, so on the driver's Node. */
export const rendering: Scenario = async function* () {
  const results = measureRendering();
  for (const platform of PLATFORMS) {
    const shapes = results.filter((result) => result.platform === platform);
    const worst = (figure: "large" | "ratio" | "final") =>
      Math.max(...shapes.map((it) => it[figure]));
    yield {
      name: `Rendering 200 kB for ${NAMES[platform]}, the worst of ${shapes.length} shapes`,
      figures: { cpu: worst("large"), other: worst("ratio") },
      unit: `times the CPU of 20 kB (${shapes.find((it) => it.ratio === worst("ratio"))?.shape})`,
      targets: { other: LINEAR },
    };
    yield {
      name: `Of that, the final reply for ${NAMES[platform]}`,
      figures: { cpu: worst("final") },
    };
  }
};
