import { execFileSync, spawnSync } from "node:child_process";
import { statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { openChats } from "../chats.ts";
import { converse, loadsOf, measureBot, nameOf } from "../load.ts";
import { withRig } from "../rig.ts";
import { type Scenario, Skipped } from "../scenario.ts";

const SOURCE = fileURLToPath(new URL("../slow-fsync.c", import.meta.url));
const COUNTED_TURNS = 5;
/** So that the counted turns share no commit. */
const APART_MS = 50;

/** Plain turns on a disk whose fsync takes 5 ms, as a small server's may. */
export const slowDisk: Scenario = async function* (settings) {
  if (spawnSync("cc", ["--version"]).error) {
    throw new Skipped("the slow disk is simulated in C, and there is no cc on the PATH");
  }
  const { small, large } = loadsOf(settings);
  for (const load of [small, { ...large, alone: 5 }]) {
    const figures = await withRig(settings, {}, async (rig) => {
      const [shim, tally] = [join(rig.folder, "slow-fsync.so"), join(rig.folder, "syncs")];
      execFileSync("cc", ["-shared", "-fPIC", "-o", shim, SOURCE]);
      Object.assign(rig.env, { LD_PRELOAD: shim, FSYNC_TALLY: tally });
      const chats = await openChats(rig, "telegram");
      const measured = await measureBot(rig, chats, { load });

      const syncs = () => statSync(tally, { throwIfNoEntry: false })?.size ?? 0;
      const { ask } = chats.open();
      await sleep(APART_MS);
      const before = syncs();
      await rig.watch(
        converse(rig, (turn) => ask(turn).then(() => sleep(APART_MS)), COUNTED_TURNS),
      );
      const other = (syncs() - before) / COUNTED_TURNS;
      if (other < 1) throw new Error("A turn made no fsync, or the slow one was not loaded.");
      chats.verify();
      return { ...measured, other };
    });
    yield { name: `A 5 ms fsync, ${nameOf(load)}`, figures, unit: "fsyncs for a turn alone" };
  }
};
