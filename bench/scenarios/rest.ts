import { type Load, loadsOf, measureAlone, measureLoad, nameOf } from "../load.ts";
import { restAt } from "../rest.ts";
import { withRig } from "../rig.ts";
import type { Scenario, Settings } from "../scenario.ts";
import { rounded } from "../table.ts";

/** Messages by POST and answers by SSE: a reader for each conversation, then all of them on one. */
export const rest: Scenario = async function* (settings) {
  const readers = settings.quick ? 50 : 1000;
  for (const load of [loadsOf(settings).small, { chats: readers, turns: 3, alone: 20 }]) {
    const figures = await measureSpread(settings, load);
    yield { name: `REST, ${nameOf(load)}, an SSE reader each`, figures };
  }
  const figures = await withRig(settings, {}, async (rig) => {
    const ask = await rig.watch(restAt(rig, (await rig.startHub()).url).open({ readers }));
    return measureAlone(rig, ask, settings.quick ? 3 : 10);
  });
  yield { name: `REST, ${rounded(readers)} SSE readers of one conversation`, figures };
};

function measureSpread(settings: Settings, load: Load) {
  return withRig(settings, {}, async (rig) => {
    const { open } = restAt(rig, (await rig.startHub()).url);
    return measureLoad(rig, () => open(), load);
  });
}
