import { closeSync, fsyncSync, openSync, statSync } from "node:fs";
import { type Chats, openChats } from "../chats.ts";
import { gate } from "../gate.ts";
import { grow } from "../grow.ts";
import { converse, measureBot, measureLoad, standardLoad } from "../load.ts";
import { type Rig, type RunningHub, withRig } from "../rig.ts";
import { ratioOf, type Scenario, type Settings } from "../scenario.ts";
import { rounded } from "../table.ts";

/** The same start, load and crash on an empty store and on a full one, whose file is in the cache. */
export const store: Scenario = async function* (settings) {
  const messages = settings.quick ? 5000 : 1_000_000;
  const unit = `ms from a restart until ${standardLoad(settings).chats} killed runs are answered`;
  const empty = await measureStore(settings, 0);
  yield { name: "An empty store", figures: empty.figures, unit };
  const full = await measureStore(settings, messages);
  const name = `A store of ${rounded(messages)} messages`;
  yield { name, figures: full.figures, unit };
  yield { name: `${name}, on disk`, figures: { other: full.bytes / messages }, unit: "bytes each" };
  const flat = { atMost: 1.5 };
  const targets = { cpu: flat, p50: flat, start: flat, other: flat };
  yield ratioOf("Full ÷ empty", full.figures, empty.figures, targets);
};

function measureStore(settings: Settings, messages: number) {
  const slow = gate();
  return withRig(settings, { behaviour: slow.behaviour }, async (rig) => {
    const chats = await openChats(rig, "telegram");
    const bytes = messages > 0 ? await fill(rig, chats, messages) : 0;
    let hub: RunningHub | undefined;
    const start = async () => {
      hub = await rig.startHub();
    };
    const figures = await measureBot(rig, chats, { start });

    const length = standardLoad(settings).chats;
    const gathered = slow.hold(length);
    const answered = Promise.all(Array.from({ length }, () => converse(rig, chats.open().ask, 1)));
    await rig.watch(gathered);
    await hub?.stop("SIGKILL");
    const killed = performance.now();
    await rig.watch(Promise.all([start(), answered]));
    const other = performance.now() - killed;
    chats.verify();
    return { figures: { ...figures, other }, bytes };
  });
}

/** Has some real conversations, multiplies them, and gives the size of the file. */
async function fill(rig: Rig, chats: Chats, messages: number): Promise<number> {
  const hub = await rig.startHub();
  await measureLoad(rig, () => chats.open().ask, { chats: 49, turns: 10, alone: 1 });
  await hub.stop();
  grow(rig.store, messages);
  // Or the hub's first fsync would pay for all of it.
  const file = openSync(rig.store, "r+");
  fsyncSync(file);
  closeSync(file);
  return statSync(rig.store).size;
}
