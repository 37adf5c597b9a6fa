import { localTime } from "../../agent/time.ts";
import { identityOf, type Message } from "../../protocol/index.ts";
import { openConversation } from "../../store/conversations.ts";
import type { Tx } from "../../store/db.ts";
import {
  countRunning,
  type Destination,
  lockDue,
  type Schedule,
  saveState,
} from "../../store/schedules.ts";
import { roleOf } from "../access.ts";
import type { Services } from "../hub.ts";
import { enqueue } from "../queue.ts";
import { isAgent } from "../routes.ts";
import { nextTime } from "./jobs.ts";
import { fail } from "./outcome.ts";
import { agentAt, threadOf } from "./places.ts";

const BATCH = 25;
/** Later than this, an occurrence counts as missed. */
const GRACE_MS = 600_000;

/** Takes one batch of what is due. Gives false if there was no room for any. */
export async function startDue(tx: Tx, services: Services): Promise<boolean> {
  const room = services.config.scheduleLimits.running - (await countRunning(tx));
  if (room <= 0) return false;
  for (const schedule of await lockDue(tx, Math.min(BATCH, room))) {
    await claim(tx, services, schedule);
  }
  return true;
}

/** Moves the job to its next time in the commit that queues this one, so each is taken once. */
async function claim(tx: Tx, services: Services, due: Schedule): Promise<void> {
  const { config } = services;
  const { job, to, nextAt: at } = due;
  if (!to || at === null) return;
  const schedule = { ...due, nextAt: nextTime(job, tx.now) };
  const skipped = due.skipped + 1;
  if (isBusy(due, tx.now)) return saveState(tx, { ...schedule, skipped });
  // After an outage the oldest occurrence is long past, while the newest may still be in time.
  const inTime = (nextTime(job, tx.now - GRACE_MS) ?? Infinity) <= tx.now;
  if (job.missed === "skip" && !inTime) {
    return saveState(tx, { ...schedule, skipped, last: { at, status: "missed" } });
  }
  if (!(await roleOf(tx, config, job.owner, to.address))) {
    const message = "Its owner no longer has access, so it has been paused.";
    const error = { code: "forbidden", message };
    return fail(tx, services, { ...schedule, paused: true }, { at, error });
  }
  if (job.agent !== undefined && !isAgent(config, job.agent)) {
    const error = { code: "unknown_agent", message: `The config has no agent "${job.agent}".` };
    return fail(tx, services, schedule, { at, error });
  }
  return begin(tx, services, schedule, to, at);
}

/** Still working, posting, or waiting for people. A wait in its last minutes holds up nothing. */
function isBusy({ running, posting, last }: Schedule, now: number): boolean {
  return running !== null || posting || now + GRACE_MS < (last?.until ?? 0);
}

async function begin(tx: Tx, services: Services, schedule: Schedule, to: Destination, at: number) {
  const { id, job, token } = schedule;
  const { channel, address } = to;
  const thread = threadOf(id, at);
  const usual = await agentAt(tx, services.config, to);
  // A Stop reaches the job through this, and a DM's may not be open yet.
  if (address.dm) await openConversation(tx, { ...to, firstAgent: usual });
  const conversation = await openConversation(tx, {
    channel,
    address,
    thread,
    firstAgent: job.agent ?? usual,
    pinned: true,
    token: address.platform === "api" && token ? token : undefined,
  });
  const due = `${localTime(at, job.timezone)}, ${job.timezone}`;
  const message: Message = {
    id: thread,
    role: "user",
    content: `${job.prompt}\n[This is a scheduled job, due ${due}. Do it now. Your answer is posted as it is.]`,
    author: job.owner,
    address,
    meta: { schedule: id, tools: job.tools },
  };
  const request = { requester: job.owner, address, tools: job.tools, ceiling: job.ceiling };
  const error = await enqueue(
    tx,
    // No feature has a hold on a conversation this new.
    { config: services.config, features: [] },
    { key: conversation, conversation, identity: identityOf(job.owner) },
    { kind: "turn", message, request },
  );
  if (error) await fail(tx, services, schedule, { at, error });
  else await saveState(tx, { ...schedule, running: conversation });
}
