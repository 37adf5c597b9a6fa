import { setTimeout as sleep } from "node:timers/promises";
import { openChats } from "../chats.ts";
import { gate } from "../gate.ts";
import { converse, latencyOf, metered } from "../load.ts";
import { withRig } from "../rig.ts";
import { percentile, type Scenario, type Settings } from "../scenario.ts";
import type { Behaviour } from "../script.ts";
import { rounded } from "../table.ts";

/** The probes then span more than one renewal of the crowd's typing signs. */
const PROBE_GAP_MS = 20;
/** The crowd is answered so many at a time, as a model would, and not all in one instant. */
const LEAVING = 100;

/** Many conversations wait for a slow model, and one more person writes. */
export const crowd: Scenario = async function* (settings) {
  for (const size of settings.quick ? [100] : [500, 5000]) {
    yield {
      name: `One more message, ${rounded(size)} conversations in flight`,
      figures: await measureCrowd(settings, size),
      unit: "ms to the model at p99",
      targets: { other: { atMost: 20 } },
    };
  }
};

function measureCrowd(settings: Settings, size: number) {
  const slow = gate();
  let reached = 0;
  const behaviour: Behaviour = (turn, asked) => {
    reached = performance.now();
    return slow.behaviour(turn, asked);
  };
  return withRig(settings, { behaviour }, async (rig) => {
    const chats = await openChats(rig, "telegram");
    await rig.healthy(await rig.startHub());
    const once = () => converse(rig, chats.open().ask, 1);
    const probes = settings.quick ? 20 : 300;
    const toModel: number[] = [];
    const toReply: number[] = [];

    const { cpu, peak, calls, driver } = await metered(rig, size + probes, async () => {
      const gathered = slow.hold(size);
      const answered = Promise.all(
        Array.from({ length: size }, () => once().then(() => slow.release(1))),
      );
      await gathered;
      while (toModel.length < probes) {
        await sleep(PROBE_GAP_MS);
        const asked = performance.now();
        toReply.push(...(await once()));
        toModel.push(reached - asked);
      }
      slow.release(LEAVING);
      await answered;
    });
    chats.verify();
    return { cpu, peak, calls, driver, ...latencyOf(toReply), other: percentile(toModel, 0.99) };
  });
}
