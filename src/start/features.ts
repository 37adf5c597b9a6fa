import { approvals } from "../hub/approvals.ts";
import { usage } from "../hub/budgets.ts";
import { paging } from "../hub/built-in.ts";
import { coreCommands } from "../hub/commands.ts";
import { handoffs } from "../hub/handoffs/index.ts";
import type { Feature, Services } from "../hub/hub.ts";
import { schedules } from "../hub/schedules/index.ts";
import { memory } from "../memory/index.ts";
import { observe } from "../observe/index.ts";

/** Everything that the hub does besides carrying messages. */
export function featuresOf(services: Services): Feature[] {
  return [
    { commands: [...coreCommands, usage] },
    paging(services),
    approvals(services),
    memory(services),
    handoffs(services),
    schedules(services),
    observe(services),
  ];
}
