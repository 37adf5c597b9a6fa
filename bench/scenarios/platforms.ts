import { NAMES, openChats, type Platform } from "../chats.ts";
import { type Load, loadsOf, measureBot, measureHub, nameOf } from "../load.ts";
import { withRig } from "../rig.ts";
import { ratioOf, type Scenario, type Settings } from "../scenario.ts";

/** Plain turns on one platform. The model answers at once, so a reply's time is all added latency. */
export function platform(name: Platform, { webhook = false } = {}): Scenario {
  const title = NAMES[name] + (webhook ? " webhook" : "");
  return async function* (settings) {
    const { small, large } = loadsOf(settings);
    const few = await measure(settings, name, small, webhook);
    yield { name: `${title}, ${nameOf(small)}`, figures: few };
    const many = await measure(settings, name, large, webhook);
    yield { name: `${title}, ${nameOf(large)}`, figures: many, targets: { cpu: { atMost: 1 } } };
    if (name === "telegram" || webhook) return;
    const telegram = await measureHub(settings, {}, { ...large, alone: 1 });
    yield ratioOf(`${title} ÷ Telegram`, many, telegram, { cpu: { atMost: 2 } });
  };
}

function measure(settings: Settings, name: Platform, load: Load, webhook = false) {
  return withRig(settings, {}, async (rig) =>
    measureBot(rig, await openChats(rig, name, { webhook }), { load }),
  );
}
