import { setTimeout as sleep } from "node:timers/promises";
import Database from "better-sqlite3";
import { openChats } from "../chats.ts";
import { converse, measureAlone, measureLoad, metered, nameOf, standardLoad } from "../load.ts";
import { restAt } from "../rest.ts";
import { withRig } from "../rig.ts";
import type { Scenario, Settings } from "../scenario.ts";
import type { Behaviour } from "../script.ts";
import { rounded } from "../table.ts";
import { calling, hasResult } from "./tools.ts";

const TURNS = 10;

/** One person's past, and then turns in which the model recalls one exchange of it. */
export const recall: Scenario = async function* (settings) {
  for (const past of settings.quick ? [50] : [100, 3000]) {
    yield {
      name: `A turn with recall, among ${rounded(past)} exchanges`,
      figures: await measureRecall(settings, past),
      unit: "ms for the first, which indexes",
    };
  }
};

function measureRecall(settings: Settings, past: number) {
  const behaviour: Behaviour = ({ number, answer }, asked) => {
    if (number <= past) return answer;
    const sought = 1 + ((number * 7919) % past);
    if (hasResult(asked, `Answer ${sought} `)) return answer;
    return calling("recall", { query: `what was the answer to question ${sought}` });
  };
  // That past is more than one person may say in a day.
  const config = { budgets: { person: { tokens: 1e9 } } };
  return withRig(settings, { behaviour, config }, async (rig) => {
    const rest = restAt(rig, (await rig.startHub()).url);
    const open = () => rest.open({ user: "ada" });
    const talk = async (turns: number) => converse(rig, await open(), turns);
    await rig.watch(Promise.all(Array.from({ length: past / TURNS }, () => talk(TURNS))));
    const [other] = await rig.watch(talk(1));
    return { ...(await measureAlone(rig, await open(), settings.quick ? 5 : 100)), other };
  });
}

/**
 * The hub indexes for recall every half minute, by when other scenarios have ended.
 * This waits for that work, so that the CPU which they leave out is shown.
 */
export const upkeep: Scenario = async function* (settings) {
  const load = { ...standardLoad(settings), alone: 1 };
  const other = await withRig(settings, {}, async (rig) => {
    const chats = await openChats(rig, "telegram");
    await rig.startHub();
    await measureLoad(rig, () => chats.open().ask, load);
    chats.verify();
    const db = new Database(rig.store, { readonly: true });
    rig.defer(() => db.close());
    const backlog = db.prepare("SELECT 1 FROM conversations WHERE indexed_to < version");
    const { cpu } = await metered(rig, (load.chats + load.alone) * load.turns, async () => {
      while (backlog.get()) await sleep(250);
    });
    return cpu;
  });
  const name = `Background work after ${nameOf(load)}`;
  yield { name, figures: { other }, unit: "ms of CPU a turn, which no other row counts" };
};
